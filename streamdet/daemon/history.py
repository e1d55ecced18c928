"""The latest raw samples of a stream, kept as compactly as they came."""

import numpy as np

from streamdet.wire.codec import Samples


class History:
    """At least the last `capacity` samples since `clear`, and all of the last `add`."""

    __slots__ = ("_bytes", "_capacity", "_channels", "_dtype")

    def __init__(self, capacity: int) -> None:
        self._capacity = capacity
        self._bytes = bytearray()
        self._dtype = np.dtype("<f8")
        self._channels = 1

    def add(self, samples: Samples) -> None:
        if samples.dtype != self._dtype and self._bytes:
            if self._dtype != "<f8":
                self._bytes = bytearray(np.frombuffer(self._bytes, self._dtype).astype("<f8").tobytes())
            samples = samples.astype("<f8")
        self._dtype, self._channels = samples.dtype, samples.shape[1]
        del self._bytes[: -self._capacity * self._channels * samples.itemsize]
        self._bytes += samples.tobytes()

    def clear(self) -> None:
        self._bytes.clear()

    def latest(self, count: int) -> Samples:
        """The last `count` samples, or as many as are kept."""
        start = max(0, len(self._bytes) - count * self._channels * self._dtype.itemsize)
        return np.frombuffer(self._bytes[start:], self._dtype).reshape(-1, self._channels)
