"""What a key's `Annotated` type can say about it, beyond the type and range that msgspec checks."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, get_args

import msgspec


@dataclass(frozen=True)
class Checked:
    """`check` raises `InputError` for a value that cannot be used."""

    check: Callable[[Any], object]


@dataclass(frozen=True)
class IsPath:
    """A path, or a list of them, relative to the config file. The word `unless` stays as it is."""

    unless: str | None = None


@dataclass(frozen=True)
class NeedsRestart:
    """A reload that changes this key is refused."""


class ConfigTable(msgspec.Struct, frozen=True):
    """A table of the config file. Its fields are the keys, with their types and defaults."""

    def check(self) -> None:
        """Raise `InputError` if keys that are each good do not go together."""


def changes_needing_restart(before: ConfigTable, after: ConfigTable) -> list[str]:
    """The keys marked `NeedsRestart` whose values differ, in these tables and in the single ones within."""
    keys = []
    for field in msgspec.structs.fields(before):
        old, new = getattr(before, field.name), getattr(after, field.name)
        if isinstance(old, ConfigTable):
            keys += [f"{field.name}.{key}" for key in changes_needing_restart(old, new)]
        elif old != new and NeedsRestart() in get_args(field.type):
            keys.append(field.name)
    return keys
