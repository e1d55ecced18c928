"""Lessons for a model that compares rows of samples or is not calibrated, and for one from release 0.1.0.

Summaries mean nothing to these, so each lesson is fitted on its own samples, as a further class.
"""

from msgspec.structs import replace

from streamdet.engine.spec import Class, Spec
from streamdet.errors import FitError
from streamdet.fitting import constants, reporting
from streamdet.fitting.cleaning import clean
from streamdet.fitting.describing import Columns
from streamdet.fitting.one_class import common_unit, fit_regimes, weighted
from streamdet.fitting.options import Options
from streamdet.fitting.published import one_ball
from streamdet.fitting.sensors import widened_checks
from streamdet.fitting.teaching.conditions import under_inputs
from streamdet.fitting.teaching.examples import Examples
from streamdet.model import Contents


def extended(contents: Contents[Spec], lesson: Examples, options: Options) -> Contents[Spec]:
    contents, lesson = under_inputs(contents, lesson, options)
    assert lesson.data
    data, spec, owner = lesson.data, contents.spec, len(contents.spec.classes)
    if owner >= constants.MOST_CLASSES:
        raise FitError(f"this kind of model takes each lesson as a class, and may have {owner}: fit it again")
    columns = Columns(spec.frames, spec.window, spec.response)
    spec = replace(spec, classes=(*spec.classes, Class(data.name, data.normal)))
    if options.calibrated:
        cleaned = clean([data], lambda _: columns, options)[0]
        data = cleaned[0].data
        units = (1 / each.metric for each in spec.regimes if each.metric.all())
        unit = next(units, common_unit(cleaned))
        fitted = fit_regimes(cleaned[0], owner, columns, unit, spec.steps, options)
        spec = replace(
            spec, regimes=(*spec.regimes, *(weighted(each.regime, spec.inside) for each in fitted))
        )
        added = reporting.of_classes(spec, cleaned, fitted, options)
    else:
        regime, reports = one_ball(data, owner, columns, options)
        spec = replace(spec, regimes=(*spec.regimes, weighted(regime, spec.inside)))
        added = {"views": reporting.of_views(reports, spec.regimes[-1], spec)}
    added["classes"] = [reporting.of_class(data)]
    longer = {key: [*contents.report.get(key, ()), *entries] for key, entries in added.items()}
    spec = widened_checks(spec, data.recorded, lesson.sensors_are_sound) if data.normal else spec
    return replace(contents, spec=spec, report=contents.report | longer)
