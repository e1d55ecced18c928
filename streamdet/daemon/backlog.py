"""Messages that wait for a worker, in an order that lets no heavy stream hold up the rest."""

from collections import deque
from collections.abc import Iterator

from streamdet.wire.codec import stream_of

BATCH = 64
BATCH_BYTES = 1 << 16
OVERHEAD = 128  # what a waiting frame costs in memory beside its bytes

_Queue = deque[tuple[float, bytes]]


class Backlog:
    """First come, first served, but for streams whose messages have proved slow.

    Those wait in queues of their own and take turns. While others wait, they get half the time at most.
    Each stream's messages keep their order.
    """

    def __init__(self) -> None:
        self.size = 0
        self.ready: _Queue = deque()
        self._held: dict[str, _Queue] = {}
        self._quota: dict[str, int] = {}
        self._turns: deque[str] = deque()
        self._rest_until = 0.0
        self._heavy_went_last = False

    def add(self, frame: bytes, arrived: float) -> None:
        self.ready.append((arrived, frame))
        self.size += len(frame) + OVERHEAD

    def take(self, clock: float) -> tuple[list[bytes], float]:
        """The next batch, which is empty only if nothing waits, and when its first message arrived."""
        if not self._turns or self._heavy_went_last or clock < self._rest_until:
            self._heavy_went_last = False
            frames, arrived = self._pop(self.ready, BATCH, divert=bool(self._held))
            if frames or not self._turns:
                return frames, arrived
        self._heavy_went_last = True
        name = self._turns.popleft()
        batch = self._pop(self._held[name], self._quota[name], divert=False)
        # One slow message may have been chance; `charge` takes the larger quota back if it was not.
        self._quota[name] = min(BATCH, 2 * self._quota[name])
        if self._held[name]:
            self._turns.append(name)
        return batch

    def _pop(self, queue: _Queue, count: int, divert: bool) -> tuple[list[bytes], float]:
        frames: list[bytes] = []
        first, size = 0.0, 0
        while queue and len(frames) < count and size < BATCH_BYTES:
            arrived, frame = waiting = queue.popleft()
            if divert and (name := stream_of(frame)) in self._held:
                if not self._held[name]:
                    self._turns.append(name)
                self._held[name].append(waiting)
                continue
            first = first or arrived
            frames.append(frame)
            size += len(frame) + OVERHEAD
        self.size -= size
        return frames, first

    def charge(self, slow: dict[str, float], clock: float) -> None:
        """Take note of the streams that had a slow message, and of its seconds."""
        for name in slow:
            self._held.setdefault(name, deque())
            self._quota[name] = 1
        self._rest_until = clock + sum(slow.values())

    def oldest(self, default: float) -> float:
        """When the message that has waited longest arrived."""
        return min((queue[0][0] for queue in (self.ready, *self._held.values()) if queue), default=default)

    def tidy(self) -> None:
        """Give the heavy streams that have nothing waiting a fresh start."""
        for name in [name for name, queue in self._held.items() if not queue]:
            del self._held[name], self._quota[name]

    def __iter__(self) -> Iterator[bytes]:
        return (frame for queue in (self.ready, *self._held.values()) for _, frame in queue)
