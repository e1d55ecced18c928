"""Adding classes to a fitted model, whose own classes stay as they are."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.fitting import sensors
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Columns
from streamdet.fitting.options import Options
from streamdet.fitting.stages import Fitted, added_to_report, clean_all, finished, fit_class
from streamdet.model import Contents
from streamdet.spec import Class, Regime, Spec, first_columns


def _within_all_frames(fitted: Fitted, used: list[int], spec: Spec) -> Fitted:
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
    cleaned = clean_all(classes, options)
    classes = [each.data for each in cleaned]
    fitted = [
        _within_all_frames(regime, used, spec)
        for owner, own in enumerate(cleaned, len(spec.classes))
        for regime in fit_class(own, owner, columns, spec.steps, options.alpha, options)
    ]
    metric = next((regime.metric for regime in spec.regimes if regime.metric.any()), None)
    spec = replace(
        spec,
        classes=(*spec.classes, *(Class(each.name, each.normal) for each in classes)),
        regimes=(*spec.regimes, *(finished(each, metric, spec.inside) for each in fitted)),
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
    added = added_to_report(spec, cleaned, fitted, options)
    report = contents.report | {
        key: [*contents.report.get(key, ()), *entries] for key, entries in added.items()
    }
    return replace(contents, spec=spec, report=report, fingerprint=None)
