"""The options that every command which reads recordings has."""

import functools
import inspect
from collections.abc import Callable
from typing import Annotated, Any

import typer


def _option(kind: Any, metavar: str, text: str) -> Any:
    option = typer.Option(metavar=metavar, help=text, rich_help_panel="Reading files", show_default=False)
    return Annotated[kind | None, option]


_OPTIONS = {
    "columns": _option(list[str], "A,B,...", "The channels, by name or position from 1 (x,y,z or 4-6)."),
    "rate": _option(float, "HZ", "Samples a second, if no time column says so."),
    "time": _option(str, "COLUMN", "The time column, or 'none' to ignore time stamps."),
    "time_unit": _option(str, "UNIT", "The unit of a numeric time column: ns, us, ms, s, min, h or d."),
    "time_format": _option(str, "FORMAT", "How dates are spelt, such as '%d/%m/%y %H:%M'."),
    "gap": _option(str, "DURATION", "The longest pause that does not split a recording, such as 2s."),
    "label": _option(str, "COLUMN", "The label column, or 'none' to ignore labels."),
    "where": _option(list[str], "COLUMN=VALUE", "Read only these rows, such as sensor=accel."),
    "separator": _option(str, "CHAR", "What separates cells: a character, 'tab' or 'space'."),
    "decimal": _option(str, "CHAR", "The decimal mark: '.' or ','."),
    "encoding": _option(str, "NAME", "The text encoding, if not UTF-8, such as cp1252 or utf-16."),
}


def reads_recordings(command: Callable[..., None]) -> Callable[..., None]:
    """Give `command` the reading options, which it receives as the keyword `reading`, a `ReadOptions`.

    Annotate that parameter in quotes, and import `ReadOptions` for type checking only, to keep help quick.
    """

    @functools.wraps(command)
    def with_options(**arguments: Any) -> None:
        from streamdet.recordings import ReadOptions

        given = {name: value for name in _OPTIONS if (value := arguments.pop(name)) is not None}
        lists: dict[str, Any] = {
            name: tuple(value) for name, value in given.items() if isinstance(value, list | tuple)
        }
        command(**arguments, reading=ReadOptions(**given | lists))

    parameters = [p for p in inspect.signature(command).parameters.values() if p.name != "reading"] + [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)
        for name, annotation in _OPTIONS.items()
    ]
    with_options.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    vars(with_options)["__signature__"] = inspect.Signature(parameters)
    return with_options
