"""The envelope around stored bytes: a format number that says how to read them, and a checksum."""

import hashlib
import zlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Literal

from streamdet.errors import StorageError


def crc32(data: bytes, byteorder: Literal["big", "little"] = "big") -> bytes:
    return zlib.crc32(data).to_bytes(4, byteorder)


def sha256(data: bytes) -> bytes:
    return hashlib.sha256(data).digest()


@dataclass(frozen=True, kw_only=True)
class Envelope[Content]:
    """One kind of stored data: the magic bytes, the format number, the body's checksum and the body.

    >>> notes = Envelope(readers={1: bytes.decode})
    >>> notes.open(notes.seal(b"oil changed"), "the note")
    'oil changed'
    """

    readers: Mapping[int, Callable[[bytes], Content]]
    """For each format that was ever released, what reads its body. `seal` writes the highest number."""
    checksum: Callable[[bytes], bytes] = crc32
    magic: bytes = b""
    format_bytes: int = 1
    """The width of the little-endian format number; 0 where the container, such as a database, has it."""
    checksum_last: bool = False
    """The checksum follows the body, and covers the header too."""
    remedy: str = ""
    """What a user can do about damage, as a sentence."""

    def seal(self, body: bytes, key: bytes = b"") -> bytes:
        """`body` as it is stored. The checksum also covers `key`, so it opens only with the same key."""
        number = max(self.readers) if self.format_bytes else 0
        return self._wrapped(number, body, key)

    def open(self, sealed: bytes, name: str, key: bytes = b"") -> Content:
        """The content, or a `StorageError` that calls it `name` and says why it cannot be read."""
        header_end, checksum_bytes = len(self.magic) + self.format_bytes, len(self.checksum(b""))
        number = int.from_bytes(sealed[len(self.magic) : header_end], "little")
        body = (
            sealed[header_end:-checksum_bytes]
            if self.checksum_last
            else sealed[header_end + checksum_bytes :]
        )
        if self._wrapped(number, body, key) != sealed:
            raise self._damaged(name, "its checksum does not match")
        newest = max(self.readers)
        if number > newest:
            raise StorageError(f"{name} has format {number}, from a newer streamdet: upgrade")
        reader = self.readers.get(number if self.format_bytes else newest)
        if reader is None:
            raise self._damaged(name, f"there is no format {number}")
        try:
            return reader(body)
        except (ValueError, OverflowError, RecursionError) as error:
            raise self._damaged(name, str(error)) from None

    def _wrapped(self, number: int, body: bytes, key: bytes) -> bytes:
        header = self.magic + number.to_bytes(self.format_bytes, "little")
        if self.checksum_last:
            return header + body + self.checksum(key + header + body)
        return header + self.checksum(key + body) + body

    def _damaged(self, name: str, cause: str) -> StorageError:
        return StorageError(f"{name} is damaged: {cause}" + (f". {self.remedy}" if self.remedy else ""))
