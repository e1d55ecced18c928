"""What changed in a window, in the sensor's own units. This is worked out only when an alarm is raised."""

import math
from collections.abc import Callable, Sequence
from functools import partial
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

_Drafts = dict[tuple[int, str], Finding | Callable[[], Finding]]
"""Each finding, or what puts it in words, by channel and kind. Tones and impacts go by channel and text."""


def findings(
    comparison: Comparison, conditions: Conditions | None, rate: float | None, faint: int
) -> tuple[Finding, ...]:
    """In the order of the views. A channel's tones and impacts come before its other findings.

    `faint` is a channel that lingers just off its resting value, or −1. It comes first, and velocities last.
    """
    spec, window = comparison.normal.spec, comparison.window
    if spec.cycles:
        return cycle_findings(spec, window, comparison.moments[0], rate)[:MOST_FINDINGS]
    drafts: _Drafts = {}
    if faint >= 0:
        drafts[faint, "level"] = sentences.faint(comparison, faint)
    if faint < 0 or comparison.moved[0].size > 1:
        _add_sized(drafts, comparison, conditions, rate)
    if faint < 0:
        _add_general(drafts, comparison)
    keys = list(drafts)
    if conditions:  # A level that leaves what is expected also scatters about it, which is the lesser news.
        keys.sort(key=lambda key: key[1] not in ("schedule", "expected"))
    sizes = velocity_findings(spec, window, rate, [key[0] for key in keys]) if spec.accelerations else []
    del sizes[_ANALYSED:]
    kept = [drafts[key] for key in keys[: MOST_FINDINGS - len(sizes)]]
    return (*[each() if callable(each) else each for each in kept], *sizes)


def _add_sized(
    drafts: _Drafts, comparison: Comparison, conditions: Conditions | None, rate: float | None
) -> None:
    """The findings that have a size in the sensor's units."""
    by_spectrum, lone = _vibration(comparison, rate), dict[int, Finding | None]()
    for moved in comparison.moved:
        for channel in () if moved.view.pools else moved.channels:
            if channel not in lone:
                lone[channel] = sentences.lone_reading(comparison, channel)
    for moved in comparison.moved:
        for channel in moved.channels:
            if reading := lone.get(channel):
                drafts[channel, "reading"] = reading
                continue
            for each in () if moved.view.feature.levels else by_spectrum.pop(channel, ()):
                drafts[channel, each.text] = each
            if draft := sentences.sized(comparison, conditions, moved.view, channel):
                drafts.setdefault((channel, draft[0]), draft[1])


def _add_general(drafts: _Drafts, comparison: Comparison) -> None:
    """For the channels that have no finding yet, what kind of thing has changed."""
    explained = {channel for channel, _ in drafts}
    for moved in comparison.moved:
        # A view that pools channels cannot say which of them changed, so it speaks only if nothing else does.
        for channel in () if explained and moved.view.pools else moved.channels:
            if channel not in explained:
                words = partial(sentences.general, moved, comparison.normal.spec.channels[channel])
                drafts.setdefault((channel, moved.view.feature.name), words)


def tells_more(found: Sequence[Finding], earlier: Sequence[Finding]) -> bool:
    """Whether any finding is of another channel, kind or frequency than the `earlier` ones."""

    def same(a: Finding, b: Finding) -> bool:
        return (a.channel, a.kind) == (b.channel, b.kind) and math.isclose(
            a.frequency or 0, b.frequency or 0, rel_tol=0.1
        )

    return bool(earlier) and not all(any(same(each, other) for other in earlier) for each in found)


def _vibration(comparison: Comparison, rate: float | None) -> dict[int, list[Finding]]:
    """The impacts and tones of the first few channels that have moved in more than their level."""
    views = [moved for moved in comparison.moved if not moved.view.feature.levels]
    # A view that pools channels names the sound ones too, where a peak of noise could pass for a tone.
    views = [moved for moved in views if not moved.view.pools] or views
    spec, window = comparison.normal.spec, comparison.window
    tachometer = spec.shaft.channel if spec.shaft else None
    channels = list({c: None for moved in views for c in moved.channels if c != tachometer})[:_ANALYSED]
    if not (
        channels and (normal := comparison.normal.lines(comparison.regime, comparison.ball, channels, window))
    ):
        return {}
    speeds = Speeds(rate, turning(spec.shaft, window, rate))
    return {
        c: vibration(spec.channels[c], window[:, c], usual, speeds)
        for c, usual in zip(channels, normal, strict=True)
    }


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
