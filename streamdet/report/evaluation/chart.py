"""One file as a stack of strips on a common axis: each detector's statistic and health, and the channels."""

from collections.abc import Iterable, Mapping, Sequence
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.report.charts.evidence import LESS_EXPECTED
from streamdet.report.charts.health import OFF_THE_SCALE, alarm_bars, health_shapes
from streamdet.report.charts.markup import tag
from streamdet.report.charts.scale import Scale
from streamdet.report.charts.strips import HEIGHT, TICKS, WIDTH, axis, bands, extremes, level, outline, strip
from streamdet.report.evaluation.judging import Judgement
from streamdet.report.evaluation.runs import BASELINE, Run
from streamdet.report.evaluation.timeline import Timeline
from streamdet.report.evaluation.traces import INVALID, Incident, Trace
from streamdet.signals.units import format_number

_LEAST_CHANNELS = 9  # Beyond these, only those that an alarm names are drawn.
_MOST_GAPS = 30  # More would hide the signal.
_BARS = {"false": "false-alarm", "sensor": "sensor-alarm", "inputs": "sensor-alarm"}


def chart(run: Run, blamed: Sequence[tuple[Incident, list[str]]]) -> Element:
    """Every channel that is `blamed` is drawn, and marked while that alarm is open."""
    total = run.timeline.total
    alarms = {
        name: [each for each, names in blamed if name.removesuffix(LESS_EXPECTED) in names]
        for name in run.signals
    }
    named = [name for name in run.signals if alarms[name]]
    shown = {*named, *sorted(run.signals, key=lambda name: not alarms[name])[:_LEAST_CHANNELS]}
    signals = [_signal(run, name, alarms[name], total) for name in run.signals if name in shown]
    strips = []
    for name, judgement in run.judgements.items():
        strips.append(_statistic(run, name, judgement, total))
        if name != BASELINE and len(judgement.trace.ends):
            strips.append(_health(run, name, judgement.trace, total))
    left_out = []
    if len(run.signals) > len(shown):
        left_out.append(
            f"Channels that no alarm below names are left out: {len(run.signals) - len(shown):,}."
        )
    if len(run.gaps) > _MOST_GAPS:
        left_out.append(f"The {len(run.gaps):,} gaps are not drawn.")
    caption = [tag("figcaption", " ".join(left_out))] if left_out else []
    times = _axis(total, run.timeline)
    return tag("figure", *strips, times, *signals, times, *caption, class_="recording")


def _open_spans(incidents: Iterable[Incident], total: int) -> list[tuple[int, int]]:
    return [(each.alarm.end, each.cleared or total) for each in incidents]


def _strip(
    run: Run,
    name: str,
    detail: str,
    shapes: Iterable[Element],
    total: int,
    kind: str,
    levels: Mapping[float, str] = {},
) -> Element:
    spans = {
        truth: [(s.start, s.stop) for s in run.spans if s.truth == truth] for truth in ("unknown", "lead")
    }
    if spans["unknown"] and not any(span.truth == "healthy" for span in run.spans):
        del spans["unknown"]  # It would shade the whole chart.
    spans["fault"] = [(fault.start, fault.stop) for fault in run.faults]
    backdrop = [bands(each, total, truth) for truth, each in spans.items()]
    drawn_gaps = run.gaps if len(run.gaps) <= _MOST_GAPS else []
    gaps = "".join(f"M{gap * WIDTH // total} 0V{HEIGHT}" for gap in drawn_gaps)
    return strip(name, detail, [*backdrop, tag("path", d=gaps, class_="gap"), *shapes], kind, levels)


def _signal(run: Run, name: str, alarms: list[Incident], total: int) -> Element:
    binned, place = run.signals[name]
    low, high = binned.low[:, place], binned.high[:, place]
    if np.isnan(low).all():
        return _strip(run, name, "no values", [], total, "channel")
    scale = Scale.of(low, high)
    xs = (np.arange(len(low)) + 0.5) * binned.width * WIDTH / total
    shapes = [
        outline(xs, scale.heights(low), scale.heights(high), "signal"),
        bands(_open_spans(alarms, total), total, "named", height=16),
    ]
    detail = f"{format_number(scale.least, 4)} to {format_number(scale.most, 4)}{scale.remark}"
    return _strip(run, name, detail, shapes, total, "channel")


def _peak(values: Floats) -> str:
    peak = np.fmax.reduce(values)
    return f", peak {peak:.3g}" if np.isfinite(peak) else ""


def _statistic(run: Run, name: str, judgement: Judgement, total: int) -> Element:
    trace = judgement.trace
    if not len(trace.ends):
        return _strip(run, name, "no complete window", [], total, "detector")
    threshold = float(trace.thresholds[0])
    # A fault can score thousands of times the threshold: keep the detail near it, and compress the rest.
    margins = np.where(np.isfinite(trace.statistics), trace.statistics - threshold, np.nan)
    below = -margins[margins < 0]
    usual = np.median(below) if len(below) else abs(threshold) or 1.0
    heights = np.arcsinh(np.clip(margins / usual, -OFF_THE_SCALE, OFF_THE_SCALE))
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
    bars = [_BARS.get(verdict, "alarm") for verdict in judgement.verdicts]
    for kind in dict.fromkeys(bars):
        incidents = [each for each, bar in zip(trace.incidents, bars, strict=True) if bar == kind]
        shapes.append(bands(_open_spans(incidents, total), total, kind, height=20))
    detail = f"threshold {threshold:.3g}{_peak(trace.statistics)}"
    return _strip(run, name, detail, shapes, total, "detector")


def _health(run: Run, name: str, trace: Trace, total: int) -> Element:
    shapes, levels = health_shapes(*extremes(trace.ends * WIDTH / total, trace.healths))
    bars = [
        (alarm.end, incident.cleared or total, alarm.severity)
        for incident in trace.incidents
        for alarm in (incident.alarm, *incident.worsenings)
    ]
    detail = name + _peak(trace.healths)
    return _strip(
        run, "Health figure", detail, [*shapes, *alarm_bars(bars, total)], total, "detector", levels
    )


def _axis(total: int, timeline: Timeline) -> Element:
    """Samples are drawn evenly and pauses as lines, so each tick gives the time of the sample above it."""
    places = np.linspace(0, total - 1, TICKS).round().astype(int).tolist()
    return axis(map(timeline.describe, places))
