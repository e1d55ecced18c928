"""The child process that fits streams' stored baselines, one after another."""

import os
from pathlib import Path

import msgspec

import streamdet
from streamdet.daemon.children import answer_parent
from streamdet.daemon.config.schema import CAPTURE, LearningOptions
from streamdet.daemon.learning.files import save_learned
from streamdet.daemon.storage.baselines import read_baseline, read_channel_names
from streamdet.errors import FitError, StreamdetError
from streamdet.signals.captures import capture_length


class FitJob(msgspec.Struct):
    folder: str
    stream: str
    options: LearningOptions


class Failure(msgspec.Struct, frozen=True):
    cause: str
    is_final: bool = False
    """The samples support no model, so that trying again is useless. Any other failure may pass."""


def _window(options: LearningOptions, lengths: list[int]) -> int | str:
    if options.window != CAPTURE:
        return options.window or "auto"
    if (length := capture_length(lengths)) is None:
        raise FitError(
            f"the baseline has {len(lengths):,} captures of {min(lengths):,} to {max(lengths):,} samples, "
            "which are too few or too unlike: learn for longer, or give the window in samples"
        )
    return length


def _run(job: FitJob) -> None:
    folder, least = Path(job.folder), job.options.window_samples or 1
    if not (stretches := read_baseline(folder, job.stream, bool(job.options.calendar))):
        raise FitError("its baseline is no longer stored")
    recordings = [samples for samples in stretches if len(samples) >= least]
    if not recordings:
        raise FitError(f"the baseline has no stretch of {least:,} samples without a gap")
    options = msgspec.to_builtins(job.options) | {
        "window": _window(job.options, [len(samples) for samples in recordings]),
        "exclude": None,
        "channels": job.options.channels or read_channel_names(folder, job.stream),
    }
    save_learned(folder, job.stream, streamdet.fit(recordings, **options))


def _answer(job: FitJob) -> Failure | None:
    try:
        _run(job)
    except (StreamdetError, OSError, ImportError) as error:
        return Failure(str(error), isinstance(error, FitError))
    return None


if __name__ == "__main__":
    os.nice(10)
    answer_parent(FitJob, _answer)
