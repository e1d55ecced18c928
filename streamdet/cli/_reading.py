"""The options that every command which reads recordings has."""

import atexit
import functools
import gc
import inspect
from collections.abc import Callable
from typing import TYPE_CHECKING, Annotated, Any

import typer

from streamdet.errors import InputError
from streamdet.signals import units

if TYPE_CHECKING:
    from streamdet.recordings import ReadOptions


# For each field of ReadOptions, and --every: its type, the word that stands for its value, and its help.
_OPTIONS: dict[str, tuple[Any, str, str]] = {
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


def _parameter(name: str, kind: Any, metavar: str, text: str) -> inspect.Parameter:
    option = typer.Option(metavar=metavar, help=text, rich_help_panel="Reading files", show_default=False)
    annotation = Annotated[kind | None, option]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _read_options(given: dict[str, Any]) -> "ReadOptions":
    from streamdet.recordings import ReadOptions

    if (every := given.pop("every", None)) is not None:
        if "rate" in given or not units.seconds(every):
            raise InputError("give either --rate or --every, and make it more than zero")
        given["rate"] = 1 / units.seconds(every)
    columns, where = tuple(given.pop("columns", ())), tuple(given.pop("where", ()))
    return ReadOptions(columns=columns, where=where, **given)


def reads_recordings(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the reading options, which it receives as the keyword `reading`, a `ReadOptions`.

    Annotate that parameter in quotes, and import `ReadOptions` for type checking only, to keep help quick.
    """

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        # Taking the large libraries apart, object by object, would be a quarter of a short command's time.
        atexit.register(gc.freeze)
        values = {name: arguments.pop(name) for name in _OPTIONS}
        given = {name: value for name, value in values.items() if value is not None}
        command(**arguments, reading=_read_options(given))

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"]
    parameters += [_parameter(name, *description) for name, description in _OPTIONS.items()]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    return with_options
