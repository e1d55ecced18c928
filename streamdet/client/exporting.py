"""Writing the signal of alarms as a recording."""

from pathlib import Path

import streamdet
from streamdet.daemon.journal import Clip, load_clip, read_alarm
from streamdet.daemon.lessons.past import Episode
from streamdet.recordings import Writer
from streamdet.signals.units import format_samples


def _clips(folder: Path, alarm_id: str) -> list[Clip]:
    """Those of its later stages only where they go beyond the first. Where none is kept, this says so."""
    first, *later = Episode(read_alarm(folder, alarm_id)).clips(folder) or [load_clip(folder, alarm_id)]
    return [first, *(each for each in later if each.alarm.end > first.start + len(first.samples))]


def export(folder: Path, alarm_ids: list[str], output: Path) -> str:
    """Write the clips as one recording, with gaps between them, and say what was written."""
    by_event = {(clip.alarm.id, clip.alarm.end): clip for each in alarm_ids for clip in _clips(folder, each)}
    clips = list(by_event.values())
    if len(paths := sorted({clip.model.resolve() for clip in clips})) > 1:
        raise streamdet.InputError(
            f"these alarms come from different models, {paths[0]} and {paths[1]}: take each in turn"
        )
    model, width = streamdet.load(paths[0]), clips[0].samples.shape[1]
    names = model.channels if model.named and len(model.channels) == width else [""] * width
    with output.open("x", encoding="utf-8", newline="") as file:
        writer = Writer(file, names, model.rate)
        for clip in clips:
            first = 0
            for stretch in clip.stretches():
                writer.gap()
                if clip.times is None:
                    writer.write(stretch)
                else:
                    for sample, time in zip(stretch, clip.times[first:].tolist(), strict=False):
                        writer.write([sample], time)
                first += len(stretch)
    return f"{output}: {format_samples(writer.samples, model.rate)}"
