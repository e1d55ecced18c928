"""When checkpoints are taken: at the config's interval, and whenever someone is waiting for one."""

from functools import partial

from streamdet.daemon.loop import Loop
from streamdet.daemon.storage.checkpointer import Checkpointer
from streamdet.daemon.workers.commands import Reply, TakeCheckpoints, clocks
from streamdet.daemon.workers.handles import WorkerHandle
from streamdet.daemon.workers.pool import STEP_SECONDS, Pool

_GATHER_SECONDS = 0.01  # so that one checkpoint serves the requests that come together


class CheckpointSchedule:
    def __init__(self, loop: Loop, pool: Pool, checkpointer: Checkpointer) -> None:
        self._loop, self._pool, self._checkpointer = loop, pool, checkpointer
        self._interval = 0.0
        self._is_last = False
        self._taking: dict[WorkerHandle, bool] = {}
        """The workers that owe a checkpoint, and whether another was asked for meanwhile."""

    @property
    def busy(self) -> bool:
        """A checkpoint that was asked for is not yet written."""
        return bool(self._taking) or self._checkpointer.busy

    def every(self, seconds: float) -> None:
        """Set the interval. The next checkpoint comes no later than it would have."""
        self._interval = seconds
        self._loop.within(seconds, self._take_regularly)

    def soon(self) -> None:
        self._loop.within(_GATHER_SECONDS, self._take)

    def take_last(self) -> None:
        """The daemon is stopping, so this one does not wait out the pause between writes."""
        self._is_last = True
        self._take()

    def _take_regularly(self) -> None:
        self.every(self._interval)
        if len(self._pool.workers) > 1:
            # A worker's checkpoint must be of one moment, as its replacement starts from it.
            self._take()
        else:
            self._take_step()

    def _take_step(self) -> None:
        """Nobody waits for this checkpoint, so decisions go on between its steps."""
        self._pool.broadcast(TakeCheckpoints(*clocks(), gradual=True), self._step_taken)

    def _step_taken(self, replies: list[Reply]) -> None:
        if any(reply.more for reply in replies):
            self._loop.within(STEP_SECONDS, self._take_step)
        else:
            self._write()

    def _take(self) -> None:
        """Each worker by itself, so that a stalled one holds up no other's acknowledgements."""
        for worker in self._pool.workers:
            self._ask(worker)

    def _ask(self, worker: WorkerHandle) -> None:
        is_busy = self._taking[worker] = worker in self._taking
        if not is_busy:
            worker.submit(TakeCheckpoints(*clocks()), partial(self._taken, worker))

    def _taken(self, worker: WorkerHandle, _: Reply) -> None:
        again = self._taking.pop(worker)
        self._write()
        if again:
            self._ask(worker)

    def _write(self) -> None:
        self._checkpointer.write(at_once=self._is_last)
        self._pool.forget_idle_streams()
