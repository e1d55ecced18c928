"""Gathering the samples that a stream learns its own model from."""

import msgspec
import numpy as np

from streamdet.streams.records import Excerpt
from streamdet.wire.codec import Samples

_MAX_VALUES = 1 << 23


class _Piece(msgspec.Struct):
    start: int
    channels: int
    gap: bool
    data: bytearray


class Baseline:
    """Takes a stream's first `needed` samples, and holds only those that storage has not been handed yet."""

    def __init__(self, stream: str, needed: int) -> None:
        self._stream, self.needed = stream, needed
        self.gathered = 0
        self.misfits = 0
        """The samples that have come with another number of channels since the last one that was taken."""
        self._pieces: list[_Piece] = []

    @property
    def complete(self) -> bool:
        return self.gathered >= self.needed

    def lacking_channels(self, samples: Samples) -> list[int]:
        """The channels with no value in `samples`, which keep the baseline from beginning with them."""
        return [] if self.gathered else np.flatnonzero(~np.isfinite(samples).any(axis=0)).tolist()

    def add(self, samples: Samples, gap: bool) -> int:
        """Take as many of `samples` as are still needed, and return how many that is."""
        self.misfits = 0
        channels = samples.shape[1]
        self.needed = min(self.needed, _MAX_VALUES // channels)
        samples = samples[: max(0, self.needed - self.gathered)]
        if not len(samples):
            return 0
        if gap or not self._pieces:
            self._pieces.append(_Piece(self.gathered, channels, gap, bytearray()))
        self._pieces[-1].data.extend(samples.astype("<f8").tobytes())
        self.gathered += len(samples)
        return len(samples)

    def hand_over(self) -> list[Excerpt]:
        """What has come since the last call."""
        pieces, self._pieces = self._pieces, []
        return [
            Excerpt(self._stream, piece.start, piece.channels, "<f8", bytes(piece.data), piece.gap)
            for piece in pieces
        ]
