"""Messages of one reading each, which differ only in their numbers, on their way from a source to a worker.

A bundle stands for exactly those messages. It is a header, the head that they share, and the tail of each.
"""

import struct
import time
from typing import NamedTuple, Self

import msgspec
import numpy as np

from streamdet.common.arrays import Floats

MARK = b"\xff"
"""A bundle begins with it, and no message can."""
_NO_MESSAGE = b"\xc1"  # MessagePack gives this byte no meaning.
LONGEST_HEAD, MOST_READINGS = 2000, 500
_FEWEST_READINGS = 8  # Fewer are quicker as messages of their own.
_HEADER = struct.Struct("<cHH")  # the mark, the readings, and the bytes of the head
_FLOAT = np.dtype([("mark", "u1"), ("value", ">f8")])  # as MessagePack writes one
_TIME_KEY = msgspec.msgpack.encode("time")
_TIME = slice(len(_TIME_KEY), len(_TIME_KEY) + _FLOAT.itemsize)
_BEFORE_VALUES = 24  # bytes of a tail, or two more where it has over 15 values


def head_of(shared: dict[str, object]) -> bytes:
    """The start of a MessagePack map with these keys, which counts the two of a tail too."""
    packed = msgspec.msgpack.encode(shared)
    return bytes([packed[0] + 2]) + packed[1:]


def tails_of(columns: list[Floats], times: Floats | None) -> list[bytes]:
    """For each reading, the MessagePack of `time: ...` or else `sent: ...`, and of `samples: [[...]]`."""
    example = {"sent" if times is None else "time": time.time(), "samples": [[0.0] * len(columns)]}
    packed = msgspec.msgpack.encode(example)[1:]
    tails = np.tile(np.frombuffer(packed, np.uint8), (len(columns[0]), 1))
    tails[:, -len(columns) * _FLOAT.itemsize :].view(_FLOAT)["value"].T[:] = columns
    if times is not None:
        tails[:, _TIME].view(_FLOAT)["value"][:, 0] = times
    encoded: list[bytes] = tails.view(f"V{len(packed)}").ravel().tolist()
    return encoded


def bundled(head: bytes, tails: list[bytes]) -> list[bytes]:
    if len(tails) < _FEWEST_READINGS:
        return [head + tail for tail in tails]
    parts = (tails[start : start + MOST_READINGS] for start in range(0, len(tails), MOST_READINGS))
    return [b"".join([_HEADER.pack(MARK, len(part), len(head)), head, *part]) for part in parts]


class Bundle(NamedTuple):
    head: bytes
    tails: bytes
    readings: int

    @classmethod
    def read(cls, encoded: bytes) -> Self | None:
        """None for anything but a sound bundle."""
        if encoded[:1] != MARK or len(encoded) < _HEADER.size:
            return None
        _, readings, size = _HEADER.unpack_from(encoded)
        head, tails = encoded[_HEADER.size : _HEADER.size + size], encoded[_HEADER.size + size :]
        is_sound = (
            0 < readings <= MOST_READINGS and size <= LONGEST_HEAD and tails and not len(tails) % readings
        )
        return cls(head, tails, readings) if is_sound else None

    def message(self, place: int) -> bytes:
        size = len(self.tails) // self.readings
        return self.head + self.tails[place * size : (place + 1) * size]

    def numbers(self) -> tuple[Floats | None, Floats]:
        """The time of each reading, if they have one, and its values."""
        tails = np.frombuffer(self.tails, np.uint8).reshape(self.readings, -1)
        channels = max(0, tails.shape[1] - _BEFORE_VALUES) // _FLOAT.itemsize
        values = tails[:, tails.shape[1] - channels * _FLOAT.itemsize :].view(_FLOAT)["value"].astype("<f8")
        if not (channels and self.tails.startswith(_TIME_KEY)):
            return None, values
        return tails[:, _TIME].view(_FLOAT)["value"][:, 0].astype(np.float64), values


def from_outside(encoded: bytes) -> bytes:
    """What others have sent, such that it cannot pass for a bundle, and is refused like any bad message.

    A worker takes a bundle's numbers unchecked, so only those that `bundled` has made may reach it.
    """
    return _NO_MESSAGE + encoded[1:] if encoded[:1] == MARK else encoded


def unbundled(encoded: bytes) -> list[bytes]:
    """The messages that a bundle stands for. A message stands for itself."""
    bundle = Bundle.read(encoded)
    return [*map(bundle.message, range(bundle.readings))] if bundle else [encoded]


def messages_in(encoded: bytes) -> int:
    return bundle.readings if encoded[:1] == MARK and (bundle := Bundle.read(encoded)) else 1
