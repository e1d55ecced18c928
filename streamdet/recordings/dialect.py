"""How a delimited file is laid out: its separator, its quotes and its comments."""

import csv
import io
import itertools
import re
from collections.abc import Callable, Sequence

import msgspec
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.recordings.types import ReadOptions
from streamdet.recordings.values import NUMBER

_HEAD_LINES = 600
_SAMPLE_LINES = 40
_SEPARATOR_NAMES = {"tab": "\t", "\\t": "\t", "space": " "}
_MONITOR_STAMP = re.compile(r"^(\d\d:\d\d:\d\d\.\d+) -> ", re.MULTILINE)
# Markdown's fences count as comments. A spreadsheet's error values, which begin with # too, do not.
_COMMENT = re.compile(r"^(?:#(?!N/A|[A-Z/0]+[!?])|//|```).*\n", re.MULTILINE)
_SEMICOLON_COMMENT = re.compile(r"^;.*\n", re.MULTILINE)


class Dialect(msgspec.Struct, frozen=True):
    separator: str
    quote: str = '"'
    terminated: bool = False  # a semicolon ends each row
    monitor: bool = False  # a serial monitor has put `12:00:00.000 -> ` before each row
    tuples: bool = False  # each row is in parentheses, as MicroPython prints it

    def tidy(self, text: str) -> str:
        """`text` as plain delimited rows."""
        if self.monitor:
            text = _MONITOR_STAMP.sub(rf"\1{self.separator}", text)
        if self.tuples:
            text = re.sub(r"(?m)^\(|\) *$", "", text)
        if self.terminated:
            text = text.replace(";\n", "\n").replace(";", "\n")
        if self.separator == " ":
            text = text.replace("\t", " ")
            while "  " in text:
                text = text.replace("  ", " ")
            text = text.replace("\n ", "\n").replace(" \n", "\n").strip(" ")
        return text

    def without_comments(self, text: str) -> tuple[str, int]:
        """`text`, and how many lines were taken out. Looking for one character first is quicker."""
        count = more = 0
        if "#" in text or "`" in text or ("/" in text and "//" in text):
            text, count = _COMMENT.subn("", text)
        if self.separator != ";" and ";" in text:
            text, more = _SEMICOLON_COMMENT.subn("", text)
        return text, count + more

    def rows(self, text: str) -> list[list[str]]:
        """The cells of each row that is not blank."""
        # With a stray quote, keep each line to itself, or the quote would swallow the rows after it.
        stray = text.count(self.quote) % 2 == 1
        parts = [[line] for line in text.split("\n")] if stray else [io.StringIO(text)]
        try:
            return [
                [*map(str.strip, row)]
                for part in parts
                for row in csv.reader(
                    part, delimiter=self.separator, quotechar=self.quote, skipinitialspace=True
                )
                if len(row) > 1 or row == [""] or (row and row[0].strip())
            ]
        except csv.Error as error:
            raise InputError(f"this is not a table of samples ({error}): write one sample a line") from None


def first_lines(text: str) -> str:
    """As many as it takes to tell the layout. They do not end within quotes."""
    head = text.removesuffix(text.split("\n", _HEAD_LINES)[-1])
    return text if head.count('"') % 2 else head


def later_ones[Row](rows: Sequence[Row], wanted: Callable[[Row], object]) -> list[Row]:
    """Some of the later half of the `wanted` rows. They show the layout, as titles above a table do not."""
    last = list(itertools.islice(filter(wanted, reversed(rows)), 2 * _SAMPLE_LINES))[::-1]
    return last[len(last) // 2 :]


def find_dialect(head: str, options: ReadOptions) -> Dialect:
    lines = [line[:2000] for line in later_ones(_COMMENT.sub("", head).split("\n"), re.compile(r"\d").search)]
    if not lines:
        raise InputError("there are no rows of numbers: give a recording with one sample a line")

    def usual(pattern: str | re.Pattern[str]) -> bool:
        return sum(map(bool, map(re.compile(pattern).search, lines))) > len(lines) / 2

    terminated = options.separator != ";" and usual(r"^[^;]+;\s*$")
    plain = Dialect("\t", '"', terminated, usual(_MONITOR_STAMP), usual(r"^\(.*\) *$"))
    if options.separator is not None:
        separator = _SEPARATOR_NAMES.get(options.separator, options.separator)
        if len(separator) != 1 or not separator.isascii() or separator in '"\r\n':
            raise InputError(f"--separator must be one character, 'tab' or 'space', not {separator!r}")
        return replace(plain, separator=separator)
    lines = [_MONITOR_STAMP.sub("", line).strip(" ") for line in lines]
    if terminated:
        lines = [line.removesuffix(";") for line in lines]
    # Commas and spaces also occur inside numbers and dates, which the other separators never do.
    candidates = [mark for mark in "\t;|" if usual(rf"\{mark}.")]
    commas_outside_numbers = usual(r",(?!\d)|\.\d+,")
    if usual(",") and (commas_outside_numbers or not candidates):
        candidates.append(",")
    spaced_decimal_commas = usual(r"^[-+]?\d+,\d+( +[-+]?\d+,\d+)+$")
    if spaced_decimal_commas or not candidates:
        several_cells = usual(r"\d +[-+.\w]") and not usual(rf"^{NUMBER.pattern}$")
        candidates = [" "] if several_cells else []
    if not candidates:
        return plain
    separator, quote = _separator_and_quote("\n".join(lines) + "\n", candidates)
    if separator == "," and usual(r"^-?\d+,\d+$"):
        # No whole number is written -0 or 05, so these are decimal commas in a single column.
        if any(re.search(r"^-0,|,0\d", line) for line in lines):
            return plain
        header_has_one_name = re.match(r"\s*[^,\d\n#][^,\n]*\n", head)
        if header_has_one_name and not re.search(r",.*[^\d\s-]", head):
            raise InputError(
                f"{lines[0]!r} may be one number with a decimal comma, or two numbers: "
                "give --separator ';' for one, or --separator , for two"
            )
    return replace(plain, separator=separator, quote=quote)


def _separator_and_quote(text: str, candidates: list[str]) -> tuple[str, str]:
    if len(candidates) == 1 and "'" not in text:
        return candidates[0], '"'
    import clevercsv  # It is slow to import, and most files leave it nothing to choose.

    found = clevercsv.Detector().detect(text, delimiters=candidates)
    separator = found.delimiter if found and found.delimiter in candidates else candidates[0]
    return separator, "'" if found and found.quotechar == "'" else '"'
