"""The health figure over time, against the edge of normal and the severities; and the velocity."""

from collections.abc import Callable, Iterable
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.decisions import SEVERITIES
from streamdet.engine.alarm_rule import DANGER, WARNING
from streamdet.report.charts.strips import WIDTH, bands, level, outline
from streamdet.report.trend import Points
from streamdet.signals.units import format_number, significant

Shapes = tuple[list[Element], dict[float, str]]
"""The shapes and the levels of a `plot`."""
MEANING = "Up to 1 is normal. The figure grows with the size of the change."
_SEVERITY_FROM = {"warning": WARNING, "danger": DANGER}
_LEAST_TOP = 1.1 * DANGER
OFF_THE_SCALE = 100  # times its usual size, for a statistic or a health figure
_LABEL_HEIGHT = 0.13
_ALARM_BAR_HEIGHT = 14


def health_shapes(xs: Floats, low: Floats, high: Floats, mean: Floats | None = None) -> Shapes:
    """The scale is linear near normal, and logarithmic far from it."""
    top = np.clip(np.fmax.reduce(high, initial=0), _LEAST_TOP, OFF_THE_SCALE)

    def scaled(health: Floats) -> Floats:
        return np.asarray(0.03 + 0.8 * np.arcsinh(np.clip(health, 0, top)) / np.arcsinh(top))

    edge, *worse = scaled(np.array([1.0, *_SEVERITY_FROM.values()])).tolist()
    shapes, levels = [level(edge, "threshold")], {edge: "1: edge of normal"}
    for height, (severity, health) in zip(worse, _SEVERITY_FROM.items(), strict=True):
        shapes.append(level(height, f"limit {severity}"))
        if height - max(levels) > _LABEL_HEIGHT:
            levels[height] = f"{health:g}: {severity}"
    shapes.append(outline(xs, scaled(low), scaled(high), "statistic" if mean is None else "range"))
    if mean is not None:
        shapes.append(outline(xs, scaled(mean), scaled(mean), "statistic"))
    return shapes, levels


def velocity_shapes(xs: Floats, low: Floats, high: Floats, mean: Floats) -> Shapes:
    """The scale is linear, from zero. A knock that lies far above every mean is cut off."""
    highest = min(np.fmax.reduce(high, initial=0), 2 * np.fmax.reduce(mean, initial=0)) or 1.0
    step = significant(highest / 3, 1)
    top = max(1.1 * highest, 3.5 * step)
    levels = {0.95 * times * step / top: f"{format_number(times * step, 3)} mm/s" for times in (1, 2, 3)}
    low, high, mean = (0.95 * np.minimum(each / top, 1) for each in (low, high, mean))
    lines = [level(height, "threshold") for height in levels]
    return [*lines, outline(xs, low, high, "range"), outline(xs, mean, mean, "statistic")], levels


def alarm_bars(spans: Iterable[tuple[float, float, str]], total: float) -> list[Element]:
    """Along the top, each alarm's spans in the colour of their severity."""
    by_severity: dict[str, list[tuple[float, float]]] = {severity: [] for severity in SEVERITIES}
    for start, stop, severity in spans:
        by_severity[severity].append((start, stop))
    return [bands(each, total, severity, _ALARM_BAR_HEIGHT) for severity, each in by_severity.items()]


def trend_shapes(
    points: Points, start: float, stop: float, draw: Callable[..., Shapes] = health_shapes
) -> Shapes:
    """A stored trend from `start` to `stop`, broken where nothing was judged for unusually long."""
    points = points[(points["start"] + points["seconds"] > start) & (points["start"] <= stop)]
    begins, ends = points["start"] - start, points["start"] + points["seconds"] - start
    pauses = begins[1:] - ends[:-1]
    usual = np.median(pauses[-9:]) if len(pauses) else 0
    breaks = 1 + np.flatnonzero(pauses > np.maximum(3 * usual, 2 * points["seconds"][:-1]))
    xs = np.clip((begins + ends) / 2 * WIDTH / (stop - start), 0, WIDTH)
    columns = (xs, points["low"], points["high"], points["mean"])
    shapes, levels = draw(*(np.insert(each.astype(np.float64), breaks, np.nan) for each in columns))
    invalid = points["invalid"] > 0
    return [bands(zip(begins[invalid], ends[invalid], strict=True), stop - start, "invalid"), *shapes], levels
