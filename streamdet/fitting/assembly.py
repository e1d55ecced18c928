"""The pipeline of a fit: clean, describe, find regimes and balls, calibrate, report."""

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.arrays import Floats
from streamdet.errors import FitError, InputError
from streamdet.fitting import constants, reporting, sensors, sequential
from streamdet.fitting.calibration import Calibrated, calibrate
from streamdet.fitting.classes import Recordings, joined
from streamdet.fitting.cleaning import LeftOut, clean
from streamdet.fitting.describing import Columns, calibration_windows, samples_of
from streamdet.fitting.drift import find_variety
from streamdet.fitting.framing import choose_frames
from streamdet.fitting.options import Options
from streamdet.fitting.passing import marked_if_passing
from streamdet.fitting.published import one_ball
from streamdet.fitting.regimes import find_regimes
from streamdet.fitting.rounding import rounding_steps
from streamdet.fitting.sensitivity import sensitivity
from streamdet.fitting.two_class import Contrast, fit_contrast
from streamdet.kernels import definitions
from streamdet.methods import METHODS
from streamdet.model import Contents
from streamdet.spec import Class, Cusum, Regime, Spec, first_columns, fixed_regime


class _Fitted(msgspec.Struct, frozen=True):
    """One regime of the class `data`. The published test has nothing `calibrated`."""

    data: Recordings
    regime: Regime
    view_reports: list[dict[str, Any]]
    calibrated: Calibrated | None = None


def _is_paired(classes: list[Recordings], options: Options) -> bool:
    """Whether one test weighs the baseline against one fault, rather than each class having its balls."""
    two = [each.normal for each in classes] == [True, False]
    if not classes[0].normal:
        raise InputError("there is no baseline: give a recording of healthy running")
    if method := METHODS.get(options.test):
        if method.train and not two:
            raise InputError(f"the test {options.test!r} needs exactly one baseline and one fault recording")
        if not method.plugin_kernels and options.kernel not in definitions.BUILT_IN:
            raise InputError(f"the test {options.test!r} needs the kernel gaussian or laplacian")
    if options.calibrated and not len(joined([each for each in classes if each.normal]).varying()):
        raise FitError(
            "no channel varies in the baseline: check that the sensor was on, and the columns chosen"
        )
    return two and options.test != "np"


def _of_symbols(options: Options) -> bool:
    return options.test in METHODS and METHODS[options.test].symbols


def _cleaned(classes: list[Recordings], options: Options) -> tuple[list[Recordings], list[list[LeftOut]]]:
    """The published tests take their recordings as they are, and a rare symbol is no incident."""
    if not options.calibrated or _of_symbols(options):
        return classes, [[] for _ in classes]
    options.progress("Looking for incidents", 0.1)
    cleaned, left_out = zip(*(clean(each, options) for each in classes), strict=True)
    return list(cleaned), list(left_out)


def _fit_class(
    data: Recordings, owner: int, columns: Columns, steps: tuple[float, ...], alpha: float, options: Options
) -> list[_Fitted]:
    if not options.calibrated:
        regime, reports = one_ball(data, columns, alpha, options)
        return [_Fitted(data, replace(regime, owner=owner), reports)]
    windows = calibration_windows(data, columns.frames, options)
    variety = find_variety(data, windows, columns)
    # How a sensor happens to lie is no way of running, and nor is the pace at which a speed changes.
    tilts = columns.levels & (variety.turned[columns.channel] > 0)
    weights = np.where(tilts | (columns.energies & (variety.room > 0)), 0.0, 1.0)
    regimes = find_regimes(windows, columns, weights)
    found: list[Calibrated] = []
    for members in regimes:
        options.progress(f"Calibrating {data.title}", 0.3 + 0.6 * len(found) / len(regimes))
        each = calibrate(data, windows[members], columns, variety, steps, alpha, options)
        found.append(marked_if_passing(each, found[0], np.delete(windows.starts, members)) if found else each)
    return [_Fitted(data, replace(each.regime, owner=owner), each.view_reports, each) for each in found]


def _common_metric(fitted: list[_Fitted]) -> Floats | None:
    """One measure of nearness for all balls. By its own spread, a wide ball would claim every fault."""
    lasting = [each for each in fitted if each.data.normal and not each.regime.longest_stay]
    found = [each.calibrated for each in lasting if each.calibrated]
    if not found:
        return None
    variances = np.average(
        [each.spread**2 for each in found], axis=0, weights=[each.windows.worth for each in found]
    )
    metric: Floats = 1 / np.sqrt(variances)
    return metric


def _finished(fitted: _Fitted, metric: Floats | None, gain: float) -> Regime:
    regime = fitted.regime
    views = tuple(replace(view, weight=view.weight * gain) for view in regime.views)
    return replace(regime, views=views, metric=regime.metric if metric is None else metric)


