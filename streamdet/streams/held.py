"""The samples that come while a stream's model is being fitted, kept to be judged by it."""

from collections import deque
from collections.abc import Iterable, Iterator

from streamdet.wire.codec import Message, decode, encode


class HeldSamples:
    """The latest accepted samples, as encoded messages, each after its number of samples."""

    def __init__(self, messages: Iterable[tuple[int, bytes]] = ()) -> None:
        self.messages = deque(messages)
        self.samples = sum(count for count, _ in self.messages)
        self._bytes = sum(len(encoded) for _, encoded in self.messages)

    def decoded(self) -> Iterator[Message]:
        return (decode(encoded, len(encoded)) for _, encoded in self.messages)

    @property
    def channels(self) -> int:
        samples = next(self.decoded()).samples
        return 0 if samples is None else int(samples.shape[1])

    def add(self, message: Message, count: int) -> None:
        encoded = encode(message)
        self.messages.append((count, encoded))
        self.samples += count
        self._bytes += len(encoded)

    def trim(self, max_samples: int = 0, max_bytes: int = 0) -> int:
        """Give up the oldest messages until the rest fit, and return how many samples they held."""
        before = self.samples
        while self.samples > max_samples or self._bytes > max_bytes:
            count, encoded = self.messages.popleft()
            self.samples -= count
            self._bytes -= len(encoded)
        return before - self.samples
