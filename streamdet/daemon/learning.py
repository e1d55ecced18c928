"""Learning in place: fitting a stream's stored baseline in a child process, one at a time."""

import logging
import os
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import msgspec

import streamdet
from streamdet import units
from streamdet.daemon.config import FitOptions
from streamdet.daemon.folder import learned_path
from streamdet.daemon.journal import read_baseline
from streamdet.daemon.lanes import child
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Loop
from streamdet.errors import FitError, StreamdetError
from streamdet.files import write_atomically


class _Job(msgspec.Struct):
    folder: str
    stream: str
    options: FitOptions


class Learner:
    """`done` hears each stream's name, and the cause if its fit failed."""

    def __init__(self, folder: Path, loop: Loop, done: Callable[[str, str | None], None]) -> None:
        self._folder, self._loop, self._done = folder, loop, done
        self._waiting: dict[str, FitOptions] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._output = b""

    def fit(self, stream: str, options: FitOptions) -> None:
        self._waiting.setdefault(stream, options)
        self._next()

    def _next(self) -> None:
        if self._process or not self._waiting:
            return
        stream, options = next(iter(self._waiting.items()))
        job = msgspec.json.encode(_Job(str(self._folder), stream, options)).decode()
        log(logging.INFO, "fitting", "the baseline is complete", stream=stream)
        try:
            self._process = child("learning", job, stdin=subprocess.DEVNULL, stdout=subprocess.PIPE)
        except OSError as error:
            self._finish(f"cannot start the fit: {error}")
            return
        assert self._process.stdout
        self._output = b""
        self._loop.watch(self._process.stdout.fileno(), self._read)

    def _read(self) -> None:
        process = self._process
        assert process
        assert process.stdout
        if output := os.read(process.stdout.fileno(), 4096):
            self._output = (self._output + output)[-4096:]
            return
        self._loop.forget(process.stdout.fileno())
        process.stdout.close()
        status, self._process = process.wait(), None
        cause = self._output.decode(errors="replace").strip() or f"the fit ended with status {status}"
        self._finish(cause if status else None)

    def _finish(self, failure: str | None) -> None:
        stream = next(iter(self._waiting))
        del self._waiting[stream]
        self._done(stream, failure)
        self._next()

    def close(self) -> None:
        """Abandon the fit. Its baseline is stored, so the next daemon takes it up."""
        if self._process:
            self._process.kill()
            self._process.communicate()


def _fit(job: _Job) -> None:
    folder, options = Path(job.folder), job.options
    window = units.sample_count("window", options.window, options.rate)
    recordings = [samples for samples in read_baseline(folder, job.stream) if len(samples) >= window]
    if not recordings:
        raise FitError(f"the baseline has no stretch of {window:,} samples without a gap")
    model = streamdet.fit(recordings, **msgspec.to_builtins(options))
    path = learned_path(folder, job.stream)
    path.parent.mkdir(0o700, exist_ok=True)
    write_atomically(path.with_suffix(".stream"), job.stream.encode(), 0o600)
    write_atomically(path, model.to_bytes(), 0o600)


if __name__ == "__main__":
    os.nice(10)
    try:
        _fit(msgspec.json.decode(sys.argv[1], type=_Job))
    except (StreamdetError, OSError) as error:
        print(error)
        sys.exit(1)
