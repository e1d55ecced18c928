"""One file as a stack of strips on a common axis: each detector's statistic and health, and the channels."""

from collections.abc import Iterable, Mapping
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.report.charts.evidence import LESS_EXPECTED
from streamdet.report.charts.health import OFF_THE_SCALE, alarm_bars, health_shapes
from streamdet.report.charts.markup import tag
from streamdet.report.charts.scale import Scale
from streamdet.report.charts.strips import HEIGHT, TICKS, WIDTH, axis, bands, extremes, level, outline, strip
from streamdet.report.evaluation.baseline import BASELINE
from streamdet.report.evaluation.runs import Run
from streamdet.report.evaluation.traces import INVALID, Incident, Trace
from streamdet.signals.units import format_number

_LEAST_CHANNELS = 9  # Beyond these, only those that an alarm names are drawn.
_MOST_GAPS = 30  # More would hide the signal.
_HEIGHTS = (0.05, 0.83)  # of the lowest and the highest statistic, below the bars of the alarms
_BARS = {"false": "false-alarm", "sensor": "sensor-alarm", "inputs": "sensor-alarm"}


def chart(run: Run, blamed: Mapping[Incident, list[str]]) -> Element:
    """Every channel that is `blamed` is drawn, and marked while that alarm is open."""
    total, gaps = run.timeline.total, run.timeline.gaps
    alarms = {
        name: [each for each, names in blamed.items() if name.removesuffix(LESS_EXPECTED) in names]
        for name in run.signals
    }
    named_first = sorted(run.signals, key=lambda name: not alarms[name])
    shown = [name for name in run.signals if alarms[name] or name in named_first[:_LEAST_CHANNELS]]
    figure = tag("figure", class_="recording")
    for name, trace in run.traces.items():
        figure.append(_statistic(name, trace, total))
        if name != BASELINE and len(trace.windows):
            figure.append(_health(name, trace, total))
    # Samples are drawn evenly and pauses as lines, so each tick gives the time of the sample above it.
    times = axis(run.timeline.describe(round(place)) for place in np.linspace(0, total - 1, TICKS))
    figure.extend([times, *(_signal(run, name, alarms[name]) for name in shown), times])
    backdrop = _backdrop(run)
    for picture in figure.findall(".//svg"):
        picture[:0] = backdrop
    left_out = []
    if hidden := len(run.signals) - len(shown):
        left_out.append(f"Channels that no alarm below names are left out: {hidden:,}.")
    if len(gaps) > _MOST_GAPS:
        left_out.append(f"The {len(gaps):,} gaps are not drawn.")
    if left_out:
        figure.append(tag("figcaption", " ".join(left_out)))
    return figure


def _backdrop(run: Run) -> list[Element]:
    """What is known of the samples, and the gaps."""
    total, gaps = run.timeline.total, run.timeline.gaps
    spans = {kind: [(s.start, s.stop) for s in run.spans if s.truth == kind] for kind in ("unknown", "lead")}
    if spans["unknown"] and not any(span.truth == "healthy" for span in run.spans):
        del spans["unknown"]  # It would shade the whole chart.
    spans["fault"] = [(fault.start, fault.stop) for fault in run.faults]
    lines = "".join(f"M{gap * WIDTH // total} 0V{HEIGHT}" for gap in gaps if len(gaps) <= _MOST_GAPS)
    return [*(bands(each, total, kind) for kind, each in spans.items()), tag("path", d=lines, class_="gap")]


def _while_open(incidents: Iterable[Incident], total: int, kind: str, height: int) -> Element:
    return bands(((each.first.end, each.cleared or total) for each in incidents), total, kind, height)


def _signal(run: Run, name: str, alarms: list[Incident]) -> Element:
    (binned, place), total = run.signals[name], run.timeline.total
    low, high = binned.low[:, place], binned.high[:, place]
    if np.isnan(low).all():
        return strip(name, "no values", [], "channel")
    scale = Scale.of(low, high)
    xs = (np.arange(len(low)) + 0.5) * binned.width * WIDTH / total
    signal = outline(xs, scale.heights(low), scale.heights(high), "signal")
    detail = f"{format_number(scale.least, 4)} to {format_number(scale.most, 4)}{scale.remark}"
    return strip(name, detail, [signal, _while_open(alarms, total, "named", height=16)], "channel")


def _peak(values: Floats) -> str:
    peak = np.fmax.reduce(values)
    return f", peak {peak:.3g}" if np.isfinite(peak) else ""


def _statistic(name: str, trace: Trace, total: int) -> Element:
    if not len(windows := trace.windows):
        return strip(name, "no complete window", [], "detector")
    # A fault can score thousands of times the threshold: keep the detail near it, and compress the rest.
    margins = np.where(np.isfinite(windows["statistic"]), windows["statistic"] - trace.threshold, np.nan)
    below = -margins[margins < 0]
    usual = np.median(below) if len(below) else abs(trace.threshold) or 1.0
    heights = np.arcsinh(np.clip(margins / usual, -OFF_THE_SCALE, OFF_THE_SCALE))
    ends = np.fmin.reduce(heights, initial=-1.0), np.fmax.reduce(heights, initial=1.0)
    shapes = [
        bands(windows[windows["decision"] == INVALID][["start", "stop"]].tolist(), total, "invalid"),
        level(float(np.interp(0, ends, _HEIGHTS)), "threshold"),
        outline(*extremes(windows["end"] * WIDTH / total, np.interp(heights, ends, _HEIGHTS)), "statistic"),
    ]
    bars: dict[str, list[Incident]] = {}
    for incident in trace.incidents:
        bars.setdefault(_BARS.get(incident.verdict, "alarm"), []).append(incident)
    shapes += [_while_open(incidents, total, kind, height=20) for kind, incidents in bars.items()]
    return strip(name, f"threshold {trace.threshold:.3g}{_peak(windows['statistic'])}", shapes, "detector")


def _health(name: str, trace: Trace, total: int) -> Element:
    healths = trace.windows["health"]
    shapes, levels = health_shapes(*extremes(trace.windows["end"] * WIDTH / total, healths))
    spans = ((a.end, each.cleared or total, a.severity) for each in trace.incidents for a in each.raisings)
    return strip(
        "Health figure", name + _peak(healths), shapes + alarm_bars(spans, total), "detector", levels
    )
