"""One file as a stack of strips on a common axis: its channels, each detector's statistic, and the health."""

from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.arrays import Floats
from streamdet.charts.evidence import LESS_EXPECTED
from streamdet.charts.health import alarm_bars, health_shapes
from streamdet.charts.markup import tag
from streamdet.charts.strips import HEIGHT, TICKS, WIDTH, axis, bands, extremes, level, outline, strip
from streamdet.evaluation.runs import BASELINE, Run
from streamdet.evaluation.scores import Judgement
from streamdet.evaluation.timeline import Timeline
from streamdet.evaluation.traces import INVALID, Trace

_MOST_CHANNELS = 9
_MOST_GAPS = 30  # More would hide the signal.


def chart(run: Run) -> Element:
    total = run.spans[-1].stop
    blamed = [name for o in run.judgements.values() for i in o.trace.incidents for name in i.alarm.channels]
    shown = sorted(
        sorted(
            range(len(run.channels)), key=lambda c: -blamed.count(run.channels[c].removesuffix(LESS_EXPECTED))
        )[:_MOST_CHANNELS]
    )
    strips = [_signal(run, channel, total) for channel in shown]
    strips += [_statistic(run, name, judgement, total) for name, judgement in run.judgements.items()]
    strips += [
        _health(run, name, each.trace, total)
        for name, each in run.judgements.items()
        if name != BASELINE and len(each.trace.ends)
    ]
    left_out = []
    if len(run.channels) > len(shown):
        left_out.append(f"{len(run.channels) - len(shown):,} more channels")
    if len(run.gaps) > _MOST_GAPS:
        left_out.append(f"{len(run.gaps):,} gaps")
    caption = [tag("figcaption", f"{' and '.join(left_out)} are not drawn.")] if left_out else []
    return tag("figure", *strips, _axis(total, run.timeline), *caption)


def _strip(
    run: Run,
    name: str,
    detail: str,
    shapes: Iterable[Element],
    total: int,
    kind: str,
    levels: Mapping[float, str] = {},
) -> Element:
    backdrop = [
        bands([(s.start, s.stop) for s in run.spans if s.truth == truth], total, truth)
        for truth in ("fault", "unknown")
    ]
    drawn_gaps = run.gaps if len(run.gaps) <= _MOST_GAPS else []
    gaps = "".join(f"M{gap * WIDTH // total} 0V{HEIGHT}" for gap in drawn_gaps)
    return strip(name, detail, [*backdrop, tag("path", d=gaps, class_="gap"), *shapes], kind, levels)


def _signal(run: Run, channel: int, total: int) -> Element:
    low, high = run.extremes.low[:, channel], run.extremes.high[:, channel]
    if np.isnan(low).all():
        return _strip(run, run.channels[channel], "no values", [], total, "channel")
    least, most = float(np.nanmin(low)), float(np.nanmax(high))
    middle, span = least / 2 + most / 2, (most - least) * 1.1 or 1.0
    xs = (np.arange(len(low)) + 0.5) * run.extremes.width * WIDTH / total
    shape = outline(xs, (low - middle) / span + 0.5, (high - middle) / span + 0.5, "signal")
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

    xs, low, high = extremes(trace.ends * WIDTH / total, heights)
    invalid = [(end - trace.window, end) for end in trace.ends[trace.decisions == INVALID].tolist()]
    shapes = [
        bands(invalid, total, "invalid"),
        level(scaled(np.zeros(1))[0], "threshold"),
        outline(xs, scaled(low), scaled(high), "statistic"),
    ]
    for kind, wanted in (("alarm", False), ("false-alarm", True)):
        incidents = [i for i, false in zip(trace.incidents, judgement.false, strict=True) if false == wanted]
        shapes.append(bands([(i.alarm.end, i.cleared or total) for i in incidents], total, kind, height=20))
    peak = np.fmax.reduce(trace.statistics)
    detail = f"threshold {threshold:.3g}" + (f", peak {peak:.3g}" if np.isfinite(peak) else "")
    return _strip(run, name, detail, shapes, total, "detector")


def _health(run: Run, name: str, trace: Trace, total: int) -> Element:
    shapes, levels = health_shapes(*extremes(trace.ends * WIDTH / total, trace.healths))
    bars = [
        (alarm.end, incident.cleared or total, alarm.severity)
        for incident in trace.incidents
        for alarm in (incident.alarm, *incident.worsenings)
    ]
    return _strip(run, "Health figure", name, [*shapes, *alarm_bars(bars, total)], total, "detector", levels)


def _axis(total: int, timeline: Timeline) -> Element:
    """Samples are drawn evenly and pauses as lines, so each tick gives the time of the sample above it."""
    places = np.linspace(0, total - 1, TICKS).round().astype(int).tolist()
    return axis(map(timeline.describe, places))
