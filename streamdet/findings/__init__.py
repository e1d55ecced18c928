"""What changed in a window, in the sensor's own units. This is worked out only when an alarm is raised."""

from typing import Any

from streamdet.alarms import Finding
from streamdet.findings import sentences
from streamdet.findings.comparison import Comparison
from streamdet.findings.normal import Normal, kept_spectra
from streamdet.findings.spectrum import Spectra, amplitudes, frequencies
from streamdet.findings.vibration import vibration
from streamdet.samples import as_numbers, as_rows

__all__ = ["Comparison", "Finding", "Normal", "Spectra", "findings", "spectra"]

MOST_FINDINGS = 8
_ANALYSED = 3  # channels whose spectrum is looked at


def findings(comparison: Comparison, rate: float | None) -> tuple[Finding, ...]:
    """Most important first: by how far each view is past its limit, with a channel's tones beside it."""
    found: dict[tuple[str, str, str], Finding] = {}
    names, by_spectrum = comparison.normal.spec.channels, _vibration(comparison, rate)
    for moved in comparison.moved:
        sized = [sentences.sized(comparison, moved.normal, each, names[each]) for each in moved.channels]
        for channel in () if moved.normal.feature.levels else moved.channels:
            sized += by_spectrum.pop(channel, ())
        for each in filter(None, sized):
            found.setdefault((each.channel, each.kind, each.text * (each.kind in ("tone", "impacts"))), each)
    explained = {each.channel for each in found.values()}
    for moved in comparison.moved:
        # A view that pools channels cannot say which of them changed, so it speaks only if nothing else does.
        if not (explained and moved.normal.pools):
            for name in [names[channel] for channel in moved.channels if names[channel] not in explained]:
                found.setdefault((name, moved.normal.feature.name, ""), sentences.general(moved, name))
    return tuple(found.values())[:MOST_FINDINGS]


def _vibration(comparison: Comparison, rate: float | None) -> dict[int, list[Finding]]:
    """The impacts and tones of the first few channels that have moved in more than their level."""
    views = [moved for moved in comparison.moved if not moved.normal.feature.levels]
    # A view that pools channels names the sound ones too, where a peak of noise could pass for a tone.
    views = [moved for moved in views if not moved.normal.pools] or views
    named = [channel for moved in views for channel in moved.channels]
    channels = tuple(dict.fromkeys(named))[:_ANALYSED]
    if not (channels and (lines := comparison.normal.lines(comparison.regime, comparison.ball, channels))):
        return {}
    names = [comparison.normal.spec.channels[channel] for channel in channels]
    found = vibration(names, comparison.window.T.take(channels, 0), lines, rate)
    return dict(zip(channels, found, strict=True))


def spectra(model: Any, samples: Any) -> Spectra | None:
    """The spectrum of `samples` beside the normal one for the way in which the machine was running.

    None where there is less than a window, or where the model keeps no spectra, as for a short window.
    """
    samples = as_rows(as_numbers(samples, model.channels if model.named else None), len(model.channels))
    if len(samples) < model.window:
        return None
    detector, first = model.detector(), (len(samples) - model.window) // 2
    detector.push(samples[first : first + model.window])
    regime, ball = detector.nearest
    if not (kept := kept_spectra(model.contents.spec, regime)):
        return None
    normal = kept.amplitudes[kept.of_ball[ball]]
    return Spectra(frequencies(model.window) * (model.rate or 1), amplitudes(samples, model.window), normal)
