"""What fitting found, as `model.report`."""

import math
from statistics import NormalDist
from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.engine.describer import window_starts
from streamdet.engine.spec import Regime, Spec
from streamdet.fitting import averages, constants
from streamdet.fitting.balls import Balls
from streamdet.fitting.classes import LeftOut, Recordings
from streamdet.fitting.cleaning import Cleaned
from streamdet.fitting.contrast import Contrast
from streamdet.fitting.describing import probed_samples
from streamdet.fitting.options import Options
from streamdet.fitting.quantiles import t_quantile
from streamdet.fitting.sensitivity import sensitivity
from streamdet.methods import METHODS
from streamdet.signals.units import format_samples

_ERRORS = (0.1, 0.01, 0.001)
_PER_VIEW = ("feature", "channels", "rows", "reference", "test", "class", "weight")


class Fitted(msgspec.Struct, frozen=True):
    """One calibrated regime of the class `data`."""

    data: Recordings
    regime: Regime
    view_reports: list[dict[str, Any]]
    balls: Balls
    held_out: Floats  # each window's largest ratio of distance to limit
    ranges: Floats  # by column, the scaled range of its channel


def headline(views: list[dict[str, Any]], by: str) -> dict[str, Any]:
    """The figures of the view in which one of them is largest."""
    largest = max(views, key=lambda view: view[by])
    return {key: value for key, value in largest.items() if key not in _PER_VIEW}


def _guarantees(contrast: Contrast, options: Options) -> dict[str, Any]:
    """The proved bounds, which hold for one view of independent rows and the published threshold."""
    view = contrast.view_reports[0]
    bounds, decay = METHODS[contrast.test].guarantees(view)
    if not decay:
        return bounds
    # The error falls as exp(−decay·rows).
    rows = {str(error): -math.log(error) / decay for error in _ERRORS}
    windows = {key: math.ceil(count * options.window / view["rows"]) for key, count in rows.items()}
    return bounds | {"window_for_error": windows}


def of_contrast(
    contrast: Contrast, spec: Spec, other_views: list[dict[str, Any]], options: Options
) -> dict[str, Any]:
    views, threshold = of_views(contrast.view_reports, spec.scored[-1], spec), spec.threshold
    report = headline(views, "separation") | contrast.choice | {"views": views + other_views}
    if len(views) == 1 and (threshold == 0 or options.calibrated):
        report |= _guarantees(contrast, options)
    if options.calibrated:
        normal, fault = contrast.held_out
        false_alarms, misses = float(np.mean(normal > threshold)), float(np.mean(fault <= threshold))
        report["held_out_false_alarms"], report["held_out_misses"] = false_alarms, misses
        report["held_out_error"] = (false_alarms + misses) / 2
        # The distance between the classes, in deviations, grows with the square root of the window.
        apart = (fault.mean() - normal.mean()) / (normal.std() + fault.std() + 1e-300)
        if apart > 0:
            needed = {
                str(error): options.window * (NormalDist().inv_cdf(error) / apart) ** 2 for error in _ERRORS
            }
            report["estimated_window_for_error"] = {key: max(8, math.ceil(n)) for key, n in needed.items()}
    return report


def of_balls(normal: list[Fitted], spec: Spec) -> dict[str, Any]:
    rate = float(np.mean(np.concatenate([each.held_out for each in normal]) > 1))
    views = of_views(normal[0].view_reports, normal[0].regime, spec)
    return headline(views, "radius") | {"held_out_false_alarms": rate, "held_out_error": rate}


def of_views(view_reports: list[dict[str, Any]], regime: Regime, spec: Spec) -> list[dict[str, Any]]:
    behind = [(frames.columns(), len(window_starts(frames, spec.window))) for frames in spec.frames]
    return [
        {
            "feature": spec.frames[view.frames].feature,
            "channels": sorted(set().union(*behind[view.frames][0][view.start : view.stop])),
            "rows": behind[view.frames][1],
            "reference": sum(len(each.points) for each in view.references),
            "bandwidth": view.bandwidth,
            "test": view.method,
            "class": regime.owner,
            "weight": view.weight,
        }
        | report
        for report, view in zip(view_reports, regime.views, strict=True)
    ]


