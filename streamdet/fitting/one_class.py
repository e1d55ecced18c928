"""The default model: each class is a union of balls, and a window is judged by the one nearest to it."""

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.engine.spec import Cusum, Regime, Spec
from streamdet.fitting import constants, reporting, sequential
from streamdet.fitting.balls import Balls, largest_balls, step_noise
from streamdet.fitting.building import contents_of, spec_of
from streamdet.fitting.classes import Recordings, baseline_of
from streamdet.fitting.cleaning import Cleaned, clean
from streamdet.fitting.describing import Columns, Windows
from streamdet.fitting.framing import columns_of
from streamdet.fitting.options import Options
from streamdet.fitting.reporting import Fitted
from streamdet.fitting.rounding import rounding_effects, rounding_steps
from streamdet.fitting.sensors import sensor_checks
from streamdet.fitting.spectra import normal_spectra
from streamdet.fitting.tolerances import find_tolerances, least_change
from streamdet.fitting.views import fit_views, is_wide, scales_of
from streamdet.model import Contents


def common_unit(cleaned: list[Cleaned], options: Options) -> Floats:
    """One measure of nearness for all balls. By its own tolerance, a wide ball would claim every fault."""
    alike = [own for own in cleaned if own.data.normal == cleaned[0].data.normal]
    if options.of_cycles:  # Products may take turns, and a rounded channel's usual step may be 0.
        products = (own.windows.at(group.starts) for own in alike for group in own.regimes)
        each = [np.maximum(product.means.std(axis=0), constants.PRECISION) for product in products]
    else:
        each = [step_noise(own.windows) for own in alike]
    return np.asarray(np.sqrt(np.mean(np.square(each), axis=0)))


class Calibrated(msgspec.Struct, frozen=True):
    regime: Regime  # without what only samples can show: the effects of rounding, and spectra
    view_reports: list[dict[str, Any]]
    balls: Balls
    held_out: Floats  # each window's largest ratio of distance to limit
    limits: Floats


def calibrate(
    windows: Windows,
    owner: int,
    normal: bool,
    columns: Columns,
    unit: Floats,
    ranges: Floats,
    options: Options,
) -> Calibrated:
    """One regime. By column, `ranges` holds the scaled range of its channel."""
    change = least_change(windows, columns, ranges) * (options.radius is None)
    # Rows of samples are compared as distributions, so their mean matters only beside their deviation.
    matters = np.where(columns.summary, change, windows.spreads.mean(axis=0))
    balls = largest_balls(
        windows, unit, np.where(columns.inputs, constants.WIDE * ranges, matters), columns.explained
    )
    tolerances = find_tolerances(balls, columns, ranges, change, options)
    views = fit_views(windows, tolerances, columns, normal, options)
    regime = Regime(
        owner=owner,
        views=tuple(views.views),
        centres=tolerances.centres,
        scales=scales_of(views.views, views.units, columns),
        metric=1 / unit,
        rounding=np.empty((0, len(unit))),
    )
    return Calibrated(regime, views.reports, balls, views.held_out.max(axis=1), tolerances.limits)


def _with_levels_of(whole: Regime, regime: Regime, chosen: np.ndarray) -> Regime:
    """A regime of a few brief stops would have a tolerance of its own so wide that it held a lasting loss."""
    return replace(
        regime,
        centres=np.where(chosen, whole.centres[0], regime.centres),
        scales=np.where(chosen, np.median(whole.scales, axis=0), regime.scales),
    )


def fit_regimes(
    cleaned: Cleaned, owner: int, columns: Columns, unit: Floats, steps: tuple[float, ...], options: Options
) -> list[Fitted]:
    data, fitted = cleaned.data, list[Fitted]()
    ranges = np.ptp(data.extremes(), axis=0)[columns.channel] * columns.gain
    whole = None
    if len(cleaned.regimes) > 1 and columns.explained.any() and is_wide(columns, data.normal, options):
        every = cleaned.windows.at(np.concatenate([each.starts for each in cleaned.regimes]))
        whole = calibrate(every, owner, data.normal, columns, unit, ranges, options)
    for group in cleaned.regimes:
        options.progress(f"Calibrating {data.title}", 0.3 + 0.6 * len(fitted) / len(cleaned.regimes))
        windows = cleaned.windows.at(group.starts)
        made = calibrate(windows, owner, data.normal, columns, unit, ranges, options)
        regime = replace(
            made.regime,
            rounding=rounding_effects(data, windows, columns, steps, made.limits, options),
            longest_stay=group.longest_stay,
            spectra=normal_spectra(data.recorded, made.balls)
            if data.normal and not options.of_cycles
            else None,
        )
        regime = _with_levels_of(whole.regime, regime, columns.explained) if whole else regime
        fitted.append(Fitted(data, regime, made.view_reports, made.balls, made.held_out, ranges))
    return fitted


def weighted(regimes: list[Regime], inside: float) -> tuple[Regime, ...]:
    """The regimes, with statistics that are `inside` at their limits."""
    return tuple(
        replace(each, views=tuple(replace(view, weight=view.weight * inside) for view in each.views))
        for each in regimes
    )


def _cusum(fitted: list[Fitted], inside: float, options: Options) -> Cusum:
    each = [
        sequential.calibrated(own.held_out * inside, own.balls.windows, -np.inf, options) for own in fitted
    ]
    return Cusum(max(c.allowance for c in each), min(c.gain for c in each), max(c.limit for c in each))


def build_one_class(
    classes: list[Recordings], names: tuple[str, ...] | None, options: Options
) -> Contents[Spec]:
    cleaned, columns = clean(classes, lambda kept: columns_of(baseline_of(kept), options, True), options)
    classes = [each.data for each in cleaned]
    unit = common_unit(cleaned, options)
    # A profile's means are not rounded as its samples are.
    steps = () if options.of_cycles else rounding_steps(baseline_of(classes).recorded)
    fitted = [
        each
        for owner, own in enumerate(cleaned)
        for each in fit_regimes(own, owner, columns, unit, steps, options)
    ]
    normal = [each for each in fitted if each.data.normal]
    # One view keeps the scale of its MMD. Several are each divided by their limit.
    inside = 1 / fitted[0].regime.views[0].weight if len(columns.views) == 1 else 1.0
    spec = spec_of(
        classes,
        names,
        columns,
        options,
        regimes=weighted([each.regime for each in fitted], inside),
        threshold=inside,
        inside=inside,
        cusum=_cusum(normal, inside, options) if options.cusum else None,
        **sensor_checks(classes, steps, options),
    )
    report = reporting.of_classes(spec, cleaned, fitted, options) | reporting.of_balls(normal)
    return contents_of(spec, "np", classes, names, report, options, normal)
