"""Measures as users spell them: units of acceleration and of a shaft's speed, and a trigger's level."""

import math
import re
from typing import Any

from streamdet.errors import InputError
from streamdet.signals.names import split_unit

_RPM = {
    **dict.fromkeys(("", "rpm", "1/min", "/min", "min-1", "r/min", "rev/min", "u/min", "upm", "tr/min"), 1.0),
    **dict.fromkeys(("hz", "rps", "1/s", "r/s", "rev/s"), 60.0),
    "rad/s": 30 / math.pi,
}
_GRAVITY = 9806.65
_MM_PER_S2 = {
    **dict.fromkeys(("g", "gs", "g's"), _GRAVITY),
    "mg": _GRAVITY / 1000,
    **{
        length + per_second_squared: size
        for length, size in {"m": 1000.0, "cm": 10.0, "mm": 1.0, "in": 25.4, "ft": 304.8}.items()
        for per_second_squared in ("/s2", "/sec2", "/s/s", "s-2", "s2", "ps2")
    },
}
VELOCITY_BAND = 10.0, 1000.0  # Hz
_TRIGGER = re.compile(r"(.+?)\s*(<=?|>=?|[=:,])\s*([-+]?(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?)")
_WEIGHED = re.compile(r"weigh|mass|scale|dos[ei]|load|gewicht", re.IGNORECASE)  # Their g is a gram.
_UNIT_AS_SUFFIX = re.compile(r"(?:acc|vib).*[_ ](\w+)$", re.IGNORECASE)


def _plain(unit: str) -> str:
    return re.sub(r"[\s^*·.]", "", split_unit(f"({unit})")[1].lower().replace("−", "-"))


def named_acceleration(name: str) -> float | None:
    """In mm/s², if the name gives a unit of acceleration.

    >>> [named_acceleration(name) for name in ("x [m/s^2]", "acc_x_mg", "fill weight (g)", "phase_g")]
    [1000.0, 9.80665, None, None]
    """
    stem, unit = split_unit(name)
    if not unit and (suffix := _UNIT_AS_SUFFIX.search(stem)):
        unit = suffix[1]
    return None if _WEIGHED.search(stem) and "g" in unit.lower() else _MM_PER_S2.get(_plain(unit))


def acceleration_unit(unit: str) -> float:
    """In mm/s²."""
    if _plain(unit) not in _MM_PER_S2:
        raise InputError(f"acceleration must be a unit such as g, mg, m/s2 or in/s2, not {unit!r}")
    return _MM_PER_S2[_plain(unit)]


def read_trigger(text: str) -> tuple[str, float, int]:
    """The channel, the level, and 1 if a cycle lies above that or −1 if below.

    >>> read_trigger("Ram < -2.5"), read_trigger("force=5")
    (('Ram', -2.5, -1), ('force', 5.0, 1))
    """
    if not (found := _TRIGGER.fullmatch(text.strip())):
        raise InputError(f"trigger must be a channel and a level, as in 'force>5' or 'ram<80', not {text!r}")
    return found[1], float(found[3]), -1 if "<" in found[2] else 1


def named_speed(name: str) -> float:
    """The unit of a channel of speed, in rpm. That is also the unit of one whose name gives none."""
    if _plain(unit := split_unit(name)[1]) not in _RPM:
        raise InputError(f"the speed {name!r} is in {unit}, and must be in rpm, Hz or rad/s: convert it")
    return _RPM[_plain(unit)]


def check_mechanics(speed: Any, parts: Any, acceleration: Any, rate: float | None) -> None:
    """Whether these options of `fit` go together."""
    if parts and speed is None:
        raise InputError("parts are multiples of the shaft's speed: give speed, in rpm or as a channel")
    if speed is not None and rate is None:
        raise InputError("speed needs the sample rate, to tell a frequency from it: give rate")
    if acceleration is not None and (rate or 0) <= (slowest := 2 * VELOCITY_BAND[0]):
        raise InputError(f"a velocity needs over {slowest:g} samples a second: give rate, if it is so fast")


def check_window_of_trigger(window: Any) -> None:
    if not (isinstance(window, str) and window in ("auto", "cycle")):
        raise InputError(f'a trigger cuts cycles, so the window must be "cycle", not {window!r}')
