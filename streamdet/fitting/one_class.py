"""The default model: each class is a union of balls, and a window is judged by the one nearest to it."""

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.engine.spec import Cusum, Regime, Spec
from streamdet.fitting import reporting, sequential
from streamdet.fitting.balls import step_noise
from streamdet.fitting.building import contents_of, spec_of
from streamdet.fitting.classes import Recordings, baseline_of
from streamdet.fitting.cleaning import Cleaned, clean
from streamdet.fitting.describing import Columns
from streamdet.fitting.framing import columns_of
from streamdet.fitting.options import Options
from streamdet.fitting.reporting import Fitted
from streamdet.fitting.rounding import rounding_effects, rounding_steps
from streamdet.fitting.sensors import sensor_checks
from streamdet.fitting.spectra import normal_spectra
from streamdet.fitting.tolerances import find_tolerances
from streamdet.fitting.views import fit_views, is_wide
from streamdet.model import Contents


def common_unit(cleaned: list[Cleaned]) -> Floats:
    """One measure of nearness for all balls. By its own tolerance, a wide ball would claim every fault."""
    noises = [step_noise(each.windows) for each in cleaned if each.data.normal == cleaned[0].data.normal]
    return np.asarray(np.sqrt(np.mean(np.square(noises), axis=0)))


def fit_regimes(
    cleaned: Cleaned, owner: int, columns: Columns, unit: Floats, steps: tuple[float, ...], options: Options
) -> list[Fitted]:
    data, fitted = cleaned.data, list[Fitted]()
    ranges = np.ptp(data.extremes, axis=0)[columns.channel] * columns.gain
    whole = None
    if len(cleaned.regimes) > 1 and columns.explained.any() and is_wide(columns, data.normal, options):
        every = cleaned.windows.at(np.concatenate([each.starts for each in cleaned.regimes]))
        whole = fit_views(
            find_tolerances(every, columns, unit, ranges, options), columns, data.normal, options
        )[0]
    for group in cleaned.regimes:
        options.progress(f"Calibrating {data.title}", 0.3 + 0.6 * len(fitted) / len(cleaned.regimes))
        windows = cleaned.windows.at(group.starts)
        found = find_tolerances(windows, columns, unit, ranges, options)
        regime, reports, held_out = fit_views(found, columns, data.normal, options)
        has_spectra = data.normal and not options.of_cycles
        regime = replace(
            regime,
            owner=owner,
            rounding=rounding_effects(data, windows, columns, steps, found.limits, options),
            longest_stay=group.longest_stay,
            spectra=normal_spectra(data.recorded, found.balls) if has_spectra else None,
        )
        if whole:  # A regime of a few brief stops would have a tolerance so wide that it held a lasting loss.
            centres = np.where(columns.explained, whole.centres[0], regime.centres)
            scales = np.where(columns.explained, np.median(whole.scales, axis=0), regime.scales)
            regime = replace(regime, centres=centres, scales=scales)
        fitted.append(Fitted(data, regime, reports, found.balls, held_out, ranges))
    return fitted


def weighted(regime: Regime, inside: float) -> Regime:
    """With statistics that are `inside` at its limits."""
    return replace(regime, views=tuple(replace(view, weight=view.weight * inside) for view in regime.views))


def _cusum(fitted: list[Fitted], inside: float, options: Options) -> Cusum:
    each = [
        sequential.calibrated(own.held_out * inside, own.balls.windows, -np.inf, options) for own in fitted
    ]
    return Cusum(max(c.allowance for c in each), min(c.gain for c in each), max(c.limit for c in each))


def build_balls(cleaned: list[Cleaned], columns: Columns, unit: Floats, options: Options) -> Contents[Spec]:
    classes = [each.data for each in cleaned]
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
        columns,
        options,
        regimes=tuple(weighted(each.regime, inside) for each in fitted),
        threshold=inside,
        inside=inside,
        cusum=_cusum(normal, inside, options) if options.cusum else None,
        **sensor_checks(classes, steps, options),
    )
    report = reporting.of_classes(spec, cleaned, fitted, options) | reporting.of_balls(normal, spec)
    return contents_of(spec, "np", classes, report, options, normal)


def build_one_class(classes: list[Recordings], options: Options) -> Contents[Spec]:
    cleaned, columns = clean(classes, lambda kept: columns_of(baseline_of(kept), options, True), options)
    return build_balls(cleaned, columns, common_unit(cleaned), options)
