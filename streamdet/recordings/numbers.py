"""Cells to numbers, in the spellings that loggers and spreadsheets use."""

import contextlib
import re
from collections import Counter

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from streamdet.common.arrays import Floats, Integers
from streamdet.errors import InputError
from streamdet.recordings.types import Cells, Mask
from streamdet.recordings.values import (
    BYTES,
    MISSING,
    NUMBER,
    SWITCHES,
    THOUSANDS,
    decimal_mark,
    is_hexadecimal,
)

# Meant as a number, though perhaps in a spelling that NUMBER does not know. A spreadsheet's ="007" is text.
NUMBER_LIKE = re.compile(r'(?!=")\W{0,2}\d+(?:[.,]\d+)?\W{0,2}')
_PLAIN = r"(?i)^[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|infinity)$"


def is_text(cells: Cells) -> bool:
    return bool(pa.types.is_string(cells.type))


def filled(cells: Cells, most: int) -> list[str]:
    """The first cells that hold something, as text."""
    cells = cells.drop_null()[:most]
    if pa.types.is_temporal(cells.type) or pa.types.is_nested(cells.type):
        # Arrow spells these, as it would need pandas to make Python objects of nanoseconds.
        return [cells.slice(row, 1).to_string(skip_new_lines=True)[1:-1] for row in range(len(cells))]
    texts = (str(cell).strip() for cell in cells.to_pylist())
    return [text for text in texts if text.lower() not in MISSING]


class NumberColumn:
    """Reads one column, batch after batch, keeping to the spelling of its first cells."""

    def __init__(self, texts: list[str], given_mark: str | None, file_mark: str | None) -> None:
        self.mark = given_mark or decimal_mark(texts) or file_mark
        matches = [*map(NUMBER.fullmatch, texts)]
        affixes = Counter(match.group("name", "unit") for match in matches if match)
        name, unit = max(affixes, key=affixes.__getitem__, default=(None, None))
        self.prefix, self._suffix = name or "", unit or ""
        self._is_plain = not (name or unit)  # until a batch shows otherwise
        numbers = sum(
            bool(match or NUMBER_LIKE.fullmatch(text)) for match, text in zip(matches, texts, strict=True)
        )
        self.mostly_numbers = numbers >= len(texts) / 2
        self.is_switch = sum(text.lower() in SWITCHES for text in texts[:20]) > len(texts[:20]) / 2
        is_bytes = all(map(BYTES.fullmatch, texts)) and len(set(map(len, texts))) == 1
        # Many different values with no letter among them are decimal, though padded with zeros.
        may_be_decimal = is_bytes and "".join(texts).isdecimal() and len(set(texts)) > 16
        self.is_hexadecimal = is_bytes and not may_be_decimal and any(map(is_hexadecimal, texts))
        if self.is_hexadecimal:
            self.prefix = self._suffix = ""

    def read(self, cells: Cells) -> tuple[Floats, Mask]:
        """The values, and which cells held something that is no number."""
        unreadable = np.zeros(len(cells), np.bool_)
        if not is_text(cells):
            try:
                return _floats(cells), unreadable
            except pa.ArrowException:
                raise InputError(f"a column of {cells.type} cannot be a channel: check --columns") from None
        if self._is_plain:
            with contextlib.suppress(pa.ArrowInvalid):
                return _floats(self._with_points(cells)), unreadable
            self._is_plain = False
        cells = pc.utf8_trim_whitespace(cells)
        if self.prefix or self._suffix:
            cells = pc.replace_substring_regex(cells, rf"^\Q{self.prefix}\E|\Q{self._suffix}\E$", "")
        # The slow way is kept for the untidy cells, which most often are a few words.
        pointed, is_untidy = self._with_points(cells), ~_end_in_digits(cells)
        try:
            values = _floats(pc.if_else(is_untidy, None, pointed))
        except pa.ArrowInvalid:
            # Any cell may be the one that proves the decimal mark.
            is_untidy = ~as_mask(pc.match_substring_regex(pointed, _PLAIN)) | (self.mark is None)
            values = _floats(pc.if_else(is_untidy, None, pointed))
        if is_untidy.any():
            values = values.copy()
            values[is_untidy], unreadable[is_untidy] = self._read_untidy(cells.filter(is_untidy))
        return values, unreadable

    def _with_points(self, cells: Cells) -> Cells:
        """Where commas mark decimals, they change places with the points."""
        if self.mark != ",":
            return cells
        edges, characters = as_bytes(cells)
        return from_bytes(cells, edges, characters.translate(bytes.maketrans(b",.", b".,")))

    def _read_untidy(self, cells: Cells) -> tuple[Floats, Mask]:
        blank = pc.is_in(lowered := pc.utf8_lower(cells), pa.array(sorted(MISSING)))
        switched = pa.array(map(str, SWITCHES.values())).take(pc.index_in(lowered, pa.array(SWITCHES)))
        cells = pc.coalesce(switched, pc.replace_substring(cells, "−", "-"))
        if self.mark is None:
            self._settle_mark(cells)
        cells = self._with_points(cells)
        separators = "[,' \xa0\u202f]"
        grouped = pc.match_substring_regex(cells, rf"^[-+]?[1-9]\d{{0,2}}({separators}\d{{3}})+(\.\d*)?$")
        if pc.any(grouped).as_py():
            cells = pc.if_else(grouped, pc.replace_substring_regex(cells, separators, ""), cells)
        readable = pc.match_substring_regex(cells, _PLAIN)
        return _floats(pc.if_else(readable, cells, None)), as_mask(pc.invert(pc.or_(readable, blank)))

    def _settle_mark(self, cells: Cells) -> None:
        marked = filled(cells.filter(pc.match_substring_regex(cells, "[.,]")), 1000)
        self.mark = decimal_mark(marked)
        doubtful = next((text for text in marked if "," in text and THOUSANDS.fullmatch(text)), None)
        if self.mark is None and doubtful:
            raise InputError(
                f"the comma in {doubtful!r} may mark decimals or thousands: give --decimal , or --decimal ."
            )


