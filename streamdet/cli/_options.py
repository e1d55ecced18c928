"""Declaring options briefly, one by one or from a table."""

import inspect
from collections.abc import Callable, Mapping
from typing import Annotated, Any

import typer

Command = Callable[..., None]


def option(metavar: str, text: str, *names: str, default: str | bool = True, **settings: Any) -> Any:
    """`metavar` stands for its value in the help, and `default` describes a default that is None."""
    return typer.Option(*names, metavar=metavar, help=text, show_default=default, **settings)


def flag(name: str, text: str) -> Any:
    return typer.Option(name, help=text)


def _parameter(
    name: str, panel: str | None, kind: Any, metavar: str, text: str, default: Any = None, words: str = ""
) -> inspect.Parameter:
    dashed = "--" + name.replace("_", "-")
    hint = Annotated[kind | None, option(metavar, text, dashed, default=words or True, rich_help_panel=panel)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=hint)


def with_options(
    table: Mapping[str, tuple[Any, ...]], panel: str | None = None
) -> Callable[[Command], Command]:
    """Give a command further options, which it receives as `**options`. The help shows them in `panel`.

    A row has the type, the metavar and the help; and then perhaps the default, and words for it.
    """

    def add(command: Command) -> Command:
        parameters = [p for p in inspect.signature(command).parameters.values() if p.kind != p.VAR_KEYWORD]
        parameters += [_parameter(name, panel, *row) for name, row in table.items()]
        command.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
        vars(command)["__signature__"] = inspect.Signature(parameters)
        return command

    return add
