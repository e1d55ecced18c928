"""What the commands that read recordings share: their options, a quick start, and a check."""

import atexit
import gc
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from streamdet.cli._options import with_options
from streamdet.errors import InputError
from streamdet.signals.units import seconds

if TYPE_CHECKING:
    from streamdet.recordings import ReadOptions

# The fields of ReadOptions, and --every.
_OPTIONS = {
    "columns": (list[str], "A,B,...", "The channels, by name or position from 1 (x,y,z or 4-6)."),
    "rate": (float, "HZ", "Samples a second, if no time column says so."),
    "every": (str, "DURATION", "The same as the time between samples, such as 5min."),
    "time": (str, "COLUMN", "The time column, or 'none' to ignore time stamps."),
    "time_unit": (str, "UNIT", "The unit of a numeric time column: ns, us, ms, s, min, h or d."),
    "time_format": (str, "FORMAT", "How dates are spelt, such as '%d/%m/%y %H:%M'."),
    "zone": (str, "ZONE", "The time zone of dates that have no offset, if not the calendar's or UTC."),
    "gap": (str, "DURATION", "The longest pause that does not split a recording, such as 2s."),
    "hold": (str, "DURATION", "How long a reading stands until the next, before it counts as missing."),
    "label": (str, "COLUMN", "The label column, or 'none' to ignore labels."),
    "cycle": (str, "COLUMN", "The column that numbers cycles, if its name does not say so."),
    "tag": (str, "COLUMN", "The column or key of each reading's tag, in a long table or a list of tags."),
    "value": (str, "COLUMN", "The column or key of each tag's value."),
    "quality": (str, "COLUMN", "The column or key of the quality, or 'none' to ignore qualities."),
    "good": (str, "CODE", "The quality code that means good, such as 192 or 0."),
    "arrays": (str, "MEANING", "What a record's arrays hold: 'samples' or 'channels'."),
    "where": (list[str], "COLUMN=VALUE", "Read only these rows, such as sensor=accel."),
    "since": (str, "TIME", "Read from this date, or from this long after the start."),
    "until": (str, "TIME", "Read up to this date, or up to this long after the start."),
    "rows": (str, "FIRST-LAST", "Read only these samples, counted from 1."),
    "files": (str, "FIRST-LAST", "Read only these files of a folder, counted from 1."),
    "sheet": (str, "NAME", "The workbook's sheet, the TDMS group, or the MATLAB or NumPy array."),
    "separator": (str, "CHAR", "What separates cells: a character, 'tab' or 'space'."),
    "decimal": (str, "CHAR", "The decimal mark: '.' or ','."),
    "encoding": (str, "NAME", "The text encoding, if not UTF-8, such as cp1252 or utf-16."),
}
reads_recordings = with_options(_OPTIONS, "Reading files")


def read_options(options: dict[str, Any]) -> "ReadOptions":
    """Take those of `reads_recordings` out of `options`."""
    from streamdet.recordings import ReadOptions

    given = {name: value for name in _OPTIONS if (value := options.pop(name)) is not None}
    if (every := given.pop("every", None)) is not None:
        if "rate" in given or not seconds(every):
            raise InputError("give either --rate or --every, and make it more than zero")
        given["rate"] = 1 / seconds(every)
    columns, where = tuple(given.pop("columns", ())), tuple(given.pop("where", ()))
    return ReadOptions(columns=columns, where=where, **given)


class _HidePandas:
    def find_spec(self, name: str, path: object, target: object = None) -> None:
        if name == "pandas":
            raise ModuleNotFoundError(name=name)


def load_readers() -> None:
    """Loading the large libraries, and taking them apart at the end, is most of a short command's time."""
    import pyarrow

    atexit.register(gc.freeze)
    # pyarrow looks for pandas once, at its first conversion. No reader needs it, and a plugin can import it.
    sys.meta_path.insert(0, hiding := _HidePandas())
    pyarrow.array([])
    sys.meta_path.remove(hiding)


def check_output(output: Path, inputs: Sequence[Path]) -> None:
    """Refuse before the long work, and never write over what is being read."""
    if output.is_dir() or not output.parent.is_dir():
        raise InputError(f"{output}: cannot be written: give a file name in a folder that exists")
    if output.exists() and any(path.exists() and path.samefile(output) for path in inputs):
        raise InputError(f"{output} is also an input, and would be overwritten: give another name")
