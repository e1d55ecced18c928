"""What a model remembers of its recordings."""

import numpy as np
import pytest

import streamdet
from benchmarks.simulated import duty_cycle, variable_machine
from streamdet.fitting import constants
from streamdet.fitting.balls import largest_balls
from streamdet.fitting.describing import Windows
from tests.common import noise


def test_the_balls_follow_from_the_memory_alone():
    random = np.random.default_rng(0)
    fitted = streamdet.fit(variable_machine(random, 0.9 + 0.2 * np.sin(np.arange(40_000) / 500)), radius=0)
    model = streamdet.Model.from_bytes(fitted.to_bytes())
    ((regime,), (memory,)) = model.contents.spec.regimes, model.contents.memory
    starts, means, spreads = memory.unpacked()
    balls = largest_balls(
        Windows(model.window, starts, [], means, spreads),
        1 / regime.metric,
        0.0,
        np.zeros(means.shape[1], bool),
    )
    assert len(regime.centres) > 10
    assert balls.centres == pytest.approx(regime.centres)


def test_the_memory_is_bounded_however_long_the_recording_and_however_many_the_lessons():
    random = np.random.default_rng(1)
    model = streamdet.fit(variable_machine(random, duty_cycle(random, 300_000, 100, 5)), window=100)
    for lesson in range(3):
        model = streamdet.refit(model, fault={f"fault {lesson}": noise(lesson, 20_000) * (3 + lesson)})
    baseline, taught = (
        sum(len(each.starts) for each in some) for some in (model.contents.memory, model.contents.lessons)
    )
    assert [each.name for each in model.contents.lessons] == ["fault 0", "fault 1", "fault 2"]
    assert baseline == taught == constants.MOST_WINDOWS // 2
