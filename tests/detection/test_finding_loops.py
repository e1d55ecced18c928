"""The loops behind findings: as machine code, as plain Python, and against NumPy."""

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import creeping_machine
from streamdet.compiling.routine import Routine
from streamdet.detection.findings.spectrum import lines_of
from streamdet.engine import findings as loops
from tests.common import alarms, noise

ROUTINES = [each for each in vars(loops).values() if isinstance(each, Routine)]


@pytest.mark.parametrize("lines", [1, 2, 9, 50, 333, 1024])
def test_a_line_is_compared_with_the_running_median(lines):
    power = noise(lines, lines, 1)[:, 0].round(1) ** 2  # with ties
    power[lines // 2] = 1000
    reach = max(8, lines // 16)
    middles = range(0, lines, reach)
    medians = [np.median(power[max(0, at - reach) : at + reach + 1]) for at in middles]
    found = lines_of(power)
    assert found.around == pytest.approx(np.interp(range(lines), middles, medians))
    assert (lines // 2 in found.peaks) == (lines > 2)


@pytest.mark.parametrize("window", [10, 101, 256])
def test_findings_do_not_depend_on_the_compiler(window, monkeypatch):
    random = np.random.default_rng(window)
    model = streamdet.fit(creeping_machine(random, 60 * window), window=window, rate=1000)
    healthy, times = creeping_machine(random, 6 * window), np.arange(6 * window)[:, None]
    faults = [3 * np.sin(times), 20.0 * (times % 13 == 0), 5.0, 1e200 * (times % window == 5)]

    def raised():
        found = [alarms(model.detector(), healthy + fault * np.array([1, 0, 0.8])) for fault in faults]
        assert all(found)
        return [
            (alarm.channels, alarm.views, [each.text for each in alarm.findings])
            for own in found
            for alarm in own
        ]

    compiled = raised()
    for routine in ROUTINES:
        monkeypatch.setattr(routine, "call", routine.uncompiled)
    assert raised() == compiled
