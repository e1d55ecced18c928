"""Simulated machines whose models use each part of a model file, with signals on either side of their limits.

`python -m tests.stored.models FOLDER` stores what the installed release fits on them, and what it decides.
"""

import json
import sys
from pathlib import Path

import numpy as np

import streamdet
from tests.stored.scenario import noise


def drive(seed, count):
    """A tone that follows a speed, which sweeps and now and then stops abruptly."""
    time = np.arange(count)
    speed = (0.85 + 0.3 * np.sin(time / 310)) * (time % 1700 > 330)
    tone = np.sin(np.cumsum(0.7 * speed)[:, None] + np.arange(3))
    return speed[:, None] ** 2 * tone + 0.1 * noise(seed, count)


def purges(seed, count):
    return noise(seed, count) * np.where(np.arange(count) % 900 < 70, 4, 1)[:, None]


def plant(seed, count):
    """The third channel follows the other two."""
    return noise(seed, count) @ [[1, 0, 1], [0, 1, 1], [0, 0, 0.05]]


MACHINES = {
    "drive": (drive, {"window": 24, "hop": 12, "max_reference": 8}),
    "purges": (purges, {"window": 32, "max_reference": 8}),
    "plant": (plant, {"window": 10, "max_reference": 8}),
    "two-classes": (noise, {"window": 32, "max_reference": 8, "fault": 1.5 * noise("fault", 2000)}),
}


def later_signal(name):
    """Healthy, then with fewer decimals, and then ever louder on one channel."""
    samples = MACHINES[name][0]("later", 1800)
    samples[900:1200] = samples[900:1200].round(1)
    samples[1200:, 2] *= np.linspace(1, 4, 600)
    return samples


def store(folder):
    folder.mkdir(parents=True)
    for name, (machine, options) in MACHINES.items():
        model = streamdet.fit(machine("healthy", 7000), **options)
        model.save(folder / f"{name}.sdm")
        detector, (before, after) = model.detector(), np.split(later_signal(name), [333])
        detector.push(before)
        (folder / f"{name}.snapshot").write_bytes(detector.snapshot())
        decided = [[each.decision, round(each.statistic, 5)] for each in detector.push(after)]
        expected = {"fingerprint": model.fingerprint, "decisions": decided}
        (folder / f"{name}.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    store(Path(sys.argv[1]))
