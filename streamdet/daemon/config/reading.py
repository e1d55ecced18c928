"""Reading a config file. Keys are taken one at a time, so that an error can begin with the key at fault."""

import contextlib
import difflib
import tomllib
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, get_args, get_origin

import msgspec
from msgspec.structs import replace

from streamdet.daemon.config.schema import OFF, PATH, PATH_OR_OFF, Config, ConfigTable, StreamRule
from streamdet.errors import InputError


def read_config(
    path: Path | None = None, model: Path | None = None, insecure: bool = False, **overrides: Any
) -> Config:
    """The settings in the file at `path`, under those of the command line that are not None.

    `model` serves the streams that no rule of the file matches. Paths come back absolute.
    """
    given = {key: value for key, value in overrides.items() if value is not None}
    if given.get("state", OFF) != OFF:
        given["state"] = _absolute(Path.cwd(), str(given["state"]))
    with _errors_at(str(path or "")):
        try:
            # Editors on Windows begin a UTF-8 file with a byte order mark.
            written = tomllib.loads(path.read_text("utf-8-sig")) if path else {}
        except (tomllib.TOMLDecodeError, UnicodeDecodeError, RecursionError) as error:
            raise InputError(f"not TOML in UTF-8: {error}") from None
        config = _read_table(Config, written | given, "", path.absolute().parent if path else Path.cwd())
    if model is not None:
        config = replace(config, streams=(*config.streams, StreamRule(model=str(model.absolute()))))
    if insecure:
        config = replace(config, security=replace(config.security, insecure=True))
    return config


@contextlib.contextmanager
def _errors_at(place: str) -> Iterator[None]:
    try:
        yield
    except (InputError, msgspec.ValidationError) as error:
        raise InputError(f"{place}: {error}" if place else str(error)) from None


def _read_table[Table: ConfigTable](kind: type[Table], written: object, place: str, folder: Path) -> Table:
    fields = {field.name: field for field in msgspec.structs.fields(kind)}
    with _errors_at(place):
        if not isinstance(written, dict):
            raise InputError("this must be a table of keys")
        for key in [*written, *fields]:
            if key not in fields:
                near = difflib.get_close_matches(key, fields, 1)
                hint = f"did you mean {near[0]!r}?" if near else f"the keys here are {', '.join(fields)}"
                raise InputError(f"unknown key {key!r}: {hint}")
            if fields[key].required and key not in written:
                raise InputError(f"the key {key!r} is missing")
    path = place and f"{place}."
    table = kind(**{key: _read_value(fields[key].type, written[key], path + key, folder) for key in written})
    with _errors_at(place):
        table.check()
    return table


def _read_value(annotation: Any, written: object, place: str, folder: Path) -> Any:
    kind, *markers = get_args(annotation) if get_origin(annotation) is Annotated else [annotation]
    if _is_table(kind):
        return _read_table(kind, written, place, folder)
    if get_origin(kind) is tuple and _is_table(entry := get_args(kind)[0]):
        if not isinstance(written, list):
            raise InputError(f"{place}: begin each entry with [[{place}]], in double brackets")
        written = [_read_table(entry, each, f"{place}[{n}]", folder) for n, each in enumerate(written)]
    with _errors_at(place):
        value = msgspec.convert(written, annotation)
        for check in filter(callable, markers):
            check(value)
        if PATH in markers and isinstance(value, tuple):
            return tuple(_absolute(folder, path) for path in value)
        is_path = PATH in markers or (PATH_OR_OFF in markers and value != OFF)
        return _absolute(folder, value) if is_path else value


def _is_table(kind: object) -> bool:
    return isinstance(kind, type) and issubclass(kind, ConfigTable)


def _absolute(folder: Path, path: str) -> str:
    if "\0" in path:
        raise InputError(f"{path!r} is not a path")
    return str(folder / (Path(path).expanduser() if path.startswith("~/") else path))