def _contrast(
    classes: list[Recordings], fitted: list[_Fitted], columns: Columns, alpha: float, options: Options
) -> tuple[Contrast, list[_Fitted]]:
    """The two-class test, between the fault and the baseline's regime that is most like it."""
    normal, fault = classes
    windows = calibration_windows(fault, columns.frames, options)
    regimes = [each.calibrated for each in fitted if each.calibrated and each.data.normal]
    if not regimes:
        baseline = calibration_windows(normal, columns.frames, options)
        return fit_contrast((normal, fault), (baseline, windows), columns, alpha, options), fitted
    typical, metric = np.median(windows.means, axis=0), _common_metric(fitted)
    nearest = int(
        np.argmin(
            [np.linalg.norm((each.regime.centres - typical) * metric, axis=1).min() for each in regimes]
        )
    )
    baseline = regimes[nearest].windows
    if len(regimes) > 1:
        normal = normal.only(baseline.starts, options.window)
    fitted = [
        replace(each, regime=replace(each.regime, contrasted=index == nearest))
        for index, each in enumerate(fitted)
    ]
    return fit_contrast((normal, fault), (baseline, windows), columns, alpha, options), fitted


def _cusum(
    contrast: Contrast | None, regimes: list[Calibrated], inside: float, options: Options
) -> Cusum | None:
    if not options.cusum or not options.false_alarm_every:
        return None
    timing = options.window, options.hop, options.false_alarm_every
    if options.calibrated and contrast:
        normal, fault = contrast.held_out
        return sequential.calibrated(normal, contrast.starts, float(fault.mean()), *timing)
    if options.calibrated:
        each = [
            sequential.calibrated(own.held_out * inside, own.windows.starts, -np.inf, *timing)
            for own in regimes
        ]
        return Cusum(max(c.allowance for c in each), min(c.gain for c in each), max(c.limit for c in each))
    view = contrast.view_reports[0] if contrast and len(contrast.placed) == 1 else {}
    if view.get("loss") == "exp" and options.hop >= options.window:
        return sequential.proved(view["risk"], view["rows"], options.false_alarm_every / options.hop)
    raise InputError(
        'a CUSUM needs threshold="calibrated", except with the wasserstein test, '
        "its exp loss and windows that do not overlap"
    )


