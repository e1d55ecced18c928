"""What changed in a window, in the sensor's own units. This is worked out only when an alarm is raised."""

from typing import Any

import msgspec

from streamdet.alarms import Finding
from streamdet.findings.comparison import Comparison
from streamdet.findings.sentences import of_view
from streamdet.findings.spectrum import Spectra, amplitudes, impacts, tones
from streamdet.samples import as_numbers, as_rows

__all__ = ["Comparison", "Finding", "Spectra", "findings", "spectra"]

MOST_FINDINGS = 8
_ANALYSED = 3  # channels whose spectrum is looked at


def findings(comparison: Comparison, rate: float | None) -> tuple[Finding, ...]:
    """Most important first: by how far each view is past its limit, with a channel's tones beside it."""
    found: dict[tuple[str, str, str], Finding] = {}
    unexplained, analysed = [], set[int]()
    normal = comparison.spectra(rate)
    for moved in comparison.moved:
        sized, general = of_view(moved, comparison.spec, comparison.window)
        pooled = any(len(channels) > 1 for channels in moved.behind)
        unexplained += [(each, pooled) for each in general]
        for channel in moved.channels() if normal and not moved.feature.levels else ():
            if normal and channel not in analysed and len(analysed) < _ANALYSED:
                analysed.add(channel)
                name, line = comparison.spec.channels[channel], comparison.window[:, channel]
                sized = [
                    *sized,
                    *impacts(name, line, normal, channel, rate),
                    *tones(name, normal, channel, rate),
                ]
        for each in sized:
            found.setdefault((each.channel, each.kind, each.text * (each.kind in ("tone", "impacts"))), each)
    explained = {each.channel for each in found.values()}
    for each, pooled in unexplained:
        # A view that pools channels cannot say which of them changed, so it speaks only if nothing else does.
        if each.channel not in explained and not (pooled and explained):
            found.setdefault((each.channel, each.kind, ""), each)
    return tuple(found.values())[:MOST_FINDINGS]


def spectra(model: Any, samples: Any) -> Spectra | None:
    """The spectrum of `samples` beside the normal one for the way in which the machine was running.

    None where there is less than a window, or where the model keeps no spectra, as for a short window.
    """
    samples = as_rows(as_numbers(samples, model.channels if model.named else None), len(model.channels))
    if len(samples) < model.window:
        return None
    detector, first = model.detector(), (len(samples) - model.window) // 2
    detector.push(samples[first : first + model.window])
    normal: Spectra | None = detector.comparison().spectra(model.rate)
    return normal and msgspec.structs.replace(normal, observed=amplitudes(samples, model.window))
