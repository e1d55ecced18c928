"""The summaries of the windows that a class was learnt from. Its balls and tolerances follow from these."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers


class Memory(msgspec.Struct, frozen=True):
    """A summary is the mean and the deviation of each column over a window's rows."""

    owner: int  # its place in `Spec.classes`
    starts: np.ndarray  # where each window began in the class's recordings, end to end
    summaries: bytes  # windows × 2 × columns, as little-endian float32

    def __post_init__(self) -> None:
        if self.starts.ndim != 1 or not self.starts.size or len(self.summaries) % (8 * self.starts.size):
            raise ValueError("inconsistent memory")

    @classmethod
    def of(cls, owner: int, starts: Integers | Floats, means: Floats, spreads: Floats) -> "Memory":
        return cls(
            owner, starts.astype(np.float64), np.stack([means, spreads], axis=1).astype("<f4").tobytes()
        )

    def unpacked(self) -> tuple[Integers, Floats, Floats]:
        """The starts, the means and the deviations."""
        table = np.frombuffer(self.summaries, "<f4").reshape(len(self.starts), 2, -1).astype(np.float64)
        return self.starts.astype(np.int64), table[:, 0], table[:, 1]


def bounded(memories: Sequence[Memory], most: int) -> tuple[Memory, ...]:
    """Thin the longest memories evenly, until all hold `most` windows together, or one each."""
    sizes = np.array([len(each.starts) for each in memories], np.int64)
    cap = max(1, int((np.minimum.outer(np.arange(1, most + 1), sizes).sum(axis=1) <= most).sum()))
    kept = [np.arange(min(size, cap)) * size // min(size, cap) for size in sizes]
    return tuple(
        Memory.of(each.owner, *(part[places] for part in each.unpacked()))
        for each, places in zip(memories, kept, strict=True)
    )
