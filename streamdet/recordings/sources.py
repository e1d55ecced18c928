"""From a path to tables: which files it stands for, and which format each is in."""

import contextlib
import gzip
import io
import os
import re
import shutil
import sys
import tempfile
import zipfile
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import msgspec
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.recordings.delimited import open_delimited
from streamdet.recordings.formats import EXTENSIONS, FORMATS, open_binary
from streamdet.recordings.formats.archive import check_gzip_size, is_archive, open_zip
from streamdet.recordings.formats.dataframe import open_dataframe
from streamdet.recordings.jsonlines import json_start, open_json
from streamdet.recordings.text import line_blocks, read_head
from streamdet.recordings.types import OpenRequest, RawTable, Tally

STANDARD_INPUT = Path("-")
_TEXT_EXTENSIONS = ("csv", "tsv", "txt", "dat", "log", "jsonl", "ndjson", "json")
_RECORDING = re.compile(
    rf"(?!readme|licen[cs]e).*\.({'|'.join([*_TEXT_EXTENSIONS, *EXTENSIONS])})(\.gz)?", re.IGNORECASE
)
# Beside other recordings these are most often someone's notes, or the same data as it was first saved.
_SECOND_CHOICE = re.compile(r".*\.(xls[xmb]?|ods|mat|tdms)", re.IGNORECASE)
# zipfile raises RuntimeError where it needs a password.
_UNPACKING_ERRORS = zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError
_HIDDEN = re.compile(r"(.*/)?(\.|~\$|__MACOSX)")  # Office's lock files begin with ~$.


class RecordingFile(msgspec.Struct, frozen=True):
    """One table to be opened."""

    title: str  # for messages
    content: Any  # a Path, a zipfile.Path or a data frame
    member: str | None = None  # its name in a folder or an archive
    size: int = 0  # in bytes, if it is a member


type Source = str | os.PathLike[str] | RecordingFile | Any  # The last is a pandas or Polars data frame.


def is_a_pipe(content: object) -> bool:
    return isinstance(content, Path) and (content == STANDARD_INPUT or not content.is_file())


@contextlib.contextmanager
def files_of(source: Source, tally: Tally) -> Iterator[list[RecordingFile]]:
    """`source` itself, or the recordings in that folder or zip archive, with `run2` before `run10`."""
    if isinstance(source, RecordingFile):
        yield [source]
    elif not isinstance(source, str | os.PathLike):
        yield [RecordingFile("the data frame", source)]
    elif (path := Path(source)) == STANDARD_INPUT:
        yield [RecordingFile("standard input", path)]
    elif path.is_dir():
        entries = {each.name + ("" if each.is_file() else "/"): each for each in os.scandir(path)}
        sizes = {name: entries[name].stat().st_size for name in _recordings(path, list(entries), tally)}
        yield [RecordingFile(str(at := path / name), at, name, size) for name, size in sizes.items()]
    elif path.is_file() and is_archive(path):
        try:
            archive = open_zip(path)
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        with archive:
            sizes = {each.filename: each.file_size for each in archive.infolist() if not each.is_dir()}
            root, names = zipfile.Path(archive), _recordings(path, list(sizes), tally)
            yield [RecordingFile(str(path / n.lstrip("/")), root / n, n, sizes[n]) for n in names]
    else:
        yield [RecordingFile(str(path), path)]


def _recordings(source: Path, names: list[str], tally: Tally) -> list[str]:
    names = [name for name in names if not _HIDDEN.match(name.removeprefix("./"))]
    names.sort(key=lambda name: re.sub(r"\d+", lambda number: number[0].zfill(24), name))
    known = [n for n in names if _RECORDING.fullmatch(n.rpartition("/")[2])]
    chosen = [name for name in known if not _SECOND_CHOICE.fullmatch(name)] or known
    if not chosen:
        raise InputError(
            f"{source}: there are no CSV files, or other recordings that can be read, directly in it"
        )
    if skipped := sorted(set(names) - set(chosen)):
        tally.add("other entries of the folder, skipped", len(skipped), skipped[0])
    return chosen


@contextlib.contextmanager
def open_table(request: OpenRequest) -> Iterator[RawTable]:
    """Open the content of a `RecordingFile` by what it holds, whatever it is called."""
    path = request.path
    if not isinstance(path, Path | zipfile.Path):
        yield open_dataframe(path)
        return
    with contextlib.ExitStack() as stack:
        path = path if isinstance(path, Path) else stack.enter_context(_unpacked(path))
        raw = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
        assert isinstance(raw, io.BufferedIOBase)
        size = 0 if is_a_pipe(path) else path.stat().st_size
        stream: io.BufferedIOBase = raw
        if size and path.suffix.lower() == ".gz":
            check_gzip_size(path)
            stream = stack.enter_context(gzip.GzipFile(fileobj=raw))

        def blocks(head: bytes) -> Iterator[str]:
            for block in line_blocks(head, stream, request.options.encoding):
                if size:
                    request.report(min(raw.tell() / size, 1))
                yield block

        try:
            head = read_head(stream)
            if not (formats := [each for each in FORMATS if head.startswith(each.signatures)]):
                yield _open_text(blocks(head), request)
            elif size and stream is raw:
                with open_binary(formats, replace(request, path=path)) as table:
                    yield table
            else:
                raise InputError("only text can be read from a pipe or through gzip: give the plain file")
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"cannot be unpacked ({error}): copy or export it again") from None


def whole_text(file: RecordingFile, encoding: str | None) -> str | None:
    """None if it cannot be read as text. `open_table` then says why."""
    with contextlib.suppress(*_UNPACKING_ERRORS, InputError):
        return "".join(line_blocks(file.content.read_bytes(), io.BytesIO(), encoding)).lstrip("\ufeff")
    return None


@contextlib.contextmanager
def _unpacked(member: zipfile.Path) -> Iterator[Path]:
    """A temporary copy, since the binary formats need a real file. The archive has no say in its place."""
    with tempfile.NamedTemporaryFile(suffix=".gz" if member.name.lower().endswith(".gz") else "") as copy:
        try:
            with member.open("rb") as packed:
                shutil.copyfileobj(packed, copy)
        except _UNPACKING_ERRORS as error:
            raise InputError(f"cannot be unpacked ({error}): unpack the archive yourself") from None
        copy.flush()
        yield Path(copy.name)


def _open_text(blocks: Iterator[str], request: OpenRequest) -> RawTable:
    first = next((block for block in blocks if not block.isspace()), "").lstrip("\ufeff")
    if not first:
        raise InputError("it is empty: give a recording with one sample a line")
    if first.count("\0", 0, 4096) > min(len(first), 4096) / 8:
        raise InputError("this is not CSV or another known format: export it as CSV, or give --encoding")
    if (start := json_start(first)) is None:
        return open_delimited(first, blocks, request.options, request.tally)
    if first[:start].strip():
        request.tally.add("rows above the table, skipped", len(first[:start].strip().splitlines()))
    return open_json(first[start:], blocks, request.options, request.tally)
