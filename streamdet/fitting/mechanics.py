"""What findings need to know of the machine: its shaft, its parts, and which channels are accelerations."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.errors import InputError
from streamdet.findings.velocity import LOWEST, velocities
from streamdet.fitting import constants, options
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import probed_samples
from streamdet.names import split_unit
from streamdet.spec import Acceleration, Shaft, Spec

_RPM = {
    **dict.fromkeys(("", "rpm", "1/min", "/min", "min-1", "r/min", "rev/min", "u/min", "upm", "tr/min"), 1.0),
    **dict.fromkeys(("hz", "rps", "1/s", "r/s", "rev/s"), 60.0),
    "rad/s": 30 / np.pi,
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
_WEIGHED = re.compile(r"weigh|mass|scale|dos[ei]|load|gewicht", re.IGNORECASE)  # Their g is a gram.
_UNIT_AS_SUFFIX = re.compile(r"(?:acc|vib).*[_ ](\w+)$", re.IGNORECASE)


def _plain(unit: str) -> str:
    return re.sub(r"[\s^*·.]", "", split_unit(f"({unit})")[1].lower().replace("−", "-"))


def _named_unit(name: str) -> float | None:
    """In mm/s², if the name gives a unit of acceleration.

    >>> [_named_unit(name) for name in ("x [m/s^2]", "acc_x_mg", "fill weight (g)", "phase_g")]
    [1000.0, 9.80665, None, None]
    """
    stem, unit = split_unit(name)
    if not unit and (suffix := _UNIT_AS_SUFFIX.search(stem)):
        unit = suffix[1]
    return None if _WEIGHED.search(stem) and "g" in unit.lower() else _MM_PER_S2.get(_plain(unit))


def acceleration_unit(given: Any, rate: float | None) -> float | None:
    """The option `acceleration`, in mm/s²."""
    if given is None:
        return None
    if not isinstance(given, str) or _plain(given) not in _MM_PER_S2:
        raise InputError(f"acceleration must be a unit such as g, mg, m/s2 or in/s2, not {given!r}")
    if (rate or 0) <= 2 * LOWEST:
        raise InputError(
            f"a velocity needs over {2 * LOWEST:g} samples a second: give rate, if it is so fast"
        )
    return _MM_PER_S2[_plain(given)]


def shaft_of(
    speed: Any, parts: Any, names: Sequence[str] | None, width: int, rate: float | None
) -> Shaft | None:
    """From the options `speed` and `parts`."""
    if speed is None:
        if parts:
            raise InputError("parts are multiples of the shaft's speed: give speed, in rpm or as a channel")
        return None
    if rate is None:
        raise InputError("speed needs the sample rate, to tell a frequency from it: give rate")
    if not isinstance(parts or {}, Mapping) or not all(str(name).strip() for name in parts or ()):
        raise InputError(
            f'parts must name each multiple of the speed, as in {{"outer race": 3.585}}: not {parts!r}'
        )
    orders = {
        str(name).strip(): options.number(f"the order of {name!r}", order, 0)
        for name, order in (parts or {}).items()
    }
    if not isinstance(speed, str):
        return Shaft(options.number("speed", speed, 0, words="a channel's name, or in rpm "), None, orders)
    channel = options.channel_place("the speed", speed, names, width)
    unit = split_unit(names[channel])[1] if names else ""
    if _plain(unit) not in _RPM:
        raise InputError(f"the speed {speed!r} is in {unit}, and must be in rpm, Hz or rad/s: convert it")
    return Shaft(_RPM[_plain(unit)], channel, orders)


def slow_turn(shaft: Shaft | None, baseline: Recordings) -> float:
    """The seconds of one turn, at the slower end of the baseline's running; 0 if that is not known."""
    if shaft is None or shaft.channel is None:
        return 60 / shaft.rpm if shaft else 0.0
    speeds = shaft.rpm * abs(baseline.kept()[:, shaft.channel])
    running = speeds[speeds > np.nanquantile(speeds, 1 - constants.BRIEF) / constants.FAR]
    return float(60 / np.quantile(running, constants.BRIEF)) if len(running) else 0.0


def with_mechanics(
    spec: Spec, baseline: Recordings, shaft: Shaft | None, unit: float | None, rate: float | None
) -> Spec:
    """`unit` is that of the vibrating channels whose names give none."""
    unnamed = {c for c in spec.vibrating or spec.varying if not split_unit(spec.channels[c])[1]}
    unnamed -= {shaft and shaft.channel, *(spec.response.inputs if spec.response else ())}
    units = {c: _named_unit(name) or (c in unnamed and unit) for c, name in enumerate(spec.channels)}
    found = [Acceleration(c, size, 0.0) for c, size in units.items() if size]
    starts = baseline.starts(spec.window, spec.window, constants.MOST_WINDOWS)
    if not (found and rate and rate > 2 * LOWEST and spec.window > 1 and len(starts)):
        return replace(spec, shaft=shaft)
    seen = velocities(probed_samples(baseline, starts, spec.window), found, rate)
    highest = np.quantile(seen, 1 - constants.BRIEF, axis=0).tolist()
    measured = (replace(each, velocity=value) for each, value in zip(found, highest, strict=True))
    return replace(spec, shaft=shaft, accelerations=tuple(measured))
