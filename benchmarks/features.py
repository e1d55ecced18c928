"""What each kind of recording and model costs in the library, at a usual size and at ten times that."""

import time
from unittest import mock

import numpy as np

import streamdet
from benchmarks.simulated import autoregressive, duty_cycle, process, variable_machine
from benchmarks.timing import format_duration, in_turn, table
from streamdet import features
from streamdet.kernels import definitions

random = np.random.default_rng(1)


class Peaks:
    """A plugin feature."""

    def span(self, window):
        return window // 4

    def row(self, frame):
        return np.ptp(frame, axis=1)


def cauchy(a, b):
    """A plugin kernel."""
    return 1 / (1 + ((a[:, None] - b[None]) ** 2).sum(axis=2))


def _steady(count):
    return autoregressive(random, count, 0.7)


def _spoilt(count):
    samples = _steady(count)
    samples[: count // 100] *= 30
    samples[count // 2] = -9999
    return samples


def _with_holes(count):
    return np.where(random.random((count, 3)) < 0.01, np.nan, _steady(count))


def _regimes(count):
    return _steady(count) * np.repeat([1, 3, 9, 27, 81], count // 5)[:, None]


def _varying(count):
    return variable_machine(random, duty_cycle(random, count, 100, holding=10), rpm=True)


def _plant(count):
    """Forty channels, of which ten follow others."""
    samples = np.hstack([process(random, np.zeros(count)) for _ in range(10)])
    samples[:, 3::4] = samples[:, ::4] - samples[:, 2::4] + 0.1 * samples[:, 3::4]
    return samples


def _stuck(count):
    return _steady(count) * [1, 0, 1]


def _coming_and_going(count):
    return _steady(count) * np.where(np.arange(count) % 2000 < 300, 4, 1)[:, None]


# What it is, the baseline, the options, and the samples to judge if they are not like the baseline's.
_CASES = [
    ("A steady machine", _steady, {}, None),
    ('`window="auto"`', _steady, {"window": "auto"}, None),
    ("An incident and a placeholder in the baseline", _spoilt, {}, _steady),
    ("1% of values missing", _with_holes, {}, None),
    ("Samples rounded to one decimal", _steady, {}, lambda count: _steady(count).round(1)),
    ("A stuck channel", _steady, {}, _stuck),
    ("An alarm with findings every 20 windows", _steady, {"rate": 1000}, _coming_and_going),
    ("Five regimes", _regimes, {}, None),
    ("A varying speed, with rpm", _varying, {}, None),
    ("Relations among 40 channels, window 10", _plant, {"window": 10}, None),
    ("A plugin feature beside the others", _steady, {"features": [*features.automatic(100), "peaks"]}, None),
    ("A plugin kernel in every view", _steady, {"kernel": "cauchy"}, None),
]


def _row(what, baseline, options, later):
    cells = [what]
    for count in (20_000, 200_000):
        normal, samples = baseline(count), (later or baseline)(count)
        start = time.perf_counter()
        model = streamdet.fit(normal, **{"window": 100} | options)
        cells.append(format_duration(time.perf_counter() - start))
        [seconds] = in_turn(lambda model=model, samples=samples: model.detector().push(samples), rounds=2)
        cells.append(format_duration(seconds * model.hop / count))
    return cells


def main():
    with (
        mock.patch.object(features, "load_plugin", return_value=Peaks()),
        mock.patch.object(definitions, "load_plugin", return_value=cauchy),
    ):
        header = "What", "`fit`, 20,000 rows", "A decision", "`fit`, 200,000 rows", "A decision"
        table("Recordings and models at two sizes", header, (_row(*case) for case in _CASES))
