"""Messages that wait for a worker, in an order that lets no heavy stream hold up the rest."""

from collections import deque
from collections.abc import Iterator

from streamdet.wire.codec import stream_of

BATCH_MESSAGES = 64
BATCH_BYTES = 1 << 16
OVERHEAD_BYTES = 128  # what a waiting frame costs in memory beside its bytes

_Queue = deque[tuple[float, bytes]]
"""Messages, each after the monotonic time of its arrival."""


class Backlog:
    """First come, first served, but for streams whose messages have proved slow.

    Those wait in queues of their own and take turns. While others wait, they get half the time at most.
    Each stream's messages keep their order.
    """

    def __init__(self) -> None:
        self.size = 0
        """Bytes, in all queues."""
        self.light: _Queue = deque()
        self._heavy: dict[str, _Queue] = {}
        self._batch_size: dict[str, int] = {}
        self._turns: deque[str] = deque()
        """The heavy streams that have messages waiting."""
        self._rest_until = 0.0
        """Until then light streams go first, for as long as the last heavy messages took."""
        self._heavy_went_last = False

    def add(self, frame: bytes, arrived: float) -> None:
        self.light.append((arrived, frame))
        self.size += len(frame) + OVERHEAD_BYTES

    def take(self, now: float) -> tuple[list[bytes], float]:
        """The next batch, which is empty only if nothing waits, and when its first message arrived."""
        if not self._turns or self._heavy_went_last or now < self._rest_until:
            self._heavy_went_last = False
            frames, arrived = self._pop(self.light, BATCH_MESSAGES, divert=bool(self._heavy))
            if frames or not self._turns:
                return frames, arrived
        self._heavy_went_last = True
        name = self._turns.popleft()
        batch = self._pop(self._heavy[name], self._batch_size[name], divert=False)
        # One slow message may have been chance; `note_slow` takes the larger batch back if it was not.
        self._batch_size[name] = min(BATCH_MESSAGES, 2 * self._batch_size[name])
        if self._heavy[name]:
            self._turns.append(name)
        return batch

    def _pop(self, queue: _Queue, count: int, divert: bool) -> tuple[list[bytes], float]:
        """With `divert`, messages of heavy streams are moved to their own queues on the way."""
        frames: list[bytes] = []
        first, size = 0.0, 0
        while queue and len(frames) < count and size < BATCH_BYTES:
            arrived, frame = waiting = queue.popleft()
            if divert and (name := stream_of(frame)) in self._heavy:
                if not self._heavy[name]:
                    self._turns.append(name)
                self._heavy[name].append(waiting)
                continue
            first = first or arrived
            frames.append(frame)
            size += len(frame) + OVERHEAD_BYTES
        self.size -= size
        return frames, first

    def note_slow(self, slow: dict[str, float], now: float) -> None:
        """Take note of the streams that had a slow message, and of its seconds."""
        for name in slow:
            self._heavy.setdefault(name, deque())
            self._batch_size[name] = 1
        self._rest_until = now + sum(slow.values())

    def forget_idle_streams(self) -> None:
        """Give the heavy streams that have nothing waiting a fresh start."""
        for name in [name for name, queue in self._heavy.items() if not queue]:
            del self._heavy[name], self._batch_size[name]

    def _queues(self) -> list[_Queue]:
        return [self.light, *self._heavy.values()]

    def __iter__(self) -> Iterator[bytes]:
        return (frame for queue in self._queues() for _, frame in queue)
