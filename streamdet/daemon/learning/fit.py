"""The child process that fits one stream's stored baseline. If it fails, it prints the cause."""

import os
import sys
from pathlib import Path

import msgspec

import streamdet
from streamdet.daemon.config.schema import CAPTURE, DEFAULT_WINDOW, LearningOptions
from streamdet.daemon.learning.files import save_learned
from streamdet.daemon.storage.baselines import read_baseline, read_channel_names
from streamdet.errors import FitError, StreamdetError

UNUSABLE_BASELINE = 3
"""The exit status when the samples support no model, so that trying again is useless."""


class FitJob(msgspec.Struct):
    folder: str
    stream: str
    options: LearningOptions


def _window(options: LearningOptions, lengths: list[int]) -> int | str:
    if options.window != CAPTURE:
        return options.window or DEFAULT_WINDOW
    # Only this child may load the file readers, and the daemon imports this module too.
    from streamdet.captures import capture_length

    if (length := capture_length(lengths)) is None:
        raise FitError(
            f"the baseline has {len(lengths):,} captures of {min(lengths):,} to {max(lengths):,} samples, "
            "which are too few or too unlike: learn for longer, or give the window in samples"
        )
    return length


def _run(job: FitJob) -> None:
    folder, least = Path(job.folder), job.options.window_samples or 1
    if not (stretches := read_baseline(folder, job.stream)):
        raise FitError("its baseline is no longer stored")
    recordings = [samples for samples in stretches if len(samples) >= least]
    if not recordings:
        raise FitError(f"the baseline has no stretch of {least:,} samples without a gap")
    options = msgspec.to_builtins(job.options) | {
        "window": _window(job.options, [len(samples) for samples in recordings]),
        "channels": job.options.channels or read_channel_names(folder, job.stream),
    }
    save_learned(folder, job.stream, streamdet.fit(recordings, **options))


if __name__ == "__main__":
    os.nice(10)
    try:
        _run(msgspec.json.decode(sys.argv[1], type=FitJob))
    except (StreamdetError, OSError) as error:
        print(error)
        sys.exit(UNUSABLE_BASELINE if isinstance(error, FitError) else 1)
