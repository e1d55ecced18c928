"""A device that prints its samples to a serial port, read as a recording with a gap at each reconnection."""

import contextlib
import itertools
import os
import re
import threading
import time
from collections.abc import Callable, Generator, Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.recordings.reader import Reader
from streamdet.recordings.sources import RecordingFile
from streamdet.recordings.types import Chunk, HasChannels, Layout, ReadOptions

if TYPE_CHECKING:
    from serial import Serial

type _Say = Callable[[str], None]

_QUIET_SECONDS = 0.2
_RETRY_SECONDS = 0.5
_LONGEST_LINE = 1 << 16
_FIRST_LINES = 100


def _open_port(path: Path, baud: int) -> "Serial":
    try:
        from serial import Serial
    except ImportError:
        raise InputError("a serial port needs an extra: pip install '.[serial]'") from None
    return Serial(str(path), baud, timeout=_QUIET_SECONDS, exclusive=True)


class _Connection:
    """Copies the whole lines of an open port into a pipe, after `header`, until the port is lost."""

    def __init__(self, port: "Serial", header: bytes, encoding: str, say: _Say) -> None:
        self._port, self._header, self._encoding, self._say = port, header, encoding, say
        self.first_lines: list[bytes] = []
        self.broken_lines = 0
        self.lost: OSError | None = None
        self._closing = threading.Event()
        self._outlet, self._inlet = os.pipe()
        self.pipe = Path(f"/dev/fd/{self._outlet}")
        self._thread = threading.Thread(target=self._copy, name="serial", daemon=True)
        self._thread.start()

    def _copy(self) -> None:
        with contextlib.suppress(BrokenPipeError), self._port, os.fdopen(self._inlet, "wb") as pipe:
            pipe.write(self._header)
            for lines in self._whole_lines():
                sound = [line + b"\n" for line in lines if line and self._is_text(line)]
                self.first_lines += sound[: _FIRST_LINES - len(self.first_lines)]
                pipe.writelines(sound)
                pipe.flush()

    def _whole_lines(self) -> Iterator[list[bytes]]:
        rest = b""
        try:
            # A device that is already talking may be in the middle of a line, and so of a number.
            rest = self._port.read(1)
            joined_midway = bool(rest)
            while not self._closing.is_set():
                *lines, rest = re.split(rb"[\r\n]", rest + self._port.read(self._port.in_waiting or 1))
                if lines and joined_midway:
                    self.broken_lines += bool(lines.pop(0))
                    joined_midway = False
                if len(rest) > _LONGEST_LINE:
                    self._note_noise()
                    rest, joined_midway = b"", True
                yield lines
        except OSError as error:
            self.lost = error
            self.broken_lines += bool(rest)

    def _is_text(self, line: bytes) -> bool:
        try:
            line.decode(self._encoding)
        except UnicodeError:
            self._note_noise()
            return False
        return True

    def _note_noise(self) -> None:
        self.broken_lines += 1
        self._say(f"skipping what is not lines of {self._encoding} text: if that is all, check --baud")
        self._say = lambda _: None

    def close(self) -> None:
        self._closing.set()
        os.close(self._outlet)
        self._thread.join()


class SerialReader:
    """Like a `Reader`, but it ends only when it is closed. `say` hears what happens to the port."""

    layout: Layout

    def __init__(
        self, path: Path, baud: int, options: ReadOptions, like: HasChannels | None, say: _Say
    ) -> None:
        self._path, self._baud, self._options, self._like, self._say = path, baud, options, like, say
        self._encoding = options.encoding or "utf-8"
        self._header = b""
        self._notes: dict[str, None] = {}
        self._broken_lines = 0
        self.samples = 0
        try:
            port = _open_port(path, baud)
        except (OSError, ValueError) as error:
            raise InputError(
                f"{path} cannot be opened as a serial port ({error}): check its name, that no other program "
                "has it open, and that this user is in its group, which is often dialout"
            ) from None
        self._chunks = self._read_all(port)
        self._from_first = itertools.chain([next(self._chunks)], self._chunks)

    @property
    def notes(self) -> list[str]:
        """Whole once the reader is closed."""
        broken = [f"lines that were cut off or garbled, skipped: {self._broken_lines:,}"]
        return [*self._notes, *(broken if self._broken_lines else [])]

    def __iter__(self) -> Iterator[Chunk]:
        return self._from_first

    def close(self) -> None:
        self._chunks.close()

    def _read_all(self, port: "Serial") -> Generator[Chunk]:
        while True:
            self._say(f"reading {self._path} at {self._baud} baud")
            connection = _Connection(port, self._header, self._encoding, self._say)
            try:
                yield from self._read(connection)
            except InputError as error:
                if not connection.lost:
                    raise
                self._say(str(error))
            finally:
                connection.close()
                self._broken_lines += connection.broken_lines
            self._say(f"lost {self._path} ({connection.lost}): waiting for it to come back")
            port = self._reopen()

    def _read(self, connection: _Connection) -> Iterator[Chunk]:
        with Reader(RecordingFile(str(self._path), connection.pipe), self._options, self._like) as reader:
            gap = self.samples > 0
            if not gap:
                self.layout, self._like = reader.layout, self._like or reader.layout
                self._header = self._find_header(connection.first_lines)
            try:
                for chunk in reader:
                    self.samples += len(chunk.samples)
                    yield replace(chunk, gap=chunk.gap or gap)
                    gap = False
            finally:
                self._notes |= dict.fromkeys(reader.notes)

    def _find_header(self, lines: list[bytes]) -> bytes:
        """The line of names and no values, which a device repeats only if it has restarted."""
        names = sorted(self.layout.columns, key=len, reverse=True)
        for line in lines:
            text = line.decode(self._encoding)
            besides_names = re.sub("|".join(map(re.escape, names)), "", text)
            if all(name in text for name in names) and not re.search(r"\d", besides_names):
                return line
        return b""

    def _reopen(self) -> "Serial":
        while True:
            time.sleep(_RETRY_SECONDS)
            with contextlib.suppress(OSError):
                return _open_port(self._path, self._baud)
