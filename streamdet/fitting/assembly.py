"""The pipeline of a fit: clean, describe, find regimes and balls, calibrate, report."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.arrays import Floats
from streamdet.errors import FitError, InputError
from streamdet.fitting import averages, constants, reporting, sensors, sequential
from streamdet.fitting.calibration import Calibrated
from streamdet.fitting.classes import Recordings, joined
from streamdet.fitting.cleaning import Cleaned
from streamdet.fitting.describing import Columns, calibration_windows, samples_of
from streamdet.fitting.framing import Framer
from streamdet.fitting.options import Options
from streamdet.fitting.rounding import rounding_steps
from streamdet.fitting.stages import Fitted, added_to_report, clean_all, finished, fit_class, of_symbols
from streamdet.fitting.two_class import Contrast, fit_contrast
from streamdet.kernels import definitions
from streamdet.methods import METHODS
from streamdet.model import Contents
from streamdet.spec import Class, Cusum, Spec, fixed_regime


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


def _columns(data: Recordings, seen: Cleaned, options: Options) -> Columns:
    """Those of the look for incidents, where the frames come out the same."""
    frames = (seen.framer if seen.framer and seen.data is data else Framer(data, options)).frames()
    same = seen.columns and list(map(id, seen.columns.frames)) == list(map(id, frames))
    return seen.columns if seen.columns and same else Columns(frames)


def _common_metric(fitted: list[Fitted]) -> Floats | None:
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


def _contrast(
    classes: list[Recordings], fitted: list[Fitted], columns: Columns, alpha: float, options: Options
) -> tuple[Contrast, list[Fitted]]:
    """The two-class test, between the fault and the baseline's regime that is most like it."""
    normal, fault = classes
    windows = calibration_windows(fault, columns, options)
    regimes = [each.calibrated for each in fitted if each.calibrated and each.data.normal]
    if not regimes:
        baseline = calibration_windows(normal, columns, options)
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
    windows = samples_of(data, data.starts(length, max(1, length // 4), most), length)
    each = np.stack([averages.mean(windows, 1), np.sqrt(averages.variance(windows, 1))], axis=1)
    moments: Floats = np.nan_to_num(np.stack([averages.mean(each, 0), np.sqrt(averages.variance(each, 0))]))
    return moments


def assemble(classes: list[Recordings], names: tuple[str, ...] | None, options: Options) -> Contents[Spec]:
    options.progress("Preparing", 0.0)
    paired = _is_paired(classes, options)
    cleaned = clean_all(classes, options)
    classes = [each.data for each in cleaned]
    baseline = joined([each for each in classes if each.normal])
    guarded = paired and options.calibrated and len(options.features) > 1 and options.threshold is None
    # Without balls to watch for other changes, a channel that wakes only in the fault needs its features.
    columns = _columns(joined(classes) if paired and not guarded else baseline, cleaned[0], options)
    checked = options.calibrated and not of_symbols(options)
    steps = rounding_steps(baseline) if checked else ()

    alpha = options.alpha * (constants.GUARD_SHARE if paired else 1)
    fitted = [
        regime
        for owner, own in enumerate(cleaned)
        if not paired or (guarded and (own.data.normal or own.data.name))
        for regime in fit_class(own, owner, columns, steps, alpha, options)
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
        regimes=tuple(finished(each, metric, gain) for each, gain in zip(fitted, gains, strict=True)),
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
        **added_to_report(spec, cleaned, fitted, options),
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
