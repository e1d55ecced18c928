"""The windows of many lessons, as one table."""

from collections.abc import Sequence

import numpy as np

from streamdet.model.memory import Lesson, Summaries


class Taught:
    def __init__(self, lessons: Sequence[Lesson], window: int) -> None:
        self.lessons = lessons
        # For each window: the place of its lesson, and its start with the lessons end to end.
        self.lesson_of = np.repeat(np.arange(len(lessons)), [len(each.starts) for each in lessons])
        offsets = np.cumsum([0, *(each.starts[-1] + window for each in lessons)])
        starts = np.concatenate([each.starts for each in lessons]) + offsets[self.lesson_of]
        every = Summaries(starts=starts, summaries=b"".join(each.summaries for each in lessons))
        self.starts, self.means, self.spreads = every.unpacked()
        self.is_new = self.lesson_of == len(lessons) - 1
