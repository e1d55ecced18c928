"""Simulated signals for benchmarks and tests."""

import numpy as np
from scipy.signal import lfilter


def autoregressive(random, count, phi, channels=3):
    """AR(1) with unit variance, already in its steady state."""
    noise = random.normal(size=(count + 1000, channels))
    return lfilter([np.sqrt(1 - phi**2)], [1, -phi], noise, axis=0)[1000:]


def creeping_machine(random, count, speed=0.0, level=0.0, offset=0.0, noise=0.3, imbalance=0.0):
    """Three axes of a shaft tone and an overtone.

    Over the `count` samples the tones' frequency and amplitude grow by the shares `speed` and `level`, and
    the offset by `offset`. `imbalance`, a number or one per sample, adds to the shaft tone's amplitude of 1.
    """
    progress = np.arange(count)[:, None] / count
    angle = 2 * np.pi * 0.03 * count * progress * (1 + speed * progress / 2)
    axis, gain = np.arange(3), 1 + level * progress
    shaft = (gain + np.reshape(imbalance, (-1, 1))) * np.sin(angle + axis)
    overtone = 0.5 * gain * np.sin(3.1 * angle + 2 * axis)
    return shaft + overtone + offset * progress + noise * random.normal(size=(count, 3))
