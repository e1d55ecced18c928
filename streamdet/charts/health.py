"""The health figure over time, against the edge of normal and the severities."""

from collections.abc import Iterable
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.alarms import DANGER, WARNING
from streamdet.arrays import Floats
from streamdet.charts.strips import WIDTH, bands, level, outline
from streamdet.decisions import SEVERITIES
from streamdet.trend import Points

MEANING = "Up to 1 is normal. The figure grows with the size of the change."
_SEVERITY_FROM = {"warning": WARNING, "danger": DANGER}
_LEAST_TOP = 1.1 * DANGER
_LABEL_HEIGHT = 0.13
_ALARM_BAR_HEIGHT = 14


def health_shapes(
    xs: Floats, low: Floats, high: Floats, mean: Floats | None = None
) -> tuple[list[Element], dict[float, str]]:
    """The shapes and the levels of a `plot`. The scale is linear near normal, and logarithmic far from it."""
    top = np.arcsinh(np.fmax.reduce(high, initial=_LEAST_TOP))

    def scaled(health: Floats) -> Floats:
        return np.asarray(0.03 + 0.8 * np.arcsinh(np.maximum(0, health)) / top)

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


def alarm_bars(spans: Iterable[tuple[float, float, str]], total: float) -> list[Element]:
    """Along the top, each alarm's spans in the colour of their severity."""
    spans = list(spans)
    return [
        bands(
            [(start, stop) for start, stop, its in spans if its == severity],
            total,
            severity,
            _ALARM_BAR_HEIGHT,
        )
        for severity in SEVERITIES
    ]


def trend_shapes(points: Points, start: float, stop: float) -> tuple[list[Element], dict[float, str]]:
    """A stored trend from `start` to `stop`, broken where nothing was judged for unusually long."""
    points = points[(points["start"] + points["seconds"] > start) & (points["start"] <= stop)]
    begins, ends = points["start"] - start, points["start"] + points["seconds"] - start
    pauses = begins[1:] - ends[:-1]
    usual = np.median(pauses[-9:]) if len(pauses) else 0
    breaks = 1 + np.flatnonzero(pauses > np.maximum(3 * usual, 2 * points["seconds"][:-1]))
    xs = np.clip((begins + ends) / 2 * WIDTH / (stop - start), 0, WIDTH)
    columns = (xs, points["low"], points["high"], points["mean"])
    shapes, levels = health_shapes(*(np.insert(each.astype(np.float64), breaks, np.nan) for each in columns))
    invalid = points["invalid"] > 0
    return [bands(zip(begins[invalid], ends[invalid], strict=True), stop - start, "invalid"), *shapes], levels
