"""The queue of baselines to fit. One child process takes them in turn, and ends when none is left."""

import logging
from collections.abc import Callable

import msgspec

from streamdet.daemon.children import ChildProcess
from streamdet.daemon.learning import child
from streamdet.daemon.learning.child import Failure, FitJob
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Loop

# Starting the child costs as much as ten fits, and streams that began together end a moment apart.
_IDLE_SECONDS = 3.0
_HUNG_SECONDS = 3600.0


class Learner:
    """`done` hears each stream's name, and the failure if there was one."""

    def __init__(self, loop: Loop, done: Callable[[str, Failure | None], None]) -> None:
        self._loop, self._done = loop, done
        self._waiting: dict[str, FitJob] = {}
        self._fitting: str | None = None
        self._child: ChildProcess | None = None

    def enqueue(self, job: FitJob) -> None:
        if job.stream != self._fitting:
            self._waiting.setdefault(job.stream, job)
            self._start_next()

    def cancel(self, stream: str) -> None:
        """Give up the stream's fit, whether it waits or runs. `done` hears nothing of it."""
        self._waiting.pop(stream, None)
        if stream == self._fitting:
            self._fitting = None
            self.close()
            self._start_next()

    def _start_next(self) -> None:
        while self._waiting and self._fitting is None:
            job = self._waiting.pop(stream := next(iter(self._waiting)))
            log(logging.INFO, "fitting", "the baseline is complete", stream=stream)
            try:
                self._child = self._child or ChildProcess(
                    child.__name__, self._loop, self._on_answer, self._on_end
                )
            except OSError as error:
                self._done(stream, Failure(f"cannot start the fit: {error}"))
                continue
            self._fitting = stream
            self._child.send(job)
            self._loop.after(_HUNG_SECONDS, self._end_child)

    def _on_answer(self, body: bytearray) -> None:
        self._loop.after(_IDLE_SECONDS, self._end_child)
        self._finish(msgspec.msgpack.decode(body, type=Failure | None))

    def _on_end(self) -> None:
        assert self._child
        process = self._child.process
        self.close()
        self._finish(Failure(f"the fit ended with status {process.returncode}"))

    def _end_child(self) -> None:
        """It has been idle for long enough, or its fit hangs."""
        self.close()
        self._finish(Failure(f"the fit had not ended after {_HUNG_SECONDS / 60:.0f} minutes"))

    def _finish(self, failure: Failure | None) -> None:
        """End the fit in hand, if there is one."""
        stream, self._fitting = self._fitting, None
        if stream is not None:
            self._done(stream, failure)
            self._start_next()

    def close(self) -> None:
        """End the child. The baseline of a fit in hand is stored, so the next daemon takes it up."""
        if self._child:
            self._child.close()
            self._child = None