def hexadecimal_cells(cells: Cells) -> Mask:
    """Those that a cast would take for a number with an exponent, as it does 03E9."""
    characters = as_bytes(cells)[1] if is_text(cells) else b""
    if b"E" not in characters and b"e" not in characters:
        return np.zeros(len(cells), np.bool_)
    return as_mask(pc.match_substring_regex(cells, r"^(\d\d)*(\d\d(\d[eE]|[eE]\d)|(\d[eE])\d\d)(\d\d)*$"))


def are_empty(cells: Cells) -> Mask:
    if is_text(cells):
        return as_mask(pc.equal(pc.utf8_trim_whitespace(cells.fill_null("")), ""))
    return as_mask(cells.is_null())


def as_mask(flags: Cells) -> Mask:
    return np.asarray(flags.fill_null(False).to_numpy(zero_copy_only=False))


def _floats(cells: Cells) -> Floats:
    return np.asarray(cells.cast(pa.float64(), safe=False).to_numpy(zero_copy_only=False))


def as_bytes(cells: Cells) -> tuple[Integers, bytes]:
    """The edges of the text cells, and their characters end to end. Cell `i` ends at edge `i + 1`."""
    _, offsets, characters = cells.buffers()
    edges = np.frombuffer(offsets, np.int32, len(cells) + 1, 4 * cells.offset)
    return edges - edges[0], bytes(memoryview(characters or b"")[edges[0] : edges[-1]])


def from_bytes(cells: Cells, edges: Integers, characters: bytes | bytearray) -> Cells:
    """`cells` with other characters in place of theirs."""
    valid = cells.is_valid().buffers()[1] if cells.null_count else None
    return pa.Array.from_buffers(pa.string(), len(cells), [valid, *map(pa.py_buffer, (edges, characters))])


def _end_in_digits(cells: Cells) -> Mask:
    edges, characters = as_bytes(cells)
    last = np.frombuffer(b" " + characters, np.uint8)[edges[1:]]
    return (last >= ord("0")) & (last <= ord("9")) & (np.diff(edges) > 0)
