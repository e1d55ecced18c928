"""Recognising a recording that consists of separate captures, as from a sensor that sends in bursts."""

from collections.abc import Sequence

import numpy as np

FEWEST_CAPTURES = 5
_LENGTH_TOLERANCE = 0.1


def capture_length(lengths: Sequence[int]) -> int | None:
    """The window that gives one decision a capture, if most of the stretches are of about one length.

    >>> capture_length([2560, 2558, 2560, 900, 2561, 2560]), capture_length([5000, 300])
    (2558, None)
    """
    usual = np.median(lengths)
    alike = [length for length in lengths if abs(length - usual) <= _LENGTH_TOLERANCE * usual]
    return min(alike) if len(alike) >= max(FEWEST_CAPTURES, 0.8 * len(lengths)) else None
