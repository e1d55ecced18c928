"""A view that has moved, in words."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.detection.alarms import Finding
from streamdet.detection.findings.comparison import Comparison, Moved
from streamdet.detection.findings.inputs import Conditions
from streamdet.detection.findings.normal import NormalView
from streamdet.detection.findings.vibration import times
from streamdet.engine.findings import FAR_READING
from streamdet.engine.health import turn_of
from streamdet.signals.units import format_number

Draft = tuple[str, Callable[[], Finding]]
"""A finding's kind, and what puts it in words. Most are never asked to, as only a few findings are kept."""

_ALONE = 10.0  # how much further out than any other a reading must lie, to be told as a lone one


def _level(name: str, value: float, normal: float, turn: float) -> Finding:
    """`turn` brings an angle that has passed north back beside its normal."""
    change = value + turn - normal or turn
    digits = min(15, 2 + max(0, math.ceil(math.log10(max(abs(value), abs(normal)) / abs(change)))))
    side = "above" if change > 0 else "below"
    now, usual = (
        np.format_float_positional(each, digits, fractional=False, trim="-") for each in (value, normal)
    )
    text = f"{name}: the level is {now}, which is {format_number(abs(change), 2)} {side} its normal {usual}"
    text += ", if it is an angle" * bool(turn)
    return Finding(channel=name, text=text, kind="level", value=value, normal=normal)


def _relation(name: str, value: float, implied: float) -> Finding:
    change = value - implied
    share = abs(change / implied) if implied else math.inf
    size = f"{share:.0%}" if 0.02 <= share < 1 else format_number(abs(change), 2)
    text = f"{name} is {size} {'above' if change > 0 else 'below'} what the other channels imply"
    return Finding(channel=name, text=text, kind="relation", value=value, normal=implied)


def _deviation(name: str, value: float, normal: float, about: str) -> Finding:
    what = f"its scatter around {about}" if about else "the variation"
    now, usual = format_number(value, 2), format_number(normal, 2)
    size = f"is {times(value / normal)} its normal size" if normal else "is new"
    text = f"{name}: {what} {size} (RMS {now} against {usual})"
    return Finding(
        channel=name, text=text, kind="scatter" if about else "variation", value=value, normal=normal
    )


def _recorded(comparison: Comparison, channel: int) -> tuple[float, float]:
    """The channel's lowest and highest value in the baseline, where the model knows them."""
    extremes, width = comparison.normal.spec.extremes, comparison.window.shape[1]
    return (extremes[channel], extremes[width + channel]) if extremes else (-math.inf, math.inf)


def lone_reading(comparison: Comparison, channel: int) -> Finding | None:
    """One reading far outside the recorded range. It explains whatever else has moved in its channel."""
    line, (low, high) = comparison.window[:, channel], _recorded(comparison, channel)
    # Most windows end here. NaN counts as both the lowest and the highest.
    if 2 * low - high <= line.item(line.argmin()) and line.item(line.argmax()) <= 2 * high - low:
        return None
    ordered = np.sort(line[line == line])
    # The two that lie furthest out are among the two lowest and the two highest.
    ends = ordered[:2].tolist() + ordered[2:][-2:].tolist()
    beyond = sorted((max(low - each, each - high, 0.0), each) for each in ends)
    if len(beyond) < 2 or not beyond[-1][0] > max(high - low, _ALONE * beyond[-2][0]):
        return None
    name, value = comparison.normal.spec.channels[channel], beyond[-1][1]
    text = f"{name}: one reading is {value:.6g}, and the baseline lay between {low:.4g} and {high:.4g}"
    return Finding(channel=name, text=text, kind="reading", value=value, normal=min(max(value, low), high))


def faint(comparison: Comparison, channel: int) -> Finding:
    name, high = comparison.normal.spec.channels[channel], _recorded(comparison, channel)[1]
    value = float(np.fmax.reduce(comparison.window[:, channel]))
    text = (
        f"{name}: it has long been neither at rest nor at its usual size "
        f"({value:.3g}, against up to {high:.4g}), as after a change of units"
    )
    return Finding(channel=name, text=text, kind="level", value=value, normal=high)


def sized(
    comparison: Comparison, conditions: Conditions | None, view: NormalView, channel: int
) -> Draft | None:
    """The channel's change in the sensor's units, if this view can tell that."""
    feature, column = view.feature, view.columns[channel]
    if not (feature.levels or feature.variance_every):
        return None
    mean, centre = comparison.beside_normal(column)
    if not abs(mean - centre) > 0:  # or it is NaN
        return None
    name, gain, offset = comparison.normal.spec.channels[channel], column.gain, column.offset
    about = "what the other channels imply" if feature.learn else ""
    if conditions:  # The frames describe residuals.
        if channel not in conditions.response.outputs:
            return None
        if told := conditions.against_schedule(channel):
            return "schedule", lambda: told
        if feature.levels and not feature.learn and channel in conditions.response.following:
            return "expected", partial(conditions.against_expected, channel)
        expected, scatter = conditions.usual(channel)
        gain, offset = gain / scatter, expected + offset * scatter
        if not about and channel in conditions.response.driven:
            about = "what is expected"
    if feature.levels:
        level, usual = _mean_reading(comparison.window[:, channel]), offset + centre / gain
        if feature.learn:
            implied = level - (mean - centre) / gain
            return None if implied == level else ("relation", partial(_relation, name, level, implied))
        if feature.summary and level != usual:
            turn = turn_of(level, *_recorded(comparison, channel))
            return "level", partial(_level, name, level, usual, turn)
    if feature.variance_every and abs(mean - centre) > 2 * math.log(1.05):
        now = math.sqrt(max(0.0, math.exp(mean) - column.floor)) / gain
        usual = math.sqrt(max(0.0, math.exp(centre) - column.floor)) / gain
        words = partial(_deviation, name, now, usual * (usual * gain > 1e-6), about)
        return "scatter" if about else "variation", words
    return None


def _mean_reading(line: Floats) -> float:
    if not np.maximum.reduce(abs(line)) <= FAR_READING:  # or some are NaN
        line = line[line == line].clip(-FAR_READING, FAR_READING)
    return float(np.add.reduce(line)) / len(line)


def general(moved: Moved, name: str) -> Finding:
    """A finding that only says what kind of thing changed."""
    feature = moved.view.feature
    size = format_number(moved.size, 2)
    text = f"{name}: {feature.meaning} differs from normal, by {size} times what is allowed"
    return Finding(channel=name, text=text, kind=feature.name, value=moved.size, normal=1.0)
