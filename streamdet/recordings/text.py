"""A byte stream as blocks of whole lines, each handed on as soon as it has arrived."""

import codecs
import io
import re
import select
import time
from collections.abc import Iterator

from streamdet.errors import InputError

BLOCK_BYTES = 1 << 21
_HEAD_BYTES = 1 << 18
_LONGEST_LINE = 1 << 26
_LONGEST_QUOTED = 1 << 12
_LIVE_WAIT = 0.5
_FIGURES = re.compile(rb"[-+.\deE\s]+")


def read_head(stream: io.BufferedIOBase) -> bytes:
    """Enough of the start to tell the layout. A live pipe is given a moment after its first rows."""
    if stream.seekable():
        return stream.read(_HEAD_BYTES)
    head, deadline = b"", None
    while len(head) < _HEAD_BYTES:
        if deadline is not None:
            left = deadline - time.monotonic()
            if left <= 0 or not select.select([stream], [], [], left)[0]:
                break
        if not (more := stream.read1(_HEAD_BYTES - len(head))):
            break
        head += more
        if deadline is None and _rows_have_begun(head):
            deadline = time.monotonic() + _LIVE_WAIT
    return head


def _rows_have_begun(head: bytes) -> bool:
    """Whether the last two whole lines differ only in their numbers, as a device's greetings do not."""
    whole_lines = [line for line in re.split(rb"[\r\n]", head)[:-1] if line]
    numbered = [line for line in whole_lines[-2:] if re.search(rb"\d", line)]
    return len(numbered) == 2 and _FIGURES.sub(b"", numbered[0]) == _FIGURES.sub(b"", numbered[1])


def line_blocks(head: bytes, stream: io.BufferedIOBase, encoding: str | None) -> Iterator[str]:
    """The text of `head` and then `stream`. Every block ends with a line feed, the only line end left."""
    decoder = io.IncrementalNewlineDecoder(
        codecs.getincrementaldecoder(encoding or "utf-8")(), translate=True
    )
    read = stream.read if stream.seekable() else stream.read1
    rest, data = "", head
    try:
        while data:
            text = rest + decoder.decode(data)
            cut = _last_row_end(text)
            if cut:
                yield text[:cut]
            rest = text[cut:]
            if len(rest) > _LONGEST_LINE:
                raise InputError("a line is longer than 64 MB: write one sample a line")
            data = read(BLOCK_BYTES)
        rest += decoder.decode(b"", final=True)
    except UnicodeError as error:
        raise InputError(
            f"this is not {encoding or 'UTF-8'} text ({error}): give --encoding, "
            "such as cp1252 for Windows' own or utf-16 for its 'Unicode text'"
        ) from None
    if rest:
        yield rest.removesuffix("\n") + "\n"


def _last_row_end(text: str) -> int:
    cut = text.rfind("\n") + 1
    if '"' in text and text.count('"', 0, cut) % 2:
        # A quoted cell may hold line ends. A quote that stays open for long is only noise.
        opened = text.rfind('"', 0, cut)
        if cut - opened < _LONGEST_QUOTED and text[opened - 1 : opened] in ",;\t|\n":
            return text.rfind("\n", 0, opened) + 1
    return cut
