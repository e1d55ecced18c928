"""How bad a change is. An MMD has a ceiling, so this looks at the signal's own loudness and level."""

import math
from typing import Any

from streamdet.arrays import Floats
from streamdet.engine.rows import live_frames
from streamdet.jit import inlined, jitable
from streamdet.methods.base import Record
from streamdet.simd import OCTET, as_table

_USUAL = 2.0  # spreads of a ball by which a healthy window may be louder than its centre


@inlined
def _loudness(
    frames: Record, column: int, loudest_usual: float, live: tuple[int, int], doubles: Floats
) -> float:
    """The RMS of a channel's frames over the loudest that is usual. The rows hold the log of a variance."""
    ring = as_table(doubles[frames["ring_at"] :], (frames["octets"], frames["dims"] + 1, OCTET))
    total, usable = 0.0, 0
    for index in range(live[0], live[1]):
        row = ring[index // OCTET % len(ring), :, index % OCTET]
        if row[frames["dims"]]:
            total, usable = total + math.exp(min(row[column] - loudest_usual, 100.0)), usable + 1
    return math.sqrt(total / usable)


@jitable
def extent(
    rule: Record,
    regime: Record,
    ball: int,
    since: int,
    frames: Any,
    views: Any,
    reals: Floats,
    parts: Floats,
    doubles: Floats,
) -> float:
    """The larger of two figures, each 1 at the edge of normal, in the views that are past their limits.

    One is how many times louder than usual the loudest channel is. The other is the root of how many limits
    a level has moved. Growing quieter counts for neither.
    """
    centres = reals[regime["centres_at"] + ball * rule["columns"] :]
    scales = reals[regime["scales_at"] + ball * rule["columns"] :]
    worst = 1.0
    for v in range(regime["first_view"], regime["stop_view"]):
        view = views[v]
        own = frames[view["frames"]]
        for c in range(view["dims"] if parts[v] > rule["inside"] else 0):
            at, figure = view["column"] + c, 0.0
            if own["levels"]:
                shift = abs(doubles[rule["means_at"] + at] - centres[at]) * scales[at]
                figure = math.sqrt(shift * view["weight"] / rule["inside"])
            elif own["variance_every"] and (view["start"] + c) % own["variance_every"] == 0:
                usual = centres[at] + _USUAL / (scales[at] * view["bandwidth"])
                figure = _loudness(
                    own, view["start"] + c, usual, live_frames(own, since, rule["window"]), doubles
                )
            if figure > worst:  # and not NaN, as for a faulty sensor
                worst = figure
    return worst


@jitable
def out_of_bounds(window: Floats, extremes: Floats, sensors: Any) -> bool:
    """Whether a sound channel lies further outside the baseline's range than that range is wide.

    It must do so for two samples in a row, so that one wild reading does not count.
    """
    width = window.shape[1]
    for c in range(width):
        low, high = extremes[c], extremes[width + c]
        outside = 0
        for t in range(len(window) if high > low and not sensors[c]["fault"] else 0):
            outside = outside + 1 if window[t, c] < 2 * low - high or window[t, c] > 2 * high - low else 0
            if outside > 1:
                return True
    return False
