"""Reading back the baseline that a stream has stored piece by piece."""

from pathlib import Path

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.daemon.storage.database import read_only
from streamdet.daemon.storage.records import EXCERPT, unseal
from streamdet.streams.records import Excerpt


def _pieces(folder: Path, stream: str) -> list[Excerpt]:
    with read_only(folder) as connection:
        rows = connection.execute("SELECT record FROM baselines WHERE stream = ? ORDER BY start", [stream])
        return [piece for (sealed,) in rows if (piece := unseal(EXCERPT, stream, sealed))]


def read_channel_names(folder: Path, stream: str) -> list[str] | None:
    """The names that the baseline's messages gave its channels, if they gave any."""
    return next((list(piece.names) for piece in _pieces(folder, stream) if piece.names), None)


def read_baseline(folder: Path, stream: str, timed: bool = False) -> list[Floats]:
    """One recording for each stretch without a gap. A piece that is damaged or lacks its times is a gap."""
    stretches: list[list[Floats]] = []
    end = None
    for piece in (each for each in _pieces(folder, stream) if each.timed or not timed):
        if piece.gap or piece.start != end:
            stretches.append([])
        samples = piece.samples()[:, : -1 if piece.timed and not timed else None]
        stretches[-1].append(samples)
        end = piece.start + len(samples)
    return [np.concatenate(stretch) for stretch in stretches]
