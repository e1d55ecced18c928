"""When checkpoints are taken: at the config's interval, and whenever someone is waiting for one."""

from streamdet.daemon.loop import Loop
from streamdet.daemon.storage.checkpointer import Checkpointer
from streamdet.daemon.workers.commands import Reply, TakeCheckpoints, clocks
from streamdet.daemon.workers.pool import Pool

_GATHER_SECONDS = 0.01  # so that one checkpoint serves the requests that come together
_STEP_SECONDS = 0.001


class CheckpointSchedule:
    def __init__(self, loop: Loop, pool: Pool, checkpointer: Checkpointer) -> None:
        self._loop, self._pool, self._checkpointer = loop, pool, checkpointer
        self._interval = 0.0
        self._taking = self._take_again = self._is_last = False

    @property
    def busy(self) -> bool:
        """A checkpoint that was asked for is not yet written."""
        return self._taking or self._checkpointer.busy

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
            self._loop.within(_STEP_SECONDS, self._take_step)
        else:
            self._taken(replies)

    def _take(self) -> None:
        self._take_again = self._taking
        if not self._taking:
            self._taking = True
            self._pool.broadcast(TakeCheckpoints(*clocks()), self._taken)

    def _taken(self, _: list[Reply]) -> None:
        self._taking = False
        self._checkpointer.write(at_once=self._is_last)
        self._pool.forget_idle_streams()
        if self._take_again:
            self._take()
