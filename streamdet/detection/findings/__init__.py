"""What changed in a window, in the sensor's own units. This is worked out only when an alarm is raised."""

import math
from collections.abc import Sequence
from typing import Any

from streamdet.detection.alarms import Finding
from streamdet.detection.findings import sentences
from streamdet.detection.findings.comparison import Comparison
from streamdet.detection.findings.cycles import cycle_findings
from streamdet.detection.findings.inputs import Conditions
from streamdet.detection.findings.normal import Normal, at_speed, kept_spectra
from streamdet.detection.findings.orders import turning
from streamdet.detection.findings.spectrum import Spectra, amplitudes, frequencies
from streamdet.detection.findings.velocity import velocity_findings
from streamdet.detection.findings.vibration import Speeds, vibration
from streamdet.signals.samples import as_numbers, as_rows

__all__ = ["Comparison", "Finding", "Normal", "Spectra", "findings", "spectra", "tells_more"]

MOST_FINDINGS = 8
_ANALYSED = 3  # channels whose spectrum is looked at


def findings(
    comparison: Comparison, conditions: Conditions | None, rate: float | None, faint: int
) -> tuple[Finding, ...]:
    """In the order of the views, with a channel's tones before its first.

    A `faint` channel leads, and velocities come last.
    """
    if comparison.normal.spec.cycles:
        return cycle_findings(comparison.normal.spec, comparison.window, comparison.means, rate)[
            :MOST_FINDINGS
        ]
    found: dict[tuple[str, str, str], Finding] = {}
    names, by_spectrum = comparison.normal.spec.channels, _vibration(comparison, rate)
    blamed = dict.fromkeys(
        channel for moved in comparison.moved if not moved.normal.pools for channel in moved.channels
    )
    lone = {channel: sentences.lone_reading(comparison, channel, names[channel]) for channel in blamed}
    if faint >= 0:
        found[names[faint], "level", ""] = sentences.faint(comparison, faint)
    for moved in comparison.moved if faint < 0 or comparison.moved[0].size > 1 else ():
        sized: list[Finding | None] = []
        for channel in moved.channels:
            if not (moved.normal.feature.levels or lone.get(channel)):
                sized += by_spectrum.pop(channel, ())
            sized.append(lone.get(channel) or sentences.sized(comparison, conditions, moved.normal, channel))
        for each in filter(None, sized):
            found.setdefault((each.channel, each.kind, each.text * (each.kind in ("tone", "impacts"))), each)
    explained = {each.channel for each in found.values()}
    for moved in comparison.moved if faint < 0 else ():
        # A view that pools channels cannot say which of them changed, so it speaks only if nothing else does.
        if not (explained and moved.normal.pools):
            for name in [names[channel] for channel in moved.channels if names[channel] not in explained]:
                found.setdefault((name, moved.normal.feature.name, ""), sentences.general(moved, name))
    # A level that leaves what is expected also scatters about it, which is the lesser news.
    changes = sorted(found.values(), key=lambda each: each.kind not in ("schedule", "expected"))
    blamed_names = [each.channel for each in changes]
    sizes = velocity_findings(comparison.normal.spec, comparison.window, rate, blamed_names)[:_ANALYSED]
    return (*changes[: MOST_FINDINGS - len(sizes)], *sizes)


def tells_more(found: Sequence[Finding], earlier: Sequence[Finding]) -> bool:
    """Whether any finding is of another channel, kind or frequency than the `earlier` ones."""

    def same(a: Finding, b: Finding) -> bool:
        return (a.channel, a.kind) == (b.channel, b.kind) and math.isclose(
            a.frequency or 0, b.frequency or 0, rel_tol=0.1
        )

    return bool(earlier) and not all(any(same(each, other) for other in earlier) for each in found)


def _vibration(comparison: Comparison, rate: float | None) -> dict[int, list[Finding]]:
    """The impacts and tones of the first few channels that have moved in more than their level."""
    views = [moved for moved in comparison.moved if not moved.normal.feature.levels]
    # A view that pools channels names the sound ones too, where a peak of noise could pass for a tone.
    views = [moved for moved in views if not moved.normal.pools] or views
    shaft, window = comparison.normal.spec.shaft, comparison.window
    named = [c for moved in views for c in moved.channels if not (shaft and c == shaft.channel)]
    channels = tuple(dict.fromkeys(named))[:_ANALYSED]
    lines = (
        comparison.normal.lines(comparison.regime, comparison.ball, channels, window) if channels else None
    )
    if not lines:
        return {}
    names = [comparison.normal.spec.channels[channel] for channel in channels]
    found = vibration(names, window.T.take(channels, 0), lines, Speeds(rate, turning(shaft, window, rate)))
    return dict(zip(channels, found, strict=True))


def spectra(model: Any, samples: Any) -> Spectra | None:
    """The spectrum of `samples` beside the normal one for the way in which the machine was running.

    None where there is less than a window, or where the model keeps no spectra, as for a short window.
    With a calendar, the samples have their Unix times as a last column.
    """
    width = len(model.channels)
    samples = as_rows(
        as_numbers(samples, model.channels if model.named else None), width + bool(model.calendar)
    )
    if len(samples) < model.window:
        return None
    detector, first = model.detector(), (len(samples) - model.window) // 2
    detector.push(samples[first : first + model.window])
    regime, ball = detector.nearest
    if not (kept := kept_spectra(model.contents.spec, regime)):
        return None
    normal = at_speed(model.contents.spec, kept, ball, samples)
    normal = kept.amplitudes[kept.of_ball[ball]] if normal is None else normal
    return Spectra(
        frequencies(model.window) * (model.rate or 1), amplitudes(samples[:, :width], model.window), normal
    )
