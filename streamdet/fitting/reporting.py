"""What fitting found, as `model.report`."""

import math
from statistics import NormalDist
from typing import Any

import numpy as np

from streamdet.fitting import constants, thresholds
from streamdet.fitting.calibration import Calibrated
from streamdet.fitting.classes import Recordings
from streamdet.fitting.cleaning import LeftOut
from streamdet.fitting.options import Options
from streamdet.fitting.two_class import Contrast
from streamdet.methods import METHODS
from streamdet.spec import Regime
from streamdet.units import format_samples

_ERRORS = (0.1, 0.01, 0.001)
_HEADLINE = (
    "radius",
    "bandwidth",
    "compression_error",
    "separation",
    "risk",
    "miss_exponent",
    "loss",
    "symbols",
)


def _headline(view: dict[str, Any]) -> dict[str, Any]:
    return {key: view[key] for key in _HEADLINE if key in view}


def _windows_for(decay: float, rows: int, window: int) -> dict[str, int]:
    """The window at which an error of exp(−decay·rows) falls to each of `_ERRORS`."""
    return {str(error): math.ceil(-math.log(error) / decay * window / rows) for error in _ERRORS}


def _guarantees(contrast: Contrast, options: Options) -> dict[str, Any]:
    """The proved bounds, which hold for one view of independent rows and the published threshold."""
    view = contrast.view_reports[0]
    bounds, decay = METHODS[contrast.test].guarantees(view)
    return (
        bounds | {"window_for_error": _windows_for(decay, view["rows"], options.window)} if decay else bounds
    )


def of_contrast(contrast: Contrast, threshold: float, options: Options) -> dict[str, Any]:
    clearest = max(contrast.view_reports, key=lambda view: view["separation"])
    report = _headline(clearest) | contrast.choice
    if len(contrast.placed) == 1 and (threshold == 0 or options.calibrated):
        report |= _guarantees(contrast, options)
    if options.calibrated:
        normal, fault = contrast.held_out
        report["held_out_false_alarms"] = float(np.mean(normal > threshold))
        report["held_out_misses"] = float(np.mean(fault <= threshold))
        report["held_out_error"] = (report["held_out_false_alarms"] + report["held_out_misses"]) / 2
        # The distance between the classes, in deviations, grows with the square root of the window.
        apart = (fault.mean() - normal.mean()) / (normal.std() + fault.std() + 1e-300)
        if apart > 0:
            needed = {
                str(error): options.window * (NormalDist().inv_cdf(error) / apart) ** 2 for error in _ERRORS
            }
            report["estimated_window_for_error"] = {key: max(8, math.ceil(n)) for key, n in needed.items()}
    return report


def of_balls(view_reports: list[dict[str, Any]], regimes: list[Calibrated]) -> dict[str, Any]:
    report = _headline(max(view_reports, key=lambda view: view["radius"]))
    if regimes:
        rate = float(np.mean(np.concatenate([each.held_out for each in regimes]) > 1))
        report["held_out_false_alarms"] = report["held_out_error"] = rate
    return report


def of_views(view_reports: list[dict[str, Any]], regime: Regime) -> list[dict[str, Any]]:
    pairs = zip(view_reports, regime.views, strict=True)
    return [
        each | {"test": view.method, "class": regime.owner, "weight": view.weight} for each, view in pairs
    ]


def _place(data: Recordings, start: int, stop: int, rate: float | None) -> dict[str, Any]:
    """A stretch as its recording's number and its samples within that, and in seconds if there is a rate."""
    recording = int(np.searchsorted(data.edges, start, side="right")) - 1
    start, stop = (int(each - data.edges[recording]) for each in (start, stop))
    seconds = {"start_time": start / rate, "end_time": stop / rate} if rate else {}
    return {"recording": recording, "start": start, "end": stop, **seconds}


def of_regime(
    data: Recordings, regime: Calibrated, every: list[tuple[Recordings, Calibrated]], options: Options
) -> dict[str, Any]:
    starts = regime.windows.starts
    # A long recording is only sampled, so a stretch goes on for as long as no other regime's window comes.
    others = [other.windows.starts for own, other in every if own is data and other is not regime]
    runs = np.searchsorted(np.sort(np.concatenate([data.edges, *others])), starts, side="right")
    longest = starts[runs == np.bincount(runs).argmax()]
    return {
        "class": data.name,
        "share": len(starts) / sum(len(other.windows.starts) for own, other in every if own is data),
        "balls": len(regime.regime.centres),
        "longest_stay": regime.regime.longest_stay or None,
        "level": regime.signal.level.tolist(),
        "deviation": np.sqrt(regime.signal.variance).tolist(),
        "example": _place(data, longest[0], longest[-1] + options.window, options.rate),
    }


def of_left_out(
    found: LeftOut, data: Recordings, channels: tuple[str, ...], rate: float | None
) -> dict[str, Any]:
    return {
        "class": data.name,
        "normal": data.normal,
        **_place(data, found.start, found.stop, rate),
        "reason": found.reason,
        "channels": [channels[c] for c in found.channels],
        **({} if found.value is None else {"value": found.value}),
    }


def of_class(data: Recordings) -> dict[str, Any]:
    return {
        "name": data.name,
        "normal": data.normal,
        "samples": len(data.samples),
        "recordings": len(data.edges) - 1,
    }


def notes(data: Recordings, options: Options) -> list[str]:
    """What the user should know about one class's recordings."""
    every, found = options.false_alarm_every, []
    title = data.title[0].upper() + data.title[1:]
    if missing := int(np.isnan(data.samples).any(axis=1).sum()):
        found.append(f"{title} has {format_samples(missing, None)} with a missing value.")
    if not options.calibrated:
        return found
    if short := int((np.diff(data.edges) < options.window).sum()):
        found.append(f"{title} has {short:,} pieces shorter than a window, which are not used.")
    if data.normal:
        windows = max(
            constants.LEAST_WINDOWS,
            float(data.lengths[data.lengths >= options.window].sum() / options.window),
        )
        if (gain := thresholds.shortness(options.alpha / 6, windows)) > 0.05:
            longer = format_samples(4 * len(data.samples), options.rate)
            found.append(
                f"{title} is short, which widens the threshold: {longer} would narrow it by about {gain:.0%}."
            )
        needed = 3 * (every or options.window / options.alpha)
        if every and len(data.samples) < needed:
            found.append(
                f"{title} cannot vouch for one false alarm in {format_samples(every, options.rate)}: "
                f"that takes {format_samples(needed, options.rate)}. The threshold is extrapolated, "
                "and knows nothing of rarer events."
            )
    return found
