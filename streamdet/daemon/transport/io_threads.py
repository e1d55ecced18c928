"""When ZeroMQ's own threads may interrupt the serving loop."""

import contextlib
import os
from collections.abc import Iterator
from pathlib import Path

_FLOOD_MESSAGES = 32


class IoThreads:
    """A thread that wakes usually takes a core at once, which is best for a lone message.

    In a flood, ZeroMQ's would stop the loop to send each decision of a batch by itself. So there they are
    made to wait their turn, if the system allows it.
    """

    def __init__(self) -> None:
        self._ids: set[int] = set()
        self._is_flood = False

    @contextlib.contextmanager
    def starting(self) -> Iterator[None]:
        """For the block that makes a context's first socket, which starts the threads."""
        before = _threads()
        yield
        with contextlib.suppress(OSError):  # A policy that the user has chosen stays.
            self._ids = {
                each for each in _threads() - before if os.sched_getscheduler(each) == os.SCHED_OTHER
            }

    def note_batch(self, messages: int) -> None:
        if (is_flood := messages >= _FLOOD_MESSAGES) != self._is_flood:
            self._is_flood = is_flood
            for each in self._ids:
                with contextlib.suppress(OSError):
                    os.sched_setscheduler(
                        each, os.SCHED_BATCH if is_flood else os.SCHED_OTHER, os.sched_param(0)
                    )


def _threads() -> set[int]:
    return {int(path.name) for path in Path("/proc/self/task").glob("*")}
