"""Finding plugins by their entry points."""

from importlib import metadata
from typing import Any

from streamdet.errors import InputError


def load_plugin(group: str, name: str, built_in: tuple[str, ...] = ()) -> Any:
    """The object that an installed package offers as `name` in the entry-point group `streamdet.<group>`."""
    offered = metadata.entry_points(group=f"streamdet.{group}")
    if name not in offered.names:
        known = ", ".join([*built_in, *sorted(offered.names)])
        raise InputError(f"{name!r} is not among the installed {group} ({known})")
    try:
        return offered[name].load()
    except Exception as error:
        raise InputError(f"the plugin {name!r} ({offered[name].value}) cannot be loaded: {error}") from error
