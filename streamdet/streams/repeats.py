"""Knowing a message again by its time and its values, as when a gateway sends it twice."""

import struct
import zlib
from array import array

import numpy as np
from numpy.typing import NDArray

from streamdet.common.arrays import Floats
from streamdet.signals.timing import REPEATS_KNOWN

Sums = NDArray[np.uint64]
"""For each message, a checksum of its values."""

# Short messages come by the hundred, so they get a sum that NumPy can take of all at once.
_SHORT_BYTES = 128
_ONES = np.ones(_SHORT_BYTES // 2, np.uint64)
_MIXER = 0x9E3779B97F4A7C15  # Multiplying by it spreads each bit of a sum over the upper half of 64 bits.


def sum_of(data: bytes) -> int:
    """That of one message, from the bytes of its samples."""
    return zlib.crc32(data) if len(data) > _SHORT_BYTES else sum(memoryview(data).cast("H"))


def add_sums(sums: "array[int]", data: bytearray, size: int) -> None:
    """Append the same for each of the messages in `data`, which have `size` bytes."""
    if size > _SHORT_BYTES:
        for start in range(0, len(data), size):
            sums.append(zlib.crc32(data[start : start + size]))
    else:
        words = np.ndarray((len(data) // size, size // 2), np.uint16, data)
        sums.frombytes(words.dot(_ONES[: size // 2]).tobytes())  # quicker than `sum` along so short an axis


class RecentMessages:
    """A 32-bit fingerprint of each of a stream's latest messages.

    >>> recent = RecentMessages()
    >>> recent.add(12.5, 7)
    >>> recent.has(12.5, 7), recent.has(12.5, 8)
    (True, False)
    """

    def __init__(self, saved: bytes = b"") -> None:
        self._prints = bytearray(saved)

    def add(self, time: float, total: int) -> None:
        self._prints += _fingerprint(time, total).to_bytes(4, "little")
        del self._prints[: -4 * REPEATS_KNOWN]

    def extend(self, times: Floats, sums: Sums) -> None:
        """Like `add` for each pair."""
        self._prints += ((sums * _MIXER + times.view(np.uint64)) * _MIXER >> 32).astype("<u4").tobytes()
        del self._prints[: -4 * REPEATS_KNOWN]

    def has(self, time: float, total: int) -> bool:
        return _fingerprint(time, total) in np.frombuffer(self._prints, "<u4")

    def snapshot(self) -> bytearray:
        return self._prints


def _fingerprint(time: float, total: int) -> int:
    return (total * _MIXER + int.from_bytes(struct.pack(">d", time))) * _MIXER >> 32 & 0xFFFFFFFF
