"""From a path to tables: which files it stands for, and which format each is in."""

import contextlib
import gzip
import io
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path

from streamdet.errors import InputError
from streamdet.recordings.binary import Report, open_binary
from streamdet.recordings.delimited import open_delimited
from streamdet.recordings.jsonlines import open_json
from streamdet.recordings.text import line_blocks, read_head
from streamdet.recordings.types import RawTable, ReadOptions, Tally

STANDARD_INPUT = Path("-")
_RECORDING = re.compile(
    r"(?!readme|licen[cs]e).*\.(csv|tsv|txt|dat|log|jsonl|ndjson|json|parquet|pq|npy|npz|wav)(\.gz)?",
    re.IGNORECASE,
)
_JSON_START = re.compile(r'(?:(?:#|//).*\n)*\s*(\{\s*"|\[\s*(?:[\[{]|[-\d][-+\d.eE]*\s*[,\]]))')


def files_of(source: Path, tally: Tally) -> list[Path]:
    """`source` itself, or the recordings in that folder, with `run2` before `run10`."""
    if source == STANDARD_INPUT or not source.is_dir():
        return [source]
    files = []
    for path in sorted(source.iterdir(), key=lambda p: re.sub(r"\d+", lambda n: n[0].zfill(24), p.name)):
        if path.name.startswith("."):
            continue
        if path.is_file() and _RECORDING.fullmatch(path.name):
            files.append(path)
        else:
            tally.add("other entries of the folder, skipped", 1, path.name)
    if not files:
        raise InputError(f"{source}: this folder has no CSV, JSON Lines, Parquet, NumPy or WAV files in it")
    return files


@contextlib.contextmanager
def open_table(path: Path, options: ReadOptions, tally: Tally, report: Report) -> Iterator[RawTable]:
    """Open `path` by what it holds, whatever it is called. `report` is told the share read so far."""
    with contextlib.ExitStack() as stack:
        raw = sys.stdin.buffer if path == STANDARD_INPUT else stack.enter_context(path.open("rb"))
        assert isinstance(raw, io.BufferedIOBase)
        size = path.stat().st_size if path != STANDARD_INPUT and path.is_file() else 0
        stream: io.BufferedIOBase = raw
        if size and path.suffix.lower() == ".gz":
            stream = stack.enter_context(gzip.GzipFile(fileobj=raw))

        def blocks(head: bytes) -> Iterator[str]:
            for block in line_blocks(head, stream, options.encoding):
                if size:
                    report(min(raw.tell() / size, 1))
                yield block

        try:
            head = read_head(stream)
            table = open_binary(path if size and stream is raw else None, head, report)
            yield table or _open_text(blocks(head), options, tally)
        except (EOFError, zlib.error, gzip.BadGzipFile) as error:
            raise InputError(f"cannot be unpacked ({error}): copy or export it again") from None


def _open_text(blocks: Iterator[str], options: ReadOptions, tally: Tally) -> RawTable:
    first = next((block for block in blocks if block.strip()), "").lstrip("\ufeff")
    if not first:
        raise InputError("it is empty: give a recording with one sample a line")
    if first.count("\0", 0, 4096) > min(len(first), 4096) / 8:
        raise InputError(
            "this is not CSV, JSON Lines, Parquet, NumPy or WAV: export it as one of them, or give --encoding"
        )
    if match := _JSON_START.match(first):
        return open_json(first[match.start(1) :], blocks, tally)
    return open_delimited(first, blocks, options, tally)
