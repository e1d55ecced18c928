"""The options of one fit, checked."""

import math
import numbers
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import numpy as np

from streamdet import features
from streamdet.common.arrays import Floats
from streamdet.engine.spec import Loss
from streamdet.errors import InputError
from streamdet.features.cycle import NAMES_OF_CYCLES
from streamdet.fitting.constants import MOST_INPUTS
from streamdet.model import Settings
from streamdet.signals.names import find, listed

Progress = Callable[[str, float], None]


def silent(step: str, share: float) -> None:
    pass


class Options(Settings, frozen=True, kw_only=True):
    """What every step of a fit is given. The model keeps the `Settings` among them, for `refit`."""

    window: int
    hop: int
    random: np.random.Generator
    names: tuple[str, ...] | None = None  # of the channels, where they have any
    progress: Progress = silent
    test: str = "auto"
    threshold: float | None = None  # when given as a number
    false_alarm_every: int | None = None  # samples
    cusum: bool = False
    support: Floats | int | None = None
    loss: Loss = "exp"
    prior: float = 0.5
    inputs: tuple[int, ...] = ()
    calendar: str | None = None

    @property
    def of_cycles(self) -> bool:
        return self.features == NAMES_OF_CYCLES

    @property
    def settings(self) -> Settings:
        return Settings(**{name: getattr(self, name) for name in Settings.__struct_fields__})


def choice(name: str, value: Any, allowed: Sequence[str]) -> Any:
    if not isinstance(value, str) or value not in allowed:
        raise InputError(f"{name} must be one of {', '.join(allowed)}, not {value!r}")
    return value


def number(name: str, value: Any, low: float = -math.inf, high: float = math.inf, words: str = "") -> float:
    """`value`, which must lie strictly between `low` and `high`."""
    if isinstance(value, bool) or not isinstance(value, numbers.Real) or not low < float(value) < high:
        above = f" above {low:g}" if low > -math.inf else ""
        limits = f" between {low:g} and {high:g}" if high < math.inf else above
        raise InputError(f"{name} must be {words}a number{limits}, not {value!r}")
    return float(value)


def is_word(value: Any, *words: str) -> bool:
    return isinstance(value, str) and value in words


def number_unless(words: tuple[str, ...], name: str, value: Any, low: float = -math.inf) -> float | None:
    """None for one of the `words`."""
    spelt = ", ".join(f'"{word}"' for word in words)
    return None if is_word(value, *words) else number(name, value, low, words=f"{spelt} or ")


def optional[Value](check: Callable[..., Value], name: str, value: Any, *limits: Any) -> Value | None:
    return None if value is None else check(name, value, *limits)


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


def channel_place(role: str, given: Any, names: Sequence[str] | None, width: int) -> int:
    """Names are matched as in files. A number is a place among the channels, from 0."""
    known = names or [str(c) for c in range(width)]
    is_number = isinstance(given, numbers.Integral) and 0 <= int(given) < width
    if (place := int(given) if is_number else find(str(given), known)) is None:
        remedy = "" if names else ", which have no names: give `channels`"
        raise InputError(f"{role} {given!r} is not among the channels {listed(known)}{remedy}")
    return place


def input_places(given: Any, names: Sequence[str] | None, width: int) -> tuple[int, ...]:
    several = given if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    places = {channel_place("the input", each, names, width) for each in several}
    if len(places) == width:
        raise InputError(
            "every channel is an input, so none is left to be judged: name only those that drive"
        )
    if len(places) > MOST_INPUTS:
        raise InputError(f"there are {len(places):,} inputs, and the most is {MOST_INPUTS}")
    return tuple(sorted(places))


def feature_names(given: Any, window: int, of_samples: bool) -> tuple[str, ...]:
    """`of_samples` says that the other options speak of the samples themselves, as the published tests do."""
    if is_word(given, "auto"):
        return ("raw",) if of_samples else features.automatic(window)
    names = tuple(dict.fromkeys(map(str, given if isinstance(given, list | tuple) else [given])))
    if not names:
        raise InputError("features must name at least one feature")
    for name in names:
        if name in NAMES_OF_CYCLES:
            raise InputError(f'the feature {name!r} is not for windows: give window="cycle" in its place')
        if not 1 <= (span := features.feature_named(name).span(window)) <= window:
            raise InputError(f"the feature {name!r} needs a window of at least {span} samples, not {window}")
    return names
