"""A calibrated test between a baseline and one fault, beside balls that watch for any other change."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.engine.spec import Spec
from streamdet.fitting import reporting, sequential
from streamdet.fitting.building import contents_of, spec_of
from streamdet.fitting.classes import Recordings, joined
from streamdet.fitting.cleaning import Cleaned, clean
from streamdet.fitting.contrast import fit_contrast
from streamdet.fitting.describing import calibration_windows
from streamdet.fitting.framing import columns_of
from streamdet.fitting.one_class import common_unit, fit_regimes
from streamdet.fitting.options import Options
from streamdet.fitting.reporting import Fitted
from streamdet.fitting.rounding import rounding_steps
from streamdet.fitting.sensors import frozen_after, sensor_checks
from streamdet.methods import METHODS
from streamdet.model import Contents


def _most_like(fault: Cleaned, fitted: list[Fitted]) -> int:
    """The place of the normal regime that is nearest to a typical window of the fault."""
    typical = np.median(fault.windows.means, axis=0)
    apart = [(each.regime.centres - typical) * each.regime.metric for each in fitted if each.data.normal]
    return int(np.argmin([np.linalg.norm(each, axis=1).min() for each in apart]))


def build_two_classes(classes: list[Recordings], options: Options) -> Contents[Spec]:
    """A single feature, or a given threshold, stands for the two-class test alone."""
    watched = len(options.features) > 1 and options.threshold is None
    if options.test in METHODS and METHODS[options.test].symbols:
        # A rare symbol is no incident or sensor fault.
        columns, steps = columns_of(joined(classes), options), tuple[float, ...]()
        cleaned = [Cleaned(each, calibration_windows(each, columns, options), []) for each in classes]
        fields: dict[str, Any] = {"frozen_after": frozen_after(classes[0], steps, options.window)}
    else:
        # Without balls, a channel that wakes only in the fault needs its features.
        cleaned, columns = clean(
            classes, lambda kept: columns_of(kept[0] if watched else joined(kept), options), options
        )
        classes = [each.data for each in cleaned]
        fields = sensor_checks(classes, steps := rounding_steps(classes[0].recorded), options)
    normal, windows, fitted = classes[0], cleaned[0].windows, list[Fitted]()
    if watched:
        unit = common_unit(cleaned)
        # An unnamed fault needs no balls, as it has no label to give.
        for owner, own in enumerate(cleaned if classes[1].name else cleaned[:1]):
            fitted += fit_regimes(own, owner, columns, unit, steps, options)
        place = _most_like(cleaned[1], fitted)
        fitted[place] = replace(fitted[place], regime=replace(fitted[place].regime, contrasted=True))
        if len(cleaned[0].regimes) > 1:
            windows = fitted[place].balls.windows
            normal = normal.only(windows.starts, options.window)
    contrast = fit_contrast([normal, classes[1]], [windows, cleaned[1].windows], columns, options)
    fields |= contrast.fields(columns, len(steps))
    if options.cusum:
        held_out, fault = contrast.held_out
        fields["cusum"] = sequential.calibrated(held_out, windows, float(fault.mean()), options)
    spec = spec_of(classes, columns, options, regimes=tuple(each.regime for each in fitted), **fields)
    report = reporting.of_classes(spec, cleaned, fitted, options)
    report |= reporting.of_contrast(contrast, spec, report["views"], options)
    return contents_of(spec, contrast.test, classes, report, options)
