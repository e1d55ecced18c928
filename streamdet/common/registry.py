"""Finding built-in parts by their files and plugins by their entry points, and calling a plugin safely."""

import importlib
import logging
import pkgutil
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.errors import InputError


def declared[Declared](package: str, kind: type[Declared]) -> list[Declared]:
    """Each `kind` that a module of `package` defines. So adding a file is all that registers one."""
    names = sorted(each.name for each in pkgutil.iter_modules(sys.modules[package].__path__))
    modules = [importlib.import_module(f"{package}.{name}") for name in names]
    found = {id(each): each for module in modules for each in vars(module).values() if isinstance(each, kind)}
    return list(found.values())


def load_plugin(group: str, name: str, built_in: tuple[str, ...] = ()) -> Any:
    """The object that an installed package offers as `name` in the entry-point group `streamdet.<group>`."""
    from importlib import metadata  # Most processes load no plugin, and this takes a megabyte.

    offered = metadata.entry_points(group=f"streamdet.{group}")
    if name not in offered.names:
        known = ", ".join([*built_in, *sorted(offered.names)])
        raise InputError(f"{name!r} is not among the installed {group} ({known})")
    try:
        return offered[name].load()
    except Exception as error:
        raise InputError(f"the plugin {name!r} ({offered[name].value}) cannot be loaded: {error}") from error


_complained: set[str] = set()


def guarded(name: str, shape: tuple[int, ...], function: Callable[..., Any], *arguments: Floats) -> Floats:
    """A plugin's result. A failure gives NaN, which makes the window invalid; the first is logged."""
    try:
        result = np.asarray(function(*arguments), np.float64)
        if result.shape != shape or not np.isfinite(result).all():
            raise ValueError(f"it must return finite numbers in the shape {shape}")
    except Exception as error:
        if name not in _complained:
            _complained.add(name)
            logging.getLogger("streamdet").warning(
                "the plugin %r failed, so windows are invalid: %r", name, error
            )
        return np.full(shape, np.nan)
    return result
