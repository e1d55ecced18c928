"""Messages that wait for a worker, in an order that lets no heavy stream hold up the rest."""

from collections import deque
from collections.abc import Iterator

from streamdet.wire.codec import stream_of

BATCH_MESSAGES = 64
BATCH_BYTES = 1 << 17
OVERHEAD_BYTES = 128  # what a waiting message costs in memory beside its bytes

_Queue = deque[tuple[float, int, list[bytes]]]
"""Messages that were read together, after the monotonic time of their arrival and their size in bytes."""


def _size(messages: list[bytes]) -> int:
    return sum(map(len, messages)) + OVERHEAD_BYTES * len(messages)


class Backlog:
    """First come, first served, but for streams whose messages have proved slow.

    Those wait in queues of their own and take turns. While others wait, they get half the time at most.
    Each stream's messages keep their order.
    """

    def __init__(self) -> None:
        self.size = 0
        """Bytes, in all queues."""
        self._light: _Queue = deque()
        self._heavy: dict[str, _Queue] = {}
        self._batch_size: dict[str, int] = {}
        self._turns: deque[str] = deque()
        """The heavy streams that have messages waiting."""
        self._rest_until = 0.0
        """Until then light streams go first, for as long as the last heavy messages took."""
        self._heavy_went_last = False

    @property
    def has_light(self) -> bool:
        return bool(self._light)

    def add(self, messages: list[bytes], arrived: float) -> None:
        """Take messages that were read together, and so are no more than a batch."""
        self._light.append((arrived, size := _size(messages), messages))
        self.size += size

    def take(self, now: float) -> tuple[list[bytes], float]:
        """The next batch, which is empty only if nothing waits, and when its first message arrived."""
        if not self._turns or self._heavy_went_last or now < self._rest_until:
            self._heavy_went_last = False
            messages, arrived = self._pop(self._light, BATCH_MESSAGES, divert=bool(self._heavy))
            if messages or not self._turns:
                return messages, arrived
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
        messages: list[bytes] = []
        first, size = 0.0, 0
        while queue and len(messages) < count and size < BATCH_BYTES // 2:
            arrived, lot_size, lot = queue.popleft()
            if divert:
                lot = [message for message in lot if not self._diverted(message, arrived)]
                lot_size = _size(lot)
            if lot:
                first = first or arrived
                messages += lot
                size += lot_size
        self.size -= size
        return messages, first

    def _diverted(self, message: bytes, arrived: float) -> bool:
        if (queue := self._heavy.get(name := stream_of(message))) is None:
            return False
        if not queue:
            self._turns.append(name)
        queue.append((arrived, _size([message]), [message]))
        return True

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

    def __iter__(self) -> Iterator[bytes]:
        return (each for queue in (self._light, *self._heavy.values()) for *_, lot in queue for each in lot)
