"""What findings need to know of the machine: its shaft, its parts, and which channels are accelerations."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.detection.findings.velocity import LOWEST, velocities
from streamdet.engine.spec import Acceleration, Shaft, Spec
from streamdet.errors import InputError
from streamdet.fitting import constants, options
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import probed_samples
from streamdet.signals.measures import named_acceleration, named_speed
from streamdet.signals.names import split_unit


def shaft_of(speed: Any, parts: Any, names: Sequence[str] | None, width: int) -> Shaft | None:
    """From the options `speed` and `parts`."""
    if speed is None:
        return None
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
    return Shaft(named_speed(names[channel] if names else ""), channel, orders)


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
    units = {c: named_acceleration(name) or (c in unnamed and unit) for c, name in enumerate(spec.channels)}
    found = [Acceleration(c, size, 0.0) for c, size in units.items() if size]
    starts = baseline.starts(spec.window, spec.window, constants.MOST_WINDOWS)
    if not (found and rate and rate > 2 * LOWEST and spec.window > 1 and len(starts)):
        return replace(spec, shaft=shaft)
    seen = velocities(probed_samples(baseline, starts, spec.window), found, rate)
    highest = np.quantile(seen, 1 - constants.BRIEF, axis=0).tolist()
    measured = (replace(each, velocity=value) for each, value in zip(found, highest, strict=True))
    return replace(spec, shaft=shaft, accelerations=tuple(measured))
