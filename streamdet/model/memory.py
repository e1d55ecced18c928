"""The summaries of the windows that a model has learnt from. Its balls and tolerances follow from these."""

from collections.abc import Sequence
from typing import Self

import msgspec
import numpy as np

from streamdet.common.arrays import LARGEST, Floats, Integers


class Summaries(msgspec.Struct, frozen=True, kw_only=True):
    """A summary is the mean and the deviation of each column over a window's rows."""

    starts: np.ndarray  # where each window began in its recordings, end to end
    summaries: bytes  # windows × 2 × columns, as little-endian float32

    def __post_init__(self) -> None:
        if self.starts.ndim != 1 or not self.starts.size or len(self.summaries) % (8 * self.starts.size):
            raise ValueError("inconsistent memory")

    def _table(self) -> np.ndarray:
        return np.frombuffer(self.summaries, "<f4").reshape(len(self.starts), 2, -1)

    def unpacked(self) -> tuple[Integers, Floats, Floats]:
        """The starts, the means and the deviations."""
        table = self._table().astype(np.float64)
        return self.starts.astype(np.int64), table[:, 0], table[:, 1]

    def thinned(self, count: int) -> Self:
        if count == len(self.starts):
            return self
        places = spread_evenly(len(self.starts), count)
        kept = self._table()[places].tobytes()
        return msgspec.structs.replace(self, starts=self.starts[places], summaries=kept)


def packed(means: Floats, spreads: Floats) -> bytes:
    return np.stack([means, spreads], axis=1).clip(-LARGEST, LARGEST).astype("<f4").tobytes()


class Memory(Summaries, frozen=True, kw_only=True):
    """The windows of one regime of the baseline."""

    regime: int | None = None  # its place in `Spec.regimes`; format 3 does not say
    ranges: tuple[float, ...] = ()  # by column, the scaled range of its channel


class Lesson(Summaries, frozen=True, kw_only=True):
    """The windows that a person has called normal, or a fault."""

    name: str
    normal: bool
    noise: np.ndarray  # by column, how far they lie from each other by chance
    is_long: bool  # They were enough to show how far healthy running strays.


class Taught:
    """The windows of many lessons, as one table."""

    def __init__(self, lessons: Sequence[Lesson], window: int) -> None:
        self.lessons = lessons
        # For each window: the place of its lesson, and its start with the lessons end to end.
        self.lesson_of = np.repeat(np.arange(len(lessons)), [len(each.starts) for each in lessons])
        offsets = np.cumsum([0, *(each.starts[-1] + window for each in lessons)])
        starts = np.concatenate([each.starts for each in lessons]) + offsets[self.lesson_of]
        every = Summaries(starts=starts, summaries=b"".join(each.summaries for each in lessons))
        self.starts, self.means, self.spreads = every.unpacked()
        self.is_new = self.lesson_of == len(lessons) - 1


def spread_evenly(count: int, most: int) -> Integers:
    """Up to `most` of `count` places."""
    most = min(count, most)
    return (2 * np.arange(most) + 1) * count // max(1, 2 * most)


def fair_shares(sizes: Sequence[int] | Integers, most: int) -> Integers:
    """How many to keep of each size, so that `most` remain. The largest give way first, and then the first.

    >>> fair_shares([100, 3, 50], 24).tolist(), fair_shares([5, 5, 5], 2).tolist()
    ([10, 3, 11], [0, 1, 1])
    """
    wanted = np.asarray(sizes, np.int64)
    if wanted.sum() <= most:
        return wanted
    ordered = np.sort(wanted)
    # With each size in turn as the cap: what the smaller ones leave, shared among the rest.
    caps = (most - np.cumsum(ordered) + ordered) // np.arange(len(ordered), 0, -1)
    shares = np.minimum(wanted, caps[np.argmax(caps < ordered)])
    shares[np.flatnonzero(wanted > shares)[::-1][: most - shares.sum()]] += 1
    return np.asarray(shares)


def thinned[Each: Summaries](memories: Sequence[Each], most: int) -> tuple[Each, ...]:
    """Thin the longest evenly, until all hold `most` windows together."""
    shares = fair_shares([len(each.starts) for each in memories], most).tolist()
    return tuple(each.thinned(share) for each, share in zip(memories, shares, strict=True) if share)
