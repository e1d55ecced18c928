"""A simulated fleet: baselines that stand out, and lessons through MQTT."""

import numpy as np
import pytest

import streamdet
from benchmarks import fleet
from benchmarks.simulated import process, variable_machine
from streamdet.daemon.sisters import profile_of, standing_out
from tests.daemon.gateways import needs_broker


def vibration(random, imbalance):
    speed = np.full(6000, random.uniform(0.75, 0.8))
    return variable_machine(random, speed, imbalance * random.uniform(0.85, 1.15))


def temperatures(random, rise):
    return process(random, np.zeros(3000)) + random.normal(0, 2, 4) + [0, 0, rise, 0]


@pytest.mark.parametrize(
    ("signal", "usual", "odd", "rate", "remark"),
    [(vibration, 1, 3, 1000, "the vibration of 0 is"), (temperatures, 0, 60, 1, "2 lies at 1")],
)
def test_only_the_odd_one_stands_out(signal, usual, odd, rate, remark):
    random = np.random.default_rng(19)
    *sound, new = (
        profile_of(streamdet.fit(signal(random, size), window=100, rate=rate))
        for size in [*[usual] * 20, odd]
    )
    for count in (2, 5, 19):
        sisters = dict(enumerate(sound[1 : 1 + count]))
        found = standing_out(sisters | {"new": new})
        assert list(found) == ["new"]
        assert remark in found["new"]
        assert not standing_out(sisters | {"new": sound[0]})


@needs_broker
def test_a_small_fleet_is_taught_through_mqtt(tmp_path):
    found = fleet.trial(tmp_path, count=4, month=8)
    assert found["false alarms"]["untaught"] >= 14
    assert found["false alarms"]["after"] == 0
    assert max(found["lessons"]) <= 2
    assert found["faulty days with an alarm"] == ["2/2", "2/2"]
    assert list(found["standing out"]) == ["new"]
