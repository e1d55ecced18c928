"""Simulated sensors that sleep between their captures, from learning to teaching."""

import numpy as np
import pytest

import streamdet
from streamdet.daemon.config.reading import read_config
from streamdet.daemon.journal import read_events
from streamdet.daemon.learning.files import learned_path
from streamdet.streams.baseline import Baseline
from tests.client.commands import finished
from tests.daemon.harness import Daemon, collect, wait_for
from tests.end_to_end.recipes import block

START = 1.7e9


def capture(number, size=1):
    """Their lengths differ a little, as those of real ones do."""
    return size * np.random.default_rng(number).normal(size=(256 + number % 3, 2))


def test_the_recipe_learns_across_a_restart_decides_each_capture_and_accepts_an_alarm(tmp_path):
    def send(numbers, size=1):
        sender = daemon.sender()
        for number in numbers:
            sender.send("fan1", capture(number, size), START + 300 * number, channels=["x", "y"])
        sender.flush()

    with Daemon(tmp_path, config=block("bursts.md", "toml")) as daemon:
        send(range(30))
        assert daemon.status()["streams"][0]["learned"] == 0.5
        daemon.stop()
        subscriber = daemon.start().subscriber(topics=["decision"])
        send(range(30, 65))
        daemon.wait_for_log("learned")
        send(range(65, 80), size=3)
        events = collect(subscriber, lambda event: event.time == START + 300 * 79)
        assert [event.time for event in events] == [START + 300 * number for number in range(60, 80)]
        assert [event.decision for event in events[5:]] == ["H1"] * 15
        model = streamdet.load(learned_path(daemon.state, "fan1"))
        assert (model.window, model.channels) == (256, ("x", "y"))
        alarm = wait_for(lambda: read_events(daemon.state))[0]
        finished("accept", alarm.id, "--normal", "loaded", "--yes", "--state", daemon.state)
        send(range(80, 90), size=3)
        later = collect(subscriber, lambda event: event.time == START + 300 * 89)
        assert [event.decision for event in later].count("H0") >= 9


@pytest.mark.parametrize(
    ("rule", "gaps", "messages"),
    [
        ('learn = "12 captures"', 2, 24),
        ('learn = "1h"', 0, 12),
        ('learn = "62min"\nbursts = true\nfit = { rate = 25600 }', 2, 14),
        ('learn = "100s"\nfit = { rate = 10 }', 0, 4),
    ],
)
def test_where_a_baseline_ends(tmp_path, rule, gaps, messages):
    (tmp_path / "a.toml").write_text(f"[[streams]]\n{rule}")
    [rule] = read_config(tmp_path / "a.toml").streams
    baseline = Baseline("a", rule.baseline_samples, rule.baseline_length)
    for number in range(40):
        baseline.add(np.ones((250, 1)), bool(gaps) and number % gaps == 0, START + 300 * number, ())
    assert (baseline.complete, baseline.gathered) == (True, 250 * messages)


def test_the_window_can_be_left_to_the_fit(tmp_path):
    samples = np.random.default_rng(0).normal(size=(6000, 2))
    with Daemon(tmp_path, config='[[streams]]\nlearn = 6000\nfit = { window = "auto" }') as daemon:
        daemon.sender().send("a", samples)
        daemon.wait_for_log("learned")
    assert (
        streamdet.load(learned_path(daemon.state, "a")).window == streamdet.fit(samples, window="auto").window
    )
