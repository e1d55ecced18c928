"""What fitting found, as `model.report`."""

import math
from typing import Any

import numpy as np
from scipy.special import ndtri

from streamdet.fitting import thresholds
from streamdet.fitting.classes import Recordings
from streamdet.fitting.framing import independent_windows
from streamdet.fitting.one_class import Bounded
from streamdet.fitting.options import Job
from streamdet.fitting.two_class import Contrast
from streamdet.methods import direct
from streamdet.units import spoken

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


def _guarantees(contrast: Contrast, job: Job) -> dict[str, Any]:
    """The proved bounds, which hold for one view of independent rows and the published threshold."""
    view = contrast.report[0]
    rows, (radius, other) = view["rows"], view["radius"]
    if contrast.test == "direct" and radius == other:
        separation = view["separation"]
        return {
            "error_bound": direct.sharp_bound(rows, separation, radius),
            "published_error_bound": direct.published_bound(rows, separation, radius),
            "window_for_error": _windows_for((separation - 2 * radius) ** 2 / 4, rows, job.window),
        }
    if view.get("loss") == "exp" and 0 < view["risk"] < 2:
        decay = -math.log(view["risk"] / 2)
        return {
            "error_bound": math.exp(-decay * rows),
            "window_for_error": _windows_for(decay, rows, job.window),
        }
    return {}


def of_contrast(contrast: Contrast, threshold: float, job: Job) -> dict[str, Any]:
    clearest = max(contrast.report, key=lambda view: view["separation"])
    report = _headline(clearest) | contrast.choice
    if len(contrast.views) == 1 and (threshold == 0 or job.settings.calibrated):
        report |= _guarantees(contrast, job)
    if job.settings.calibrated:
        normal, fault = contrast.held_out
        report["held_out_false_alarms"] = float(np.mean(normal > threshold))
        report["held_out_misses"] = float(np.mean(fault <= threshold))
        report["held_out_error"] = (report["held_out_false_alarms"] + report["held_out_misses"]) / 2
        # The distance between the classes, in deviations, grows with the square root of the window.
        apart = (fault.mean() - normal.mean()) / (normal.std() + fault.std() + 1e-300)
        if apart > 0:
            needed = {str(error): job.window * (ndtri(error) / apart) ** 2 for error in _ERRORS}
            report["estimated_window_for_error"] = {key: max(8, math.ceil(n)) for key, n in needed.items()}
    return report


def of_balls(balls: list[Bounded], job: Job) -> dict[str, Any]:
    report = _headline(max(balls[0].report, key=lambda view: view["radius"]))
    if job.settings.calibrated:
        rate = float(np.mean(np.concatenate([ball.held_out for ball in balls]) > 1))
        report["held_out_false_alarms"] = report["held_out_error"] = rate
    return report


def of_class(data: Recordings) -> dict[str, Any]:
    return {
        "name": data.name,
        "normal": data.normal,
        "samples": len(data.samples),
        "recordings": len(data.edges) - 1,
    }


def notes(data: Recordings, starts: Any, every: int | None, job: Job) -> list[str]:
    """What the user should know about one class's recordings."""
    settings, found = job.settings, []
    title = data.title[0].upper() + data.title[1:]
    if missing := int(np.isnan(data.samples).any(axis=1).sum()):
        found.append(f"{title} has {spoken(missing, None)} with a missing value.")
    if not settings.calibrated:
        return found
    if short := int((np.diff(data.edges) < job.window).sum()):
        found.append(
            f"{title} has {short:,} pieces shorter than a window, which take no part in calibration."
        )
    if data.normal:
        windows = independent_windows(starts, job.window)
        if (gain := thresholds.shortness(settings.alpha / 6, windows)) > 0.05:
            longer = spoken(4 * len(data.samples), settings.rate)
            found.append(
                f"{title} is short, which widens the threshold: {longer} would narrow it by about {gain:.0%}."
            )
        needed = 3 * (every or job.window / settings.alpha)
        if every and len(data.samples) < needed:
            found.append(
                f"{title} cannot vouch for one false alarm in {spoken(every, settings.rate)}: that takes "
                f"{spoken(needed, settings.rate)}. The threshold is extrapolated, "
                "and knows nothing of rarer events."
            )
    return found
