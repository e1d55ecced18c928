"""The stages that each class goes through, in a new model and in one that is extended."""

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.arrays import Floats
from streamdet.fitting import reporting
from streamdet.fitting.calibration import Calibrated, calibrate
from streamdet.fitting.classes import Recordings
from streamdet.fitting.cleaning import Cleaned, clean
from streamdet.fitting.describing import Columns, calibration_windows
from streamdet.fitting.drift import find_variety
from streamdet.fitting.options import Options
from streamdet.fitting.passing import marked_if_passing
from streamdet.fitting.published import one_ball
from streamdet.fitting.regimes import find_regimes
from streamdet.fitting.sensitivity import sensitivity
from streamdet.methods import METHODS
from streamdet.spec import Regime, Spec


class Fitted(msgspec.Struct, frozen=True):
    """One regime of the class `data`. The published test has nothing `calibrated`."""

    data: Recordings
    regime: Regime
    view_reports: list[dict[str, Any]]
    calibrated: Calibrated | None = None


def of_symbols(options: Options) -> bool:
    return options.test in METHODS and METHODS[options.test].symbols


def clean_all(classes: list[Recordings], options: Options) -> list[Cleaned]:
    """The published tests take their recordings as they are, and a rare symbol is no incident."""
    if not options.calibrated or of_symbols(options):
        return list(map(Cleaned, classes))
    options.progress("Looking for incidents", 0.1)
    return [clean(each, options) for each in classes]


def fit_class(
    own: Cleaned, owner: int, columns: Columns, steps: tuple[float, ...], alpha: float, options: Options
) -> list[Fitted]:
    data = own.data
    if not options.calibrated:
        regime, reports = one_ball(data, columns, alpha, options)
        return [Fitted(data, replace(regime, owner=owner), reports)]
    windows = (
        own.windows if own.windows and own.columns is columns else calibration_windows(data, columns, options)
    )
    variety = find_variety(data, windows, columns)
    # How a sensor happens to lie is no way of running, and nor is the pace at which a speed changes.
    tilts = columns.levels & (variety.turned[columns.channel] > 0)
    weights = np.where(tilts | (columns.energies & (variety.room > 0)), 0.0, 1.0)
    regimes = find_regimes(windows, columns, weights)
    found: list[Calibrated] = []
    for members in regimes:
        options.progress(f"Calibrating {data.title}", 0.3 + 0.6 * len(found) / len(regimes))
        each = calibrate(
            data,
            windows[members] if len(members) < len(windows.starts) else windows,
            columns,
            variety,
            steps,
            alpha,
            options,
        )
        found.append(marked_if_passing(each, found[0], np.delete(windows.starts, members)) if found else each)
    return [Fitted(data, replace(each.regime, owner=owner), each.view_reports, each) for each in found]


def finished(fitted: Fitted, metric: Floats | None, gain: float) -> Regime:
    regime = fitted.regime
    views = tuple(replace(view, weight=view.weight * gain) for view in regime.views)
    return replace(regime, views=views, metric=regime.metric if metric is None else metric)


def added_to_report(
    spec: Spec,
    classes: list[Cleaned],
    fitted: list[Fitted],
    options: Options,
) -> dict[str, list[Any]]:
    """The report's entries for `classes`, whose regimes are the last of `spec`."""
    first = len(spec.regimes) - len(fitted)
    normal = {
        index: (each.data, each.calibrated)
        for index, each in enumerate(fitted, first)
        if each.calibrated and each.data.normal
    }
    options.progress("Measuring what it catches", 0.9)
    return {
        "classes": [reporting.of_class(each.data) for each in classes],
        "views": [
            entry
            for each, regime in zip(fitted, spec.regimes[first:], strict=True)
            for entry in reporting.of_views(each.view_reports, regime)
        ],
        "regimes": [reporting.of_regime(*each, list(normal.values()), options) for each in normal.values()],
        "left_out": [
            reporting.of_left_out(each, own.data, spec.channels, options.rate)
            for own in classes
            for each in own.left_out
        ],
        "sensitivity": sensitivity(spec, normal),
    }
