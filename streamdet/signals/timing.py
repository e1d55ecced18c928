"""What is a gap, a hole or a late sample, and when two rates differ: one rule for files and for messages."""

import math

import numpy as np

from streamdet.common.arrays import Floats

RATE_TOLERANCE = 1.25
LONGEST_PACKET_SECONDS = 3.0
PAUSE_STEPS = 12.5
"""A step of more than this many usual ones is not a few dropped samples."""
HOLE_STEPS = 1.5
"""A step of more than this many usual ones leaves room for a sample that is yet to come."""
LATE_STEPS, LATE_SECONDS = 64, 3.0
"""A sample that is late by up to so many steps, or so many seconds, is put in its place."""
REPEATS_KNOWN = 1024
"""Repeats are looked for among the last so many messages or rows: more than a gateway's usual batch."""


def rates_differ(one: float, other: float) -> bool:
    """Whether samples at one rate cannot stand for samples at the other.

    >>> rates_differ(100, 98.7), rates_differ(100, 50)
    (False, True)
    """
    return not (one < RATE_TOLERANCE * other and other < RATE_TOLERANCE * one)


def longest_regular_step(usual: float) -> float:
    """The longest step that is no pause, for samples that come one by one, `usual` seconds apart."""
    stall = min(0.5, 50 * usual)  # A phone's scheduler holds samples up for about as long at any rate.
    return max(PAUSE_STEPS * usual, stall)


def longest_packet_step(steps: Floats) -> float:
    """The longest step that is no pause because it is common, as when a radio delivers in packets."""
    return min(3 * float(np.quantile(steps, 0.97, method="lower")), LONGEST_PACKET_SECONDS)


def longest_step(steps: Floats, in_seconds: bool = True) -> float:
    """The longest step between two samples that is jitter or a few dropped samples, and not a pause."""
    forward = steps[steps > 0]
    if not len(forward):
        return math.inf
    usual = float(np.quantile(forward, 0.5, method="lower"))
    if not in_seconds:
        return 2 * PAUSE_STEPS * usual
    return max(longest_regular_step(usual), longest_packet_step(forward))
