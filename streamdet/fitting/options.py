"""Checking the options of `fit`."""

import math
import numbers
from collections.abc import Callable, Sequence
from typing import Any

import msgspec
import numpy as np

from streamdet import features
from streamdet.errors import InputError
from streamdet.model import Settings

Progress = Callable[[str, float], None]


class Job(msgspec.Struct, frozen=True, kw_only=True):
    """What every step of one fit needs."""

    settings: Settings
    window: int
    hop: int
    random: np.random.Generator
    progress: Progress


def choice(name: str, value: Any, allowed: Sequence[str]) -> Any:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    return value


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, words: str = "") -> float:
    """`value`, which must lie strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low < float(value) < high:
        limits = (
            f" between {low:g} and {high:g}" if high < math.inf else f" above {low:g}" * (low > -math.inf)
        )
        raise InputError(f"{name} must be {words}a number{limits}, not {value!r}")
    return float(value)


def is_word(value: Any, word: str) -> bool:
    return isinstance(value, str) and value == word


def radii(radius: Any) -> tuple[float, float] | None:
    if is_word(radius, "auto"):
        return None
    pair = [radius, radius] if np.ndim(radius) == 0 else list(radius)
    if len(pair) != 2 or min(number("radius", each, words='"auto", a pair or ') for each in pair) < 0:
        raise InputError(
            f'radius must be "auto", a number that is not negative, or a pair of them: not {radius!r}'
        )
    return float(pair[0]), float(pair[1])


def whole_number(name: str, value: Any, least: int) -> int:
    if not isinstance(value, numbers.Integral) or not least <= int(value) < 2**63:
        raise InputError(f"{name} must be a whole number, at least {least}, not {value!r}")
    return int(value)


def feature_names(given: Any, window: int, test: str) -> tuple[str, ...]:
    """Frames need a few samples, so the automatic choice for a tiny window is the raw signal."""
    if is_word(given, "auto"):
        return ("raw",) if window < 8 or test == "finite" else features.AUTOMATIC
    names = tuple(dict.fromkeys(map(str, given if isinstance(given, list | tuple) else [given])))
    if not names:
        raise InputError("features must name at least one feature")
    for name in names:
        if not 1 <= (span := features.feature_named(name).span(window)) <= window:
            raise InputError(f"the feature {name!r} needs a window of at least {span} samples, not {window}")
    return names
