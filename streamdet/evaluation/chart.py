"""One file as a stack of strips on a common axis: its channels, then each detector's statistic."""

from collections.abc import Iterable, Iterator
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.arrays import Floats
from streamdet.evaluation.markup import tag
from streamdet.evaluation.replay import INVALID
from streamdet.evaluation.runs import Run
from streamdet.evaluation.scores import Judgement
from streamdet.evaluation.timeline import Timeline

_WIDTH, _HEIGHT = 2000, 200
_MOST_CHANNELS = 9
_MOST_GAPS = 30  # More would hide the signal.
_TICKS = 5  # report.css lays out this many


def chart(run: Run) -> Element:
    total = run.stretches[-1].stop
    blamed = [name for o in run.judgements.values() for i in o.trace.incidents for name in i.alarm.channels]
    shown = sorted(
        sorted(range(len(run.channels)), key=lambda c: -blamed.count(run.channels[c]))[:_MOST_CHANNELS]
    )
    strips = [_signal(run, channel, total) for channel in shown]
    strips += [_statistic(run, name, judgement, total) for name, judgement in run.judgements.items()]
    left_out = []
    if len(run.channels) > len(shown):
        left_out.append(f"{len(run.channels) - len(shown):,} more channels")
    if len(run.gaps) > _MOST_GAPS:
        left_out.append(f"{len(run.gaps):,} gaps")
    caption = [tag("figcaption", f"{' and '.join(left_out)} are not drawn.")] if left_out else []
    return tag("figure", *strips, _axis(total, run.timeline), *caption)


def _strip(run: Run, name: str, detail: str, shapes: Iterable[Element], total: int, kind: str) -> Element:
    backdrop = [
        _bands([(s.start, s.stop) for s in run.stretches if s.truth == truth], total, truth)
        for truth in ("fault", "unknown")
    ]
    drawn_gaps = run.gaps if len(run.gaps) <= _MOST_GAPS else []
    gaps = "".join(f"M{gap * _WIDTH // total} 0V{_HEIGHT}" for gap in drawn_gaps)
    picture = tag(
        "svg",
        *backdrop,
        tag("path", d=gaps, class_="gap"),
        *shapes,
        viewBox=f"0 0 {_WIDTH} {_HEIGHT}",
        preserveAspectRatio="none",
        role="img",
        aria_label=f"{name}, {detail}",
    )
    legend = tag("div", tag("b", name, title=name), tag("small", detail), class_="name")
    return tag("div", legend, picture, class_=f"strip {kind}")


def _bands(spans: Iterable[tuple[int, int]], total: int, kind: str, height: int = _HEIGHT) -> Element:
    """Spans of samples, merged where the picture could not tell them apart."""
    covered = np.zeros(_WIDTH + 1, dtype=np.bool_)
    for start, stop in spans:
        left = start * _WIDTH // total
        covered[min(left, _WIDTH - 4) : max(stop * _WIDTH // total, left + 4)] = True
    edges = np.flatnonzero(np.diff(covered, prepend=False, append=False)).reshape(-1, 2)
    return tag("path", d="".join(f"M{a} 0H{b}V{height}H{a}Z" for a, b in edges.tolist()), class_=kind)


def _outline(xs: Floats, low: Floats, high: Floats, kind: str) -> Element:
    """The area between two curves of heights from 0 to 1, broken where they are NaN."""

    def points(part: slice) -> Iterator[str]:
        across = np.concatenate([xs[part], xs[part][::-1]])
        down = (1 - np.concatenate([high[part], low[part][::-1]])) * _HEIGHT
        return (f"{x:.0f} {y:.0f}" for x, y in zip(across.tolist(), down.tolist(), strict=True))

    edges = np.flatnonzero(np.diff(np.isfinite(low), prepend=False, append=False)).reshape(-1, 2)
    return tag("path", d="".join(f"M{' '.join(points(slice(a, b)))}Z" for a, b in edges), class_=kind)


def _signal(run: Run, channel: int, total: int) -> Element:
    low, high = run.extremes.low[:, channel], run.extremes.high[:, channel]
    if np.isnan(low).all():
        return _strip(run, run.channels[channel], "no values", [], total, "channel")
    least, most = float(np.nanmin(low)), float(np.nanmax(high))
    middle, span = least / 2 + most / 2, (most - least) * 1.1 or 1.0
    xs = (np.arange(len(low)) + 0.5) * run.extremes.width * _WIDTH / total
    shape = _outline(xs, (low - middle) / span + 0.5, (high - middle) / span + 0.5, "signal")
    return _strip(run, run.channels[channel], f"{least:.4g} to {most:.4g}", [shape], total, "channel")


def _statistic(run: Run, name: str, judgement: Judgement, total: int) -> Element:
    trace = judgement.trace
    if not len(trace.ends):
        return _strip(run, name, "no complete window", [], total, "detector")
    threshold = float(trace.thresholds[0])
    # A fault can score thousands of times the threshold: keep the detail near it, and compress the rest.
    margins = np.where(np.isfinite(trace.statistics), trace.statistics - threshold, np.nan)
    below = -margins[margins < 0]
    heights = np.arcsinh(margins / (np.median(below) if len(below) else abs(threshold) or 1.0))
    least, most = np.fmin.reduce(heights, initial=-1.0), np.fmax.reduce(heights, initial=1.0)

    def scaled(values: Floats) -> Floats:
        return np.asarray(0.05 + 0.78 * (values - least) / (most - least))

    xs, firsts = np.unique(trace.ends * _WIDTH // total // 2 * 2, return_index=True)
    low, high = np.fmin.reduceat(heights, firsts), np.fmax.reduceat(heights, firsts)
    level = (1 - scaled(np.zeros(1))[0]) * _HEIGHT
    invalid = [(end - trace.window, end) for end in trace.ends[trace.decisions == INVALID].tolist()]
    shapes = [
        _bands(invalid, total, "invalid"),
        tag("path", d=f"M0 {level:.0f}H{_WIDTH}", class_="threshold"),
        _outline(xs.astype(np.float64), scaled(low), scaled(high), "statistic"),
    ]
    for kind, wanted in (("alarm", False), ("false-alarm", True)):
        incidents = [i for i, false in zip(trace.incidents, judgement.false, strict=True) if false == wanted]
        shapes.append(_bands([(i.alarm.end, i.cleared or total) for i in incidents], total, kind, height=20))
    peak = np.fmax.reduce(trace.statistics)
    detail = f"threshold {threshold:.3g}" + (f", peak {peak:.3g}" if np.isfinite(peak) else "")
    return _strip(run, name, detail, shapes, total, "detector")


def _axis(total: int, timeline: Timeline) -> Element:
    """Samples are drawn evenly and pauses as lines, so each tick gives the time of the sample above it."""
    places = np.linspace(0, total - 1, _TICKS).round().astype(int).tolist()
    ticks = tag("div", *(tag("span", timeline.describe(place)) for place in places), class_="ticks")
    return tag("div", tag("div"), ticks, class_="strip")
