"""The latest raw samples of a stream, kept as compactly as they came."""

from typing import Any

import numpy as np

from streamdet.wire.codec import Samples

_FLOAT64 = np.dtype("<f8")


def bytes_of(samples: Samples) -> bytes:
    """Without a copy, if they are all of what `latest` gave. A new clip then shares its stream's memory."""
    whole = getattr(samples.base, "base", samples.base)
    if type(whole) is bytes and len(whole) == samples.nbytes and samples.flags.c_contiguous:
        return whole
    return samples.tobytes()


class History:
    def __init__(self) -> None:
        self._bytes: bytes | bytearray = b""
        self._dtype: np.dtype[Any] = _FLOAT64
        self._channels = 1

    def add(self, samples: Samples, keep: int) -> None:
        """Forget all but the last `keep` samples, then append `samples`."""
        if not (keep and self._bytes):
            self._bytes, self._dtype, self._channels = bytes_of(samples), samples.dtype, samples.shape[1]
            return
        kept = self._bytes if isinstance(self._bytes, bytearray) else bytearray(self._bytes)
        del kept[: -keep * self._channels * self._dtype.itemsize]
        if samples.dtype != self._dtype:
            # The sender has changed its type, and float64 holds every type of the wire exactly.
            if self._dtype != "<f8":
                kept = bytearray(np.frombuffer(kept, self._dtype).astype("<f8").tobytes())
            samples = samples.astype("<f8")
        kept += samples.tobytes()
        self._bytes, self._dtype = kept, samples.dtype

    def clear(self) -> None:
        self._bytes, self._dtype = b"", _FLOAT64

    def latest(self, count: int) -> Samples:
        """The last `count` samples, or as many as are kept."""
        start = max(0, len(self._bytes) - count * self._channels * self._dtype.itemsize)
        latest = bytes(memoryview(self._bytes)[start:]) if start else bytes(self._bytes)
        if not start:
            self._bytes = latest
        rows = len(latest) // (self._channels * self._dtype.itemsize)
        return np.ndarray((rows, self._channels), self._dtype, latest)
