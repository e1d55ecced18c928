"""Adding a lesson to a model's memory, and what it shows to the model."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import asdict, replace

from streamdet.engine.spec import Class, Cycles, Spec
from streamdet.errors import InputError
from streamdet.fitting import constants
from streamdet.fitting.cleaning import without_placeholders
from streamdet.fitting.cycles.cutting import cycles_in, profiled
from streamdet.fitting.describing import Columns, Windows
from streamdet.fitting.options import Options, Progress
from streamdet.fitting.sensors import widened_checks, widened_extremes
from streamdet.fitting.spectra import taught_spectra
from streamdet.fitting.teaching import extension, reporting
from streamdet.fitting.teaching.conditions import under_inputs
from streamdet.fitting.teaching.covering import Covering
from streamdet.fitting.teaching.examples import Examples, described, lesson_of
from streamdet.fitting.teaching.joining import joined
from streamdet.fitting.teaching.judging import Cover, Judge, lasting_regimes
from streamdet.model import Contents, Model
from streamdet.model.memory import Lesson, Memory, Taught, thinned

_DEVIATIONS = 3  # either side of its level, within which a window's samples mostly lay


def _check_name(contents: Contents[Spec], examples: Examples) -> None:
    spec = contents.spec
    kinds = {each.name: each.normal for each in spec.classes}
    kinds |= {label: spec.classes[each.owner].normal for each in spec.regimes for label in each.labels}
    kinds |= {each.name: each.normal for each in contents.lessons}
    if kinds.get(examples.name, examples.normal) != examples.normal:
        kind = "a fault" if examples.normal else "a normal mode"
        raise InputError(f"the model already has {kind} called {examples.name!r}: choose another name")


def _bounded(
    memory: Sequence[Memory], lessons: Sequence[Lesson]
) -> tuple[tuple[Memory, ...], tuple[Lesson, ...]]:
    """However many lessons there are, the baseline keeps half of the memory."""
    baseline = min(sum(len(each.starts) for each in memory), constants.MOST_WINDOWS // 2)
    lessons = thinned(lessons, constants.MOST_WINDOWS - baseline)
    return thinned(memory, constants.MOST_WINDOWS - sum(len(each.starts) for each in lessons)), lessons


def _with_checks_for(spec: Spec, columns: Columns, examples: Examples) -> Spec:
    """With sensor checks that the lesson passes. `examples` are as recorded, and not residuals."""
    if examples.past and spec.response:
        spec = widened_extremes(spec, np.concatenate(examples.past.samples)[:, : len(spec.channels)])
    elif examples.past:
        levels, deviations = reporting.levels_and_deviations(spec, columns, examples.past.means)
        reach = _DEVIATIONS * np.nan_to_num(deviations)
        spec = widened_extremes(spec, np.r_[levels - reach, levels + reach])
    return widened_checks(spec, examples.data, examples.sensors_are_sound) if examples.data else spec


def _covered(
    spec: Spec, columns: Columns, taught: Taught, examples: Examples, windows: Windows, options: Options
) -> Spec:
    """All normal lessons share one regime, with a class of its own, and all faults another."""
    normal, regimes, classes = examples.normal, list(spec.regimes), spec.classes
    taught_places = {classes[each.owner].normal: r for r, each in enumerate(regimes) if each.labels}
    place = taught_places.get(normal)
    earlier = None if place is None else regimes[place]
    others = [each for each in lasting_regimes(spec) if each != place]
    covering = Covering(spec, taught, earlier, Cover(spec, columns, others), options)
    # A two-class test and a CUSUM flag windows within the tolerance too, so all of those need balls.
    if normal and not (spec.contrast or spec.cusum):
        covering.cover(Judge(spec, columns, others)(taught.means, taught.spreads))
    else:
        covering.cover(np.full(len(taught.starts), np.inf))
    if (regime := covering.regime(earlier.owner if earlier else len(classes))) is None:
        return spec
    if normal:
        recorded = examples.data and examples.data.recorded
        regime = replace(regime, spectra=taught_spectra(regime, spec, recorded, windows))
    if place is None:
        return replace(spec, regimes=(*regimes, regime), classes=(*classes, Class(None, normal)))
    regimes[place] = regime
    return replace(spec, regimes=tuple(regimes))


def _taught(contents: Contents[Spec], given: Examples, options: Options) -> Contents[Spec]:
    if not contents.spec.cycles:  # Placeholders in cycles went before the profiles were made.
        given = replace(given, data=given.data and without_placeholders(given.data))
    contents, examples = under_inputs(contents, given, options)
    spec, lessons, changed = contents.spec, contents.lessons, dict[int, Windows]()
    columns = Columns(spec.frames, spec.window, spec.response)
    windows = described(examples, columns, options) if examples.data or examples.past else None
    if windows and (lesson := lesson_of(examples, windows, spec, columns)):
        lessons += (lesson,)
        taught = Taught([each for each in lessons if each.normal == lesson.normal], spec.window)
        if lesson.normal:
            spec, changed = joined(spec, columns, contents.memory, taught, options)
        spec = _covered(spec, columns, taught, examples, windows, options)
    spec = _with_checks_for(spec, columns, given) if given.normal else spec
    memory, lessons = _bounded(contents.memory, lessons)
    contents = replace(contents, spec=spec, memory=memory, lessons=lessons)
    return replace(contents, report=reporting.after_lesson(contents, columns, given, windows, changed))


def _as_profiles(examples: Examples, cycles: Cycles) -> Examples:
    if examples.data is None:
        return examples
    data = without_placeholders(examples.data)
    found = cycles_in(data, cycles.trigger)
    if examples.past and not len(found):
        return replace(examples, data=None)
    return replace(examples, data=profiled(data, found, 1, cycles.trigger))


def teach(model: Model, lessons: Sequence[Examples], progress: Progress | None = None) -> Model:
    contents, learn = model.contents, _taught if model.summary_kind else extension.extended
    spec, random = contents.spec, np.random.default_rng(contents.settings.seed)
    options = Options(**asdict(contents.settings), window=spec.window, hop=spec.hop, random=random)
    for number, each in enumerate(lessons):
        if progress:
            progress(f"Learning {each.name!r}", number / len(lessons))
        _check_name(contents, each)
        contents = learn(contents, _as_profiles(each, model.cycles) if model.cycles else each, options)
    return Model.sealed(replace(contents, fingerprint=None))
