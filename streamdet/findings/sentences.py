"""A view that has moved, in words."""

import math

import numpy as np

from streamdet.alarms import Finding
from streamdet.findings.comparison import Moved
from streamdet.findings.spectrum import FAR_READING, times
from streamdet.spec import Spec


def _level(name: str, value: float, normal: float) -> Finding:
    change = value - normal
    digits = min(15, 2 + max(0, math.ceil(math.log10(max(abs(value), abs(normal)) / abs(change)))))
    side = "above" if change > 0 else "below"
    now, usual = (
        np.format_float_positional(each, digits, fractional=False, trim="-") for each in (value, normal)
    )
    text = f"{name}: the level is {now}, which is {abs(change):.2g} {side} its normal {usual}"
    return Finding(channel=name, text=text, kind="level", value=value, normal=normal)


def _relation(name: str, value: float, implied: float) -> Finding:
    change = value - implied
    share = abs(change / implied) if implied else math.inf
    size = f"{share:.0%}" if 0.02 <= share < 1 else f"{abs(change):.2g}"
    text = f"{name} is {size} {'above' if change > 0 else 'below'} what the other channels imply"
    return Finding(channel=name, text=text, kind="relation", value=value, normal=implied)


def _deviation(name: str, value: float, normal: float, relative: bool) -> Finding:
    what = "its scatter around what the other channels imply" if relative else "the variation"
    size = f"is {times(value / normal)} its normal size" if normal else "is new"
    text = f"{name}: {what} {size} (RMS {value:.2g} against {normal:.2g})"
    return Finding(
        channel=name, text=text, kind="scatter" if relative else "variation", value=value, normal=normal
    )


def of_view(moved: Moved, spec: Spec, window: np.ndarray) -> tuple[list[Finding], list[Finding]]:
    """The findings that have a size, and those that only say what kind of thing changed."""
    feature, frames, behind = moved.feature, moved.frames, moved.behind
    sized, general = [], []
    for channel in moved.channels():
        name, at = spec.channels[channel], frames.channels.index(channel)
        column = next(place for place, channels in enumerate(behind) if channel in channels)
        mean, centre = float(moved.means[column]), float(moved.centre[column])
        gain, offset = float(frames.gain[at]), float(frames.offset[at])
        level = float(np.nanmean(np.clip(window[:, channel], -FAR_READING, FAR_READING)))
        shifted = abs(mean - centre) > 0  # and not NaN
        if feature.levels and feature.learn and shifted:
            sized.append(_relation(name, level, level - (mean - centre) / gain))
        elif feature.levels and feature.summary and shifted and level != offset + centre / gain:
            sized.append(_level(name, level, offset + centre / gain))
        elif feature.variance_every and shifted:
            floor = float(frames.floor[moved.view.start + column])
            now, usual = (math.sqrt(max(0.0, math.exp(each) - floor)) / gain for each in (mean, centre))
            if abs(mean - centre) > 2 * math.log(1.05):
                sized.append(_deviation(name, now, usual * (usual * gain > 1e-6), bool(feature.learn)))
        text = f"{name}: {feature.meaning} differs from normal, by {moved.size:.2g} times what is allowed"
        general.append(Finding(channel=name, text=text, kind=feature.name, value=moved.size, normal=1.0))
    return sized, general
