"""A simulated pump with a three-axis accelerometer, for the demo and the tutorial."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from streamdet.common.arrays import Floats
from streamdet.errors import InputError

CHANNELS = ("x", "y", "z")
_PHONE_RATE = 100
_PHONE_HEADER = ",".join(
    f'"{name}"' for name in ("Time (s)", *(f"Acceleration {c} (m/s^2)" for c in CHANNELS))
)


def pump(
    count: int, seed: int, imbalance: ArrayLike = 0.0, rattle: ArrayLike = 0.0, speed: ArrayLike = 1.0
) -> Floats:
    """`count` samples in m/s². Each fault is a severity from 0 to 1, or one for each sample.

    At a `speed` of 1 the shaft turns about every 12 samples, and its swing grows with the square of that.
    An imbalance swings it wider along y; a rattle is knocks along z.
    """
    random = np.random.default_rng(seed)
    angle = np.cumsum(2 * np.pi / 12.3 * np.asarray(speed) * (1 + 0.03 * random.normal(size=count)))
    swing = np.square(speed)
    samples = random.normal(0, 0.15, (count, 3))
    samples[:, 0] += swing * (0.4 * np.sin(angle) + 0.1 * np.sin(3 * angle))
    samples[:, 1] += swing * (0.4 + 0.6 * np.asarray(imbalance)) * np.cos(angle)
    samples[:, 2] += 9.81 + swing * 0.12 * np.sin(2 * angle)
    samples[:, 2] += np.asarray(rattle) * (random.random(count) < 0.15) * random.normal(0, 1.5, count)
    return samples


def write_examples(folder: Path) -> list[tuple[str, str]]:
    """Recordings as a phone's logging app exports them, each with what it holds. Faults are labelled."""
    seconds = np.arange(120 * _PHONE_RATE) / _PHONE_RATE
    unbalanced, rattling = (seconds >= 60) & (seconds < 90), (seconds >= 40) & (seconds < 70)
    examples = [
        ("healthy.csv", pump(300 * _PHONE_RATE, 1), [], "five minutes of healthy running"),
        ("today.csv", pump(len(seconds), 2, unbalanced), [unbalanced], "unbalanced from 60 s to 90 s"),
        ("faster.csv", pump(len(seconds), 4, speed=1 + 0.15 * rattling), [], "15% faster from 40 s to 70 s"),
        ("rattle.csv", pump(len(seconds), 3, 0, rattling), [rattling], "rattling from 40 s to 70 s"),
    ]
    for name, *_ in examples:
        if (folder / name).exists():
            raise InputError(f"{folder / name} exists, and would be overwritten: give another folder")
    folder.mkdir(parents=True, exist_ok=True)
    for name, samples, labels, _ in examples:
        rows = np.column_stack([np.arange(len(samples)) / _PHONE_RATE, samples, *labels])
        formats, header = ["%.6E"] * 4 + ["%d"] * len(labels), _PHONE_HEADER + ',"fault"' * len(labels)
        np.savetxt(folder / name, rows, fmt=formats, delimiter=",", header=header, comments="")
    return [(str(folder / name), f"simulated: {text}") for name, *_, text in examples]
