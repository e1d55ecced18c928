"""The windows of many lessons, as one table."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.model.memory import Lesson, Summaries


class Taught(msgspec.Struct, frozen=True):
    lessons: Sequence[Lesson]
    lesson_of: Integers  # for each window
    starts: Integers  # with the lessons end to end
    means: Floats
    spreads: Floats

    @classmethod
    def of(cls, lessons: Sequence[Lesson], window: int) -> "Taught":
        sizes = np.array([len(each.starts) for each in lessons])
        lengths = np.array([each.starts[-1] + window for each in lessons])
        starts = np.concatenate([each.starts for each in lessons]) + np.repeat(
            lengths.cumsum() - lengths, sizes
        )
        every = Summaries(starts=starts, summaries=b"".join(each.summaries for each in lessons))
        return cls(lessons, np.repeat(np.arange(len(sizes)), sizes), *every.unpacked())

    @property
    def is_new(self) -> np.ndarray:
        """Whether each window is of the last lesson."""
        return np.asarray(self.lesson_of == len(self.lessons) - 1)
