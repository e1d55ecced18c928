"""Adding classes to a fitted model, whose own classes stay as they are."""

from msgspec.structs import replace

from streamdet.fitting import constants, reporting
from streamdet.fitting.building import memories
from streamdet.fitting.classes import Recordings
from streamdet.fitting.cleaning import clean
from streamdet.fitting.describing import Columns
from streamdet.fitting.one_class import common_unit, fit_regimes, weighted
from streamdet.fitting.options import Options
from streamdet.fitting.published import one_ball
from streamdet.fitting.sensors import widened_checks
from streamdet.memory import bounded
from streamdet.model import Contents
from streamdet.spec import Class, Spec


def extend(contents: Contents[Spec], classes: list[Recordings], options: Options) -> Contents[Spec]:
    """`contents` with balls for each of `classes`, on the frames that it has."""
    spec, first = contents.spec, len(contents.spec.classes)
    columns = Columns(spec.frames, options.window)
    spec = replace(spec, classes=(*spec.classes, *(Class(each.name, each.normal) for each in classes)))
    cleaned = []
    if options.calibrated:
        cleaned = clean(classes, lambda _: columns, options)[0]
        classes = [each.data for each in cleaned]
        unit = next((1 / each.metric for each in spec.regimes if each.metric.all()), common_unit(cleaned))
        fitted = [
            each
            for owner, own in enumerate(cleaned, first)
            for each in fit_regimes(own, owner, columns, unit, spec.steps, options)
        ]
        spec = replace(spec, regimes=spec.regimes + weighted([each.regime for each in fitted], spec.inside))
        added = reporting.of_classes(spec, cleaned, fitted, options)
    else:
        added = {"views": []}
        for owner, each in enumerate(classes, first):
            regime, reports = one_ball(each, owner, columns, options)
            spec = replace(spec, regimes=spec.regimes + weighted([regime], spec.inside))
            added["views"] += reporting.of_views(reports, spec.regimes[-1], spec)
    for each in classes:
        spec = widened_checks(spec, each) if each.normal else spec
    added["classes"] = [reporting.of_class(each) for each in classes]
    report = contents.report | {
        key: [*contents.report.get(key, ()), *entries] for key, entries in added.items()
    }
    memory = bounded(contents.memory + memories(cleaned, first), constants.MOST_WINDOWS)
    return replace(contents, spec=spec, report=report, memory=memory, fingerprint=None)
