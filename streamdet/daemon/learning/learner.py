"""The queue of baselines to fit, one at a time, each in a child process."""

import logging
import os
import subprocess
from collections.abc import Callable
from pathlib import Path

import msgspec

from streamdet.daemon.children import start_child
from streamdet.daemon.config.schema import LearningOptions
from streamdet.daemon.learning import fit
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Loop

_OUTPUT_BYTES = 4096


class Failure(msgspec.Struct, frozen=True):
    cause: str
    is_final: bool = False
    """The samples support no model. Any other failure may pass."""


class Learner:
    """`done` hears each stream's name, and the failure if there was one."""

    def __init__(self, folder: Path, loop: Loop, done: Callable[[str, Failure | None], None]) -> None:
        self._folder, self._loop, self._done = folder, loop, done
        self._waiting: dict[str, LearningOptions] = {}
        """In order. The first is the one being fitted."""
        self._process: subprocess.Popen[bytes] | None = None
        self._output = b""

    def enqueue(self, stream: str, options: LearningOptions) -> None:
        self._waiting.setdefault(stream, options)
        self._start_next()

    def cancel(self, stream: str) -> None:
        """Give up the stream's fit, whether it waits or runs. `done` hears nothing of it."""
        if self._process and self._process.stdout and stream == next(iter(self._waiting)):
            self._loop.forget(self._process.stdout.fileno())
            self.close()
            self._process = None
        self._waiting.pop(stream, None)
        self._start_next()

    def _start_next(self) -> None:
        if self._process or not self._waiting:
            return
        stream, options = next(iter(self._waiting.items()))
        job = msgspec.json.encode(fit.FitJob(str(self._folder), stream, options)).decode()
        log(logging.INFO, "fitting", "the baseline is complete", stream=stream)
        try:
            self._process = start_child(fit.__name__, job, stdout=subprocess.PIPE)
        except OSError as error:
            self._finish(Failure(f"cannot start the fit: {error}"))
            return
        assert self._process.stdout
        self._output = b""
        self._loop.watch(self._process.stdout.fileno(), self._read_output)

    def _read_output(self) -> None:
        process = self._process
        assert process
        assert process.stdout
        if output := os.read(process.stdout.fileno(), _OUTPUT_BYTES):
            self._output = (self._output + output)[-_OUTPUT_BYTES:]
            return
        self._loop.forget(process.stdout.fileno())
        process.stdout.close()
        status, self._process = process.wait(), None
        cause = self._output.decode(errors="replace").strip() or f"the fit ended with status {status}"
        self._finish(Failure(cause, status == fit.UNUSABLE_BASELINE) if status else None)

    def _finish(self, failure: Failure | None) -> None:
        stream = next(iter(self._waiting))
        del self._waiting[stream]
        self._done(stream, failure)
        self._start_next()

    def close(self) -> None:
        """Abandon the fit. Its baseline is stored, so the next daemon takes it up."""
        if self._process:
            self._process.kill()
            self._process.communicate()