def _moments(data: Recordings, window: int) -> Floats:
    length = min(window, int(data.lengths.max()))
    most = max(40, 4 * constants.PROBED_VALUES // (length * data.samples.shape[1]))
    windows = np.ma.masked_invalid(samples_of(data, data.starts(length, max(1, length // 4), most), length))
    each = np.ma.stack([windows.mean(axis=1), windows.std(axis=1)], axis=1)
    moments: Floats = np.ma.stack([each.mean(axis=0), each.std(axis=0)]).filled(0.0)
    return moments


def _added_to_report(
    spec: Spec,
    classes: list[Recordings],
    left_out: list[list[LeftOut]],
    fitted: list[_Fitted],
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
        "classes": [reporting.of_class(each) for each in classes],
        "views": [
            entry
            for each, regime in zip(fitted, spec.regimes[first:], strict=True)
            for entry in reporting.of_views(each.view_reports, regime)
        ],
        "regimes": [reporting.of_regime(*each, list(normal.values()), options) for each in normal.values()],
        "left_out": [
            reporting.of_left_out(each, data, spec.channels, options.rate)
            for data, found in zip(classes, left_out, strict=True)
            for each in found
        ],
        "sensitivity": sensitivity(spec, normal),
    }


def assemble(classes: list[Recordings], names: tuple[str, ...] | None, options: Options) -> Contents[Spec]:
    options.progress("Preparing", 0.0)
    paired = _is_paired(classes, options)
    classes, left_out = _cleaned(classes, options)
    baseline = joined([each for each in classes if each.normal])
    guarded = paired and options.calibrated and len(options.features) > 1 and options.threshold is None
    # Without balls to watch for other changes, a channel that wakes only in the fault needs its features.
    columns = Columns(choose_frames(joined(classes) if paired and not guarded else baseline, options))
    checked = options.calibrated and not _of_symbols(options)
    steps = rounding_steps(baseline) if checked else ()

    alpha = options.alpha * (constants.GUARD_SHARE if paired else 1)
    fitted = [
        regime
        for owner, data in enumerate(classes)
        if not paired or (guarded and (data.normal or data.name))
        for regime in _fit_class(data, owner, columns, steps, alpha, options)
    ]
    contrast = None
    if paired:
        contrast, fitted = _contrast(classes, fitted, columns, options.alpha - guarded * alpha, options)
    method = METHODS[contrast.test if contrast else "np"]

    # One view keeps its natural scale, and so do the published rules; several are scaled to a threshold of 1.
    natural = not paired and (len(columns.views) == 1 or not options.calibrated)
    inside = 1 / fitted[0].regime.views[0].weight if natural else 1.0
    threshold = contrast.threshold if contrast else inside
    metric = _common_metric(fitted)
    gains = [inside / (constants.GUARD_MARGIN if each.regime.contrasted else 1) for each in fitted]
    normal = [each.calibrated for each in fitted if each.calibrated and each.data.normal]
    varying = tuple(baseline.varying().tolist())
    spec = Spec(
        channels=names or tuple(map(str, range(baseline.samples.shape[1]))),
        window=options.window,
        hop=options.hop,
        frames=columns.frames,
        classes=tuple(Class(each.name, each.normal) for each in classes),
        regimes=tuple(_finished(each, metric, gain) for each, gain in zip(fitted, gains, strict=True)),
        contrast=fixed_regime(columns.frames, 0, contrast.placed, len(steps)) if contrast else None,
        steps=steps,
        threshold=threshold if options.threshold is None else options.threshold,
        inclusive=method.inclusive,
        inside=inside,
        randomised=method.symbols
        and options.window == 1
        and not options.calibrated
        and options.threshold is None,
        seed=options.seed,
        varying=varying,
        extremes=tuple(baseline.extremes().ravel().tolist()) if checked else (),
        # One symbol after another says nothing about a sensor: repeats are what a finite alphabet gives.
        frozen_after=sensors.frozen_after(baseline, varying, steps, options.window)
        if varying and (options.calibrated or not method.symbols)
        else None,
        sensors=sensors.sensor_limits(baseline, steps, options.window) if checked else None,
        cusum=_cusum(contrast, normal, inside, options),
    )
    report: dict[str, Any] = {
        "test": method.name,
        "threshold": spec.threshold,
        "calibrated": options.calibrated,
        **_added_to_report(spec, classes, left_out, fitted, options),
        "notes": [note for each in classes for note in reporting.notes(each, options)],
    }
    if contrast and spec.contrast:
        report |= reporting.of_contrast(contrast, spec.threshold, options)
        report["views"] = reporting.of_views(contrast.view_reports, spec.contrast) + report["views"]
    else:
        report |= reporting.of_balls(fitted[0].view_reports, normal)
    if options.false_alarm_every:
        report["false_alarm_every"] = options.false_alarm_every
    options.progress("Done", 1.0)
    return Contents(
        spec=spec,
        test=method.name,
        named=names is not None,
        settings=options.settings,
        moments=_moments(classes[0], options.window),
        report=report,
    )


def _within_all_frames(fitted: _Fitted, used: list[int], spec: Spec) -> _Fitted:
    """What was fitted on the frames `used`, with its columns placed among those of all frames."""
    firsts = first_columns(spec.frames)
    columns = np.concatenate([np.arange(firsts[index], firsts[index + 1]) for index in used])

    def placed(regime: Regime) -> Regime:
        arrays: dict[str, Any] = {}
        for name in ("centres", "scales", "metric", "rounding"):
            own = getattr(regime, name)
            arrays[name] = np.zeros((*own.shape[:-1], firsts[-1]))
            arrays[name][..., columns] = own
        return replace(
            regime, views=tuple(replace(view, frames=used[view.frames]) for view in regime.views), **arrays
        )

    calibrated = fitted.calibrated and replace(
        fitted.calibrated, without_probes=placed(fitted.calibrated.without_probes)
    )
    return replace(fitted, regime=placed(fitted.regime), calibrated=calibrated)


def extend(contents: Contents[Spec], classes: list[Recordings], options: Options) -> Contents[Spec]:
    """`contents` with balls for each of `classes`, on the rows that its baseline's balls use."""
    spec = contents.spec
    first, firsts = spec.scored[0], first_columns(spec.frames)
    searched = [index for index in range(len(spec.frames)) if first.metric[firsts[index]]]
    used = searched or sorted({view.frames for view in first.views})
    columns = Columns([spec.frames[index] for index in used])
    classes, left_out = _cleaned(classes, options)
    fitted = [
        _within_all_frames(regime, used, spec)
        for owner, data in enumerate(classes, len(spec.classes))
        for regime in _fit_class(data, owner, columns, spec.steps, options.alpha, options)
    ]
    metric = next((regime.metric for regime in spec.regimes if regime.metric.any()), None)
    spec = replace(
        spec,
        classes=(*spec.classes, *(Class(each.name, each.normal) for each in classes)),
        regimes=(*spec.regimes, *(_finished(each, metric, spec.inside) for each in fitted)),
    )
    for data in (each for each in classes if each.normal):
        if spec.frozen_after:
            own = sensors.frozen_after(data, spec.varying, spec.steps, options.window)
            spec = replace(spec, frozen_after=max(spec.frozen_after, own))
        if spec.extremes:
            both = np.vstack([np.reshape(spec.extremes, (2, -1)), data.extremes()])
            spec = replace(spec, extremes=(*both.min(axis=0).tolist(), *both.max(axis=0).tolist()))
        if spec.sensors:
            spec = replace(
                spec, sensors=sensors.sensor_limits(data, spec.steps, options.window, spec.sensors)
            )
    added = _added_to_report(spec, classes, left_out, fitted, options)
    report = contents.report | {
        key: [*contents.report.get(key, ()), *entries] for key, entries in added.items()
    }
    return replace(contents, spec=spec, report=report, fingerprint=None)
