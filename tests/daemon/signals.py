"""Simulated signals, and a model of them that is quick to fit and to score."""

import numpy as np

import streamdet
from streamdet.wire import AlarmEvent, DecisionEvent

WINDOW = 20


def normal(count, seed=1):
    return np.random.default_rng(seed).normal(size=(count, 3))


def episode(seed=1):
    """Fifty windows, of which the tenth to the twentieth are far from normal."""
    samples = normal(50 * WINDOW, seed)
    samples[10 * WINDOW : 20 * WINDOW] += 4
    return samples


def small_model(seed=0, **options):
    settings = {"window": WINDOW, "features": "raw", "max_reference": 64, "rate": 100} | options
    return streamdet.fit(normal(4000, 1000 + seed), **settings)


def verdicts(events):
    """What a `Decision` and a `DecisionEvent` have in common, for those among `events`."""
    return [
        (event.end, event.decision, None if event.decision == "invalid" else event.statistic)
        for event in events
        if isinstance(event, DecisionEvent | streamdet.Decision)
    ]


def alarms(events):
    return [event for event in events if isinstance(event, AlarmEvent)]
