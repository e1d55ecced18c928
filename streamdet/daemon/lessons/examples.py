"""From a lesson's stored windows to what fitting takes."""

import itertools
from collections.abc import Iterable

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.daemon.storage.lessons import Lesson, Material
from streamdet.detection.detector import SUMMARY_SAMPLES, Decision
from streamdet.errors import FitError
from streamdet.fitting.classes import read_classes
from streamdet.fitting.constants import LEAST_WINDOWS
from streamdet.fitting.teaching.examples import Examples, Past
from streamdet.model import Model


def decisions_on(stretches: Iterable[Floats], model: Model) -> list[Decision]:
    """The decisions of one detector on `stretches`, with a gap after each."""
    detector, decisions = model.detector(), []
    for stretch in stretches:
        decisions += detector.push(stretch)
        detector.gap()
    return decisions


def abnormal_stretches(stretches: list[Floats], model: Model) -> list[Floats]:
    """The parts of a clip that hold only the new behaviour, for a model that fits each lesson by itself.

    Those are the runs of H1 windows, less the first and the last of each: the change began somewhere in the
    one, and may have ended in the other.
    """
    if model.contents.spec.cusum:  # It finds changes that single windows do not show.
        return stretches
    samples, decisions = np.concatenate(stretches), decisions_on(stretches, model)
    edges = np.cumsum([len(each) for each in stretches])
    runs = (list(run) for name, run in itertools.groupby(decisions, lambda d: d.decision) if name == "H1")
    spans = ((run[0].end, run[-1].end - model.window) for run in runs)
    parts = (np.split(samples[a:b], edges[(a < edges) & (edges < b)] - a) for a, b in spans)
    return [part for each in parts for part in each if len(part) >= model.window]


def examples_of(lesson: Lesson, material: Material, base: Model) -> Examples:
    stretches = [each.samples() for each in material.stretches]
    if not base.summary_kind:
        stretches = abnormal_stretches(stretches, base)
        if (windows := sum(len(each) // base.window for each in stretches)) < LEAST_WINDOWS:
            raise FitError(
                f"only {windows} whole windows are surely new to {lesson.path}, and this kind of model needs "
                f"{LEAST_WINDOWS}: give several alarms, or fit it again with the default features"
            )
    data = past = None
    if stretches:
        (recordings,), _ = read_classes(
            {lesson.name: stretches}, None, None, len(base.channels), bool(base.calendar)
        )
        data = msgspec.structs.replace(recordings, normal=lesson.normal)
    if material.past:
        rows = material.past.rows()
        means, spreads, samples = (rows[name].astype(np.float64) for name in ("means", "spreads", "samples"))
        past = Past(means, spreads, rows["changed"] > 0, samples.reshape(len(rows), SUMMARY_SAMPLES, -1))
    return Examples(lesson.name, lesson.normal, data, past, sensors_are_sound=False)
