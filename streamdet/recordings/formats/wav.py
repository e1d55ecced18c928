"""WAV files, also as a recorder leaves them when it is switched off."""

import io
import os
import re
import struct
import warnings
from typing import BinaryIO

from streamdet.recordings.formats.arrays import signal_table
from streamdet.recordings.types import OpenRequest, RawTable

_CHUNK_NAME = re.compile(rb"[A-Za-z_][\w ]{3}")
_MOST_CHUNKS = 1000


def open_wav(request: OpenRequest) -> RawTable:
    from scipy.io import wavfile

    with request.path.open("rb") as file:
        mended = _mended(file)
    if mended:
        request.tally.add("WAV files whose header gives a wrong length, read to their end", 1)
    with warnings.catch_warnings(action="ignore", category=wavfile.WavFileWarning):
        try:
            rate, samples = wavfile.read(mended or request.path, mmap=not mended)
        except ValueError:  # 24-bit samples cannot be mapped.
            rate, samples = wavfile.read(mended or request.path)
        except UnboundLocalError:  # How SciPy reports a file with no data chunk.
            raise EOFError("it has no samples") from None
    return signal_table(samples, {}, request.report, rate=float(rate) or None)


def _mended(file: BinaryIO) -> io.BytesIO | None:
    """A copy with true lengths in its header, or None if they are true already. WAV libraries trust them."""
    size = os.fstat(file.fileno()).st_size
    if (signature := file.read(4)) == b"RF64":
        return None
    order = ">" if signature == b"RIFX" else "<"

    def chunk_at(offset: int) -> tuple[bytes, int]:
        file.seek(offset)
        name, length = struct.unpack(f"{order}4sI", file.read(8))
        return name, length

    offset, sample_bytes = 12, 0
    for _ in range(_MOST_CHUNKS):
        name, length = chunk_at(offset)
        if name == b"fmt ":
            _, channels, _, _, sample_bytes = struct.unpack(f"{order}HHIIH", file.read(14))
            if not channels or not sample_bytes:
                raise ValueError("its header gives it no channels")
        start, offset = offset + 8, offset + 8 + length + length % 2
        if name == b"data":
            break
    if name != b"data" or not sample_bytes:
        raise EOFError("it has no samples")
    if start + length <= size < offset + 8:
        return None
    if offset + 8 <= size:
        next_name, next_length = chunk_at(offset)
        if _CHUNK_NAME.fullmatch(next_name) and offset + 8 + next_length <= size:
            return None  # What follows the samples is another chunk, and not more of them.
    length = (size - start) // sample_bytes * sample_bytes
    file.seek(0)
    content = bytearray(file.read(start + length))
    struct.pack_into(f"{order}I", content, 4, len(content) - 8)
    struct.pack_into(f"{order}I", content, start - 4, length)
    return io.BytesIO(content)
