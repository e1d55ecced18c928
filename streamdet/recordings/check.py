"""Whether a recording will make a good baseline."""

from collections.abc import Sequence

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.signals.captures import capture_length
from streamdet.signals.names import listed
from streamdet.signals.units import format_samples

_ENOUGH_WINDOWS = 20
_CLIPPED_SHARE = 0.005
_FEWEST_LEVELS = 32


def check_baseline(
    pieces: Sequence[Floats], channels: Sequence[str], window: int = 100, rate: float | None = None
) -> list[str]:
    """A sentence for each flaw of the unbroken `pieces`: length, gaps, missing values, dead axes, clipping.

    >>> check_baseline([np.zeros((3000, 1))], ["x"])
    ["'x' never changes from 0: if it should, check the sensor; any movement will count as a change."]
    """
    findings = []
    lengths = np.array([len(piece) for piece in pieces], dtype=np.int64)
    total, windows = int(lengths.sum()), int((lengths // window).sum())
    if windows < _ENOUGH_WINDOWS:
        findings.append(
            f"The baseline is short: {format_samples(total, rate)} give {windows} separate windows. "
            f"Record at least {format_samples(_ENOUGH_WINDOWS * window, rate)}, covering every normal state."
        )
    lost = int(lengths[lengths < window].sum())
    if len(pieces) > 1 and (lost or capture_length(lengths.tolist()) is None):
        findings.append(
            f"The baseline is in {len(pieces):,} stretches, and no window spans the gaps between them."
            + (f" Those shorter than a window hold {format_samples(lost, rate)}." if lost else "")
        )
    switches = []
    for place, name in enumerate(channels if total else ()):
        column = np.concatenate([piece[:, place] for piece in pieces])
        findings += _check_channel(column, name)
        if (column == 0).any() and (column == 1).any() and np.isin(column[np.isfinite(column)], (0, 1)).all():
            switches.append(name)
    if switches:
        findings.append(f"There are only 0 and 1 in {listed(switches)}: give a label among them as --label.")
    return findings


def _check_channel(column: Floats, name: str) -> list[str]:
    values = column[np.isfinite(column)]
    findings = []
    if missing := len(column) - len(values):
        advice = " If it is logged rarely, give a long enough --hold." if missing > len(values) else ""
        findings.append(f"{name!r} is missing in {missing:,} of {len(column):,} samples.{advice}")
    if not len(values):
        return findings
    levels, counts = np.unique(values, return_counts=True)
    if len(levels) == 1:
        findings.append(
            f"{name!r} never changes from {levels[0]:g}: if it should, check the sensor; "
            "any movement will count as a change."
        )
    elif len(levels) >= _FEWEST_LEVELS:
        # A signal thins out towards its extremes; a saturated one piles up on them.
        for end, inside in ((0, slice(1, 6)), (-1, slice(-6, -1))):
            piled = counts[end] >= max(_CLIPPED_SHARE * len(values), 5 * counts[inside].max())
            if piled and levels[end] != 0:  # Resting at zero is idling.
                findings.append(
                    f"{name!r} looks clipped: {counts[end] / len(values):.1%} of its samples are at "
                    f"{levels[end]:g}. Widen the sensor's range."
                )
    return findings
