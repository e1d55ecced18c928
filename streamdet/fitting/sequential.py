"""Setting a CUSUM by the mean time between false alarms.

If the steps s of a block satisfy E exp(λ·s) ≤ 1, then S passes h no more often than once in exp(λh) blocks.
"""

import bisect
import math

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.engine.spec import Cusum
from streamdet.fitting.describing import Windows
from streamdet.fitting.options import Options


def proved(risk: float, rows: int, decisions: float) -> Cusum:
    """For the `exp` detector on independent rows, E exp(Σφ) ≤ (risk/2)^rows, so λ is 1."""
    return Cusum(allowance=rows * math.log(risk / 2), gain=1.0, limit=math.log(max(decisions, 2.0)))


def calibrated(normal: Floats, held_out: Windows, fault_mean: float, options: Options) -> Cusum:
    """From the statistics of held-out windows, in units of their deviation. One window is one block."""
    windows, window, hop = held_out.effective, options.window, options.hop
    mean, deviation = float(normal.mean()), max(float(normal.std()), 1e-3 * abs(float(normal.mean())), 1e-9)
    scores = (normal - mean) / deviation
    apart = max(1, round(len(scores) / windows))
    correlation = float(np.clip(scores[apart:] @ scores[:-apart] / len(scores), 0, 0.9))
    # Dependent windows add up faster, and a short recording leaves the mean and deviation in doubt.
    spread = math.sqrt((1 + correlation) / (1 - correlation)) * (1 + 1 / math.sqrt(windows))
    mean_error = 2 * spread / math.sqrt(windows)
    margin = max(1.0, min(3.0, (fault_mean - mean) / deviation / 2 - mean_error))
    rate = 2 * margin / spread**2
    steps = (scores - margin / spread) * spread

    def log_moment(rate: float) -> float:
        return float(np.logaddexp.reduce(rate * steps)) - math.log(len(steps))

    if log_moment(rate) > 0:  # The tail is heavier than a normal one.
        unit = rate / 2**30
        rate = unit * bisect.bisect(range(2**30), 0.0, lo=1, key=lambda count: log_moment(count * unit))
    limit = math.log(max((options.false_alarm_every or 0) / max(window, hop), 2.0)) / rate
    allowance = mean + (margin + mean_error) * deviation
    return Cusum(allowance, gain=min(1, hop / window) / deviation, limit=limit)