def place_of(data: Recordings, start: int, stop: int, rate: float | None) -> dict[str, Any]:
    """A stretch as its recording's number and its samples within that, and in seconds if there is a rate."""
    recording = int(np.searchsorted(data.edges, start, side="right")) - 1
    start, stop = (int(each - data.edges[recording]) for each in (start, stop))
    seconds = {"start_time": start / rate, "end_time": stop / rate} if rate else {}
    return {"recording": recording, "start": start, "end": stop, **seconds}


def _of_regime(own: Fitted, cleaned: Cleaned, options: Options) -> dict[str, Any]:
    data, starts, every = own.data.recorded, own.balls.windows.starts, cleaned.windows.starts
    # A long recording is only sampled, so a stretch goes on for as long as no other regime's window comes.
    runs = np.searchsorted(np.union1d(data.edges, np.setdiff1d(every, starts)), starts, side="right")
    longest = starts[runs == np.bincount(runs).argmax()]
    length = min(max(options.window, 4), len(data.samples))  # Even one sample is taken with its neighbours.
    samples = probed_samples(data, np.minimum(starts, len(data.samples) - length), length)
    ends = [np.fmin.reduce(samples, axis=1), np.fmax.reduce(samples, axis=1)] if options.of_cycles else []
    return {
        "class": data.name,
        "share": len(starts) / sum(len(each.starts) for each in cleaned.regimes),
        "balls": len(own.regime.centres),
        "longest_stay": own.regime.longest_stay or None,
        "level": averages.quantiles(averages.mean(samples, 1), 0.5).tolist(),
        "deviation": np.sqrt(averages.quantiles(averages.variance(samples, 1), 0.5)).tolist(),
        "example": place_of(data, longest[0], longest[-1] + options.window, options.rate),
        **({"peaks": [averages.quantiles(each, 0.5).tolist() for each in ends]} if ends else {}),
    }


def _of_left_out(found: LeftOut, data: Recordings, spec: Spec, rate: float | None) -> dict[str, Any]:
    return {
        "class": data.name,
        "normal": data.normal,
        **place_of(data, found.start, found.stop, rate),
        "reason": found.reason,
        "channels": [spec.channels[c] for c in found.channels],
        **({} if found.value is None else {"value": found.value}),
    }


def of_classes(spec: Spec, cleaned: list[Cleaned], fitted: list[Fitted], options: Options) -> dict[str, Any]:
    """The entries for the last classes of `spec`, whose regimes are its last."""
    options.progress("Measuring what it catches", 0.9)
    placed = list(enumerate(fitted, len(spec.regimes) - len(fitted)))
    normal = [(place, each) for place, each in placed if each.data.normal]
    return {
        "views": [
            entry
            for place, each in placed
            for entry in of_views(each.view_reports, spec.regimes[place], spec)
        ],
        "regimes": [
            _of_regime(each, cleaned[each.regime.owner - len(spec.classes)], options) for _, each in normal
        ],
        "left_out": [
            _of_left_out(each, own.data, spec, options.rate) for own in cleaned for each in own.data.left_out
        ],
        "sensitivity": [sensitivity(spec, place, each.data, each.balls) for place, each in normal],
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
        usable = int(data.lengths[data.lengths >= options.window].sum())
        windows, tail = max(constants.LEAST_WINDOWS, usable / options.window), options.alpha / 20
        if (gain := 1 - t_quantile(tail, 4 * windows) / t_quantile(tail, windows)) > 0.05:
            longer = format_samples(4 * len(data.samples), options.rate)
            found.append(
                f"{title} is short, which widens the threshold: {longer} would narrow it by about {gain:.0%}."
            )
        if every and len(data.samples) < (needed := 3 * every):
            found.append(
                f"{title} cannot vouch for one false alarm in {format_samples(every, options.rate)}: "
                f"that takes {format_samples(needed, options.rate)}. The threshold is extrapolated, "
                "and knows nothing of rarer events."
            )
    return found
