"""The samples that come while a stream's model is being fitted, kept to be judged by it."""

from collections import deque
from collections.abc import Iterable

from streamdet.wire.codec import Message, decode, encode


class HeldSamples:
    """The latest accepted samples, as wire frames, each after its number of samples."""

    def __init__(self, frames: Iterable[tuple[int, bytes]] = ()) -> None:
        self.frames = deque(frames)
        self.samples = sum(count for count, _ in self.frames)
        self._bytes = sum(len(frame) for _, frame in self.frames)

    @property
    def channels(self) -> int:
        _, frame = self.frames[0]
        samples = decode(frame, len(frame)).samples
        return 0 if samples is None else int(samples.shape[1])

    def add(self, message: Message, count: int) -> None:
        frame = encode(message)
        self.frames.append((count, frame))
        self.samples += count
        self._bytes += len(frame)

    def trim(self, max_samples: int = 0, max_bytes: int = 0) -> int:
        """Give up the oldest frames until the rest fit, and return how many samples they held."""
        before = self.samples
        while self.samples > max_samples or self._bytes > max_bytes:
            count, frame = self.frames.popleft()
            self.samples -= count
            self._bytes -= len(frame)
        return before - self.samples
