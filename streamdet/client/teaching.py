"""Teaching a model from alarms' clips, and undoing that."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

import streamdet
from streamdet.arrays import Floats
from streamdet.client.address import Report
from streamdet.client.model_versions import editing, replace_model, restore_earlier_model
from streamdet.daemon.journal import Clip
from streamdet.detector import Decision
from streamdet.errors import FitError, InputError
from streamdet.fitting.constants import LEAST_WINDOWS
from streamdet.model import Model
from streamdet.recordings import Writer
from streamdet.units import format_samples

Lines = list[tuple[str, str]]
"""What was done, as labels and their texts."""


def _decisions(clip: Clip, model: Model) -> list[Decision]:
    detector, decisions = model.detector(), []
    for stretch in clip.stretches():
        decisions += detector.push(stretch)
        detector.gap()
    return decisions


def abnormal_stretches(clip: Clip, model: Model) -> list[Floats]:
    """The parts of `clip` that hold only the new behaviour.

    Those are the runs of H1 windows, less the first and the last of each: the change began somewhere in
    the one, and may have ended in the other.
    """
    decisions = _decisions(clip, model)
    changed = [decision.decision == "H1" for decision in decisions]
    if model.contents.spec.cusum and 2 * sum(changed) < len(changed):
        # A CUSUM finds changes that single windows do not show. This one had begun by the time of its alarm.
        stretches = clip.stretches(max(0, clip.alarm.raised_at - clip.start), -model.window)
    else:
        # Each run begins and ends where `changed` flips.
        runs = np.flatnonzero(np.diff([False, *changed, False])).reshape(-1, 2)
        stretches = [
            stretch
            for first, stop in runs
            for stretch in clip.stretches(decisions[first].end, decisions[stop - 1].end - model.window)
        ]
    return [stretch for stretch in stretches if len(stretch) >= model.window]


def teach(clips: Sequence[Clip], name: str, fault: bool, progress: Report) -> Lines:
    """Add the clips to the model file that served them, as a normal mode or a fault called `name`."""
    if not (name.strip() and name.isprintable() and len(name) <= 64) or name == "unknown":
        raise InputError(
            f"{name!r} cannot be a name: give up to 64 printable characters, other than 'unknown'"
        )
    path = model_path(clips)
    with editing(path):
        before = streamdet.load(path)
        for known in before.contents.spec.classes:
            if known.name == name and known.normal == fault:
                kind = "a normal mode" if known.normal else "a fault"
                raise InputError(f"{path} already has {kind} called {name!r}: choose another name")
        stretches = [stretch for clip in clips for stretch in _usable(clip, before, path)]
        if (windows := sum(len(stretch) // before.window for stretch in stretches)) < LEAST_WINDOWS:
            calm = [d.decision == "H0" for clip in clips for d in _decisions(clip, before)]
            if not before.contents.spec.cusum and sum(calm) > 0.75 * len(calm):
                raise InputError(f"{path} already takes the clip for normal, so it has nothing to learn")
            raise FitError(
                f"only {windows} whole windows in the clip are surely new to {path}, and {LEAST_WINDOWS} are "
                "needed: wait while the alarm lasts, give several alarms of this kind, or raise "
                "limits.clip_windows"
            )
        added = {name: stretches}
        after = streamdet.refit(
            before, normal=None if fault else added, fault=added if fault else None, progress=progress
        )
        kept = replace_model(path, after)
    decisions = [decision for stretch in stretches for decision in after.detector().push(stretch)]
    if fault:
        recognised = sum(each.decision == "H1" and each.label == name for each in decisions)
    else:
        recognised = sum(each.decision == "H0" for each in decisions)
    length = format_samples(sum(map(len, stretches)), after.rate)
    return [
        ("learned", f"the {'fault' if fault else 'normal mode'} {name!r}, from {length}"),
        ("check", f"the model now recognises {recognised:,} of their {len(decisions):,} windows"),
        ("model", f"{path}: {before.fingerprint} -> {after.fingerprint}"),
        ("kept", f"the earlier model as {kept.name}, which --undo restores"),
    ]


def _usable(clip: Clip, model: Model, path: Path) -> list[Floats]:
    alarm = clip.alarm
    if alarm.kind == "sensor":
        raise InputError(f"alarm {alarm.id} is about bad data ({alarm.reason}), which no model should learn")
    if clip.samples.shape[1] != len(model.channels):
        raise InputError(f"{path} has other channels now than when alarm {alarm.id} was raised")
    return abnormal_stretches(clip, model)


def model_path(clips: Sequence[Clip]) -> Path:
    paths = sorted({clip.model.resolve() for clip in clips})
    if len(paths) > 1:
        raise InputError(
            f"these alarms come from different models, {paths[0]} and {paths[1]}: take each in turn"
        )
    return paths[0]


def undo(path: Path) -> Lines:
    """Put back the model from before the last change."""
    path = path.resolve()
    with editing(path):
        restored, undone = restore_earlier_model(path)
    return [("restored", f"{path}: {restored.fingerprint}"), ("kept", f"the later model as {undone.name}")]


def export(clips: Sequence[Clip], output: Path) -> Lines:
    """Write the whole clips as one recording, with gaps between them."""
    model = streamdet.load(model_path(clips))
    width = clips[0].samples.shape[1]
    names = model.channels if model.named and len(model.channels) == width else [""] * width
    with output.open("x", encoding="utf-8", newline="") as file:
        writer = Writer(file, names, model.rate)
        for stretch in (stretch for clip in clips for stretch in clip.stretches()):
            writer.gap()
            writer.write(stretch)
    return [("wrote", f"{output}: {format_samples(writer.samples, model.rate)}")]
