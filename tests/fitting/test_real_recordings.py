"""The quicker rows of the quality benchmark, against floors that catch a regression."""

import pytest

from benchmarks.protocols import PROTOCOLS
from benchmarks.quality import measured, ours, pooled
from tests.common import DATA, real_data

LEAST = {
    "phone": {("phone", "stairs"): 0.9, ("phone, mixed", "stairs"): 0.9},
    "wrist": {
        ("wrist", "jogging"): 0.97,
        ("wrist", "sitting"): 0.97,
        ("wrist", "stairs"): 0.55,
        ("wrist, mixed", "jogging"): 0.8,
    },
    "bearing": {("bearing", "as recorded"): 0.99, ("bearing", "rescaled"): 0.99},
    "plant": {("plant, window 1", "faults"): 0.86, ("plant, window 10", "faults"): 0.93},
}


@real_data
@pytest.mark.parametrize("name", LEAST)
def test_faults_are_caught_at_few_false_alarms(name):
    cases = [case for case in PROTOCOLS[name](DATA) if case.fault is None]
    figures = {key: measured(key[1], *each) for key, each in pooled(cases, ours).items()}
    for key, least in LEAST[name].items():
        assert figures[key][0] >= least, key
        assert figures[key[0], "false alarms"][1] <= 0.025, key
