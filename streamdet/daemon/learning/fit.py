"""The child process that fits one stream's stored baseline. If it fails, it prints the cause."""

import os
import sys
from pathlib import Path

import msgspec

import streamdet
from streamdet.daemon.config.schema import LearningOptions
from streamdet.daemon.learning.files import save_learned
from streamdet.daemon.storage.baselines import read_baseline
from streamdet.errors import FitError, StreamdetError

UNUSABLE_BASELINE = 3
"""The exit status when the samples support no model, so that trying again is useless."""


class FitJob(msgspec.Struct):
    folder: str
    stream: str
    options: LearningOptions


def _run(job: FitJob) -> None:
    folder, window = Path(job.folder), job.options.window_samples
    if not (stretches := read_baseline(folder, job.stream)):
        raise FitError("its baseline is no longer stored")
    recordings = [samples for samples in stretches if len(samples) >= window]
    if not recordings:
        raise FitError(f"the baseline has no stretch of {window:,} samples without a gap")
    save_learned(folder, job.stream, streamdet.fit(recordings, **msgspec.to_builtins(job.options)))


if __name__ == "__main__":
    os.nice(10)
    try:
        _run(msgspec.json.decode(sys.argv[1], type=FitJob))
    except (StreamdetError, OSError) as error:
        print(error)
        sys.exit(UNUSABLE_BASELINE if isinstance(error, FitError) else 1)
