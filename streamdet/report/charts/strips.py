"""The parts of a chart. It is a stack of named strips over one axis, which stretch to any width."""

from collections.abc import Iterable, Iterator, Mapping
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.series import runs_of
from streamdet.report.charts.markup import Content, tag

WIDTH, HEIGHT = 2000, 200
TICKS = 5  # charts.css lays out this many


def plot(label: str, shapes: Iterable[Element], levels: Mapping[float, str] = {}) -> Element:
    """`levels` are texts at heights from 0 to 1. They lie over the picture, so that they do not stretch."""
    box = f"0 0 {WIDTH} {HEIGHT}"
    picture = tag("svg", *shapes, viewBox=box, preserveAspectRatio="none", role="img", aria_label=label)
    texts = (tag("span", text, style=f"bottom:{height:.0%}") for height, text in levels.items())
    return tag("div", picture, *texts, class_="plot")


def strip(
    name: str, detail: str, shapes: Iterable[Element], kind: str, levels: Mapping[float, str] = {}
) -> Element:
    legend = tag("div", tag("b", name, title=name), tag("small", detail), class_="name")
    return tag("div", legend, plot(f"{name}, {detail}", shapes, levels), class_=f"strip {kind}")


def ticks(labels: Iterable[Content]) -> Element:
    """`TICKS` labels, evenly from the left edge to the right."""
    return tag("div", *(tag("span", label) for label in labels), class_="ticks")


def axis(labels: Iterable[Content]) -> Element:
    return tag("div", tag("div"), ticks(labels), class_="strip")


def key(texts: Mapping[str, str]) -> Element:
    """What each kind of shape means."""
    return tag("ul", *(tag("li", text, class_=kind) for kind, text in texts.items()), class_="key")


def level(height: float, kind: str) -> Element:
    return tag("path", d=f"M0 {(1 - height) * HEIGHT:.0f}H{WIDTH}", class_=kind)


def bands(spans: Iterable[tuple[float, float]], total: float, kind: str, height: int = HEIGHT) -> Element:
    """Spans on an axis from 0 to `total`, merged where the picture could not tell them apart."""
    covered = np.zeros(WIDTH + 1, dtype=np.bool_)
    for start, stop in spans:
        if stop >= 0 and start <= total:
            left = int(max(0, start) * WIDTH // total)
            covered[min(left, WIDTH - 4) : max(int(stop * WIDTH // total), left + 4)] = True
    return tag("path", d="".join(f"M{a} 0H{b}V{height}H{a}Z" for a, b in runs_of(covered)), class_=kind)


def outline(xs: Floats, low: Floats, high: Floats, kind: str) -> Element:
    """The area between two curves of heights from 0 to 1, broken where they are NaN."""

    def points(part: slice) -> Iterator[str]:
        across = np.concatenate([xs[part], xs[part][::-1]])
        down = (1 - np.concatenate([high[part], low[part][::-1]])) * HEIGHT
        return (f"{x:.0f} {y:.0f}" for x, y in zip(across.tolist(), down.tolist(), strict=True))

    edges = runs_of(np.isfinite(low))
    return tag("path", d="".join(f"M{' '.join(points(slice(a, b)))}Z" for a, b in edges), class_=kind)


def extremes(xs: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
    """The places, lows and highs of an `outline` of `values`, with no more points than can be told apart."""
    places, firsts = np.unique(xs // 2 * 2, return_index=True)
    values = np.where(np.isinf(values), np.nan, values)
    return places.astype(np.float64), np.fmin.reduceat(values, firsts), np.fmax.reduceat(values, firsts)
