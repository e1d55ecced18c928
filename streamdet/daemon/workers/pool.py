"""All the workers as one: each stream's messages go to one worker, and any other command to all."""

import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from functools import partial

from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import gauge
from streamdet.daemon.workers import commands
from streamdet.daemon.workers.backlog import BATCH_MESSAGES, Backlog
from streamdet.daemon.workers.commands import Command, Reply
from streamdet.daemon.workers.handles import LocalHandle, OnReply, ProcessHandle, WorkerHandle
from streamdet.daemon.workers.latency import Latency
from streamdet.streams.records import Checkpoint
from streamdet.wire.bundles import messages_in
from streamdet.wire.codec import stream_of
from streamdet.wire.events import AlarmEvent

_WORKERS = gauge("workers", "Processes that decide.")
_STALLED = gauge("workers_stalled", "Workers that have not answered for some seconds.")
_QUEUE_BYTES = gauge("queue_bytes", "Messages that were read and wait for a worker.")

# A batch of quick messages may grow, so that they share its cost, until it keeps others waiting this long.
_QUICK_BATCH_SECONDS, _LARGEST_BATCH = 0.002, 1024
STEP_SECONDS = 0.001  # between the steps of a gradual command


class Pool:
    def __init__(self, workers: int, loop: Loop, on_reply: OnReply) -> None:
        self._processes = [ProcessHandle(on_reply, loop) for _ in range(workers)] if workers > 1 else []
        self.workers: list[WorkerHandle] = list(self._processes) or [LocalHandle(on_reply)]
        self.latency, self._loop = Latency(), loop
        self.batch_messages = BATCH_MESSAGES
        """How many messages to read together."""
        self.before_batch: Callable[[list[bytes]], None] = lambda messages: None
        """Sees each batch first, and may give the workers a command that the batch needs."""
        self._owners: dict[str, ProcessHandle] = {}
        _WORKERS.set(workers)
        _QUEUE_BYTES.set_function(lambda: self.queued_bytes)
        _STALLED.set_function(lambda: self.stalled)

    @property
    def stalled(self) -> int:
        return sum(worker.is_stalled for worker in self.workers)

    @property
    def queued_bytes(self) -> int:
        return sum([worker.backlog.size for worker in self.workers])

    @property
    def idle(self) -> bool:
        return not [worker for worker in self.workers if worker.backlog.size or worker.unanswered]

    def knows(self, stream: str) -> bool:
        return any(stream in worker.open_alarms for worker in self.workers)

    def open_alarms(self, stream: str) -> list[AlarmEvent]:
        return [alarm for worker in self.workers for alarm in worker.open_alarms.get(stream, ())]

    def all_open_alarms(self) -> list[AlarmEvent]:
        return [
            alarm for worker in self.workers for some in worker.open_alarms.copy().values() for alarm in some
        ]

    def wants_more(self, max_bytes: int) -> bool:
        """Whether to read on. Child processes need a backlog to stay busy; else ZeroMQ's queue is enough."""
        if self._processes:
            return self.queued_bytes < max_bytes
        backlog = self.workers[0].backlog
        return backlog.size < max_bytes and not backlog.has_light

    def add(self, messages: list[bytes], arrived: float) -> None:
        if not self._processes:
            self.workers[0].backlog.add(messages, arrived)
            return
        shares: defaultdict[WorkerHandle, list[bytes]] = defaultdict(list)
        for message in messages:
            shares[self._owner(stream_of(message))].append(message)
        for worker, share in shares.items():
            worker.backlog.add(share, arrived)

    def _owner(self, name: str) -> WorkerHandle:
        if not self._processes:
            return self.workers[0]
        # The emptiest worker, not a hash: two streams on two workers should get one each.
        if (owner := self._owners.get(name)) is None:
            owner = self._owners[name] = min(self._processes, key=lambda worker: len(worker.names))
            owner.names.add(name)
        return owner

    @property
    def can_dispatch(self) -> bool:
        return bool([worker for worker in self.workers if worker.backlog.size and worker.has_room])

    def dispatch(self) -> None:
        """Give a batch to each worker that can take one."""
        for worker in self.workers:
            if worker.backlog.size and worker.has_room:
                now, monotonic = commands.clocks()
                messages, arrived = worker.backlog.take(monotonic)
                self.before_batch(messages)
                then = partial(self._batch_done, worker, arrived, monotonic, len(messages))
                worker.submit(commands.ProcessMessages(now, monotonic, messages), then)

    def _batch_done(
        self, worker: WorkerHandle, arrived: float, began: float, count: int, reply: Reply
    ) -> None:
        now = time.monotonic()
        self.latency.observe(now - arrived, count)
        if now - began > _QUICK_BATCH_SECONDS:
            self.batch_messages = max(BATCH_MESSAGES, int(count * _QUICK_BATCH_SECONDS / (now - began)))
        elif count >= self.batch_messages:
            self.batch_messages = min(_LARGEST_BATCH, 2 * self.batch_messages)
        if reply.slow:
            worker.backlog.note_slow(reply.slow, now)

    def broadcast(self, command: Command, then: Callable[[list[Reply]], object] | None = None) -> None:
        """Give every worker `command`. `then` gets the replies, once all are in."""
        replies: list[Reply] = []

        def gather(reply: Reply) -> None:
            replies.append(reply)
            if then and len(replies) == len(self.workers):
                then(replies)

        for worker in self.workers:
            worker.submit(command, gather if then else None)

    def _shares(self, names: Iterable[str]) -> dict[WorkerHandle, list[str]]:
        shares: dict[WorkerHandle, list[str]] = {worker: [] for worker in self.workers}
        for name in names:
            shares[self._owner(name)].append(name)
        return shares

    def restore(self, checkpoints: dict[str, Checkpoint], after_crash: bool) -> None:
        for worker, names in self._shares(checkpoints).items():
            share = {name: checkpoints[name] for name in names}
            worker.submit(commands.Restore(*commands.clocks(), share, after_crash=after_crash))

    def expect(self, names: Iterable[str]) -> None:
        """Have each of these streams show, even if it never sends."""
        for worker, share in self._shares(sorted(names)).items():
            worker.submit(commands.Expect(*commands.clocks(), share))

    def supervise(self) -> None:
        """Look for stale streams, and for workers that hang or are yet to be replaced."""
        for process in self._processes:
            process.supervise()
        self._find_stale()

    def _find_stale(self) -> None:
        """In the main process it goes in steps, with decisions between. A child's commands must replay."""
        self.broadcast(commands.FindStale(*commands.clocks(), gradual=not self._processes), self._stale_found)

    def _stale_found(self, replies: list[Reply]) -> None:
        if any(reply.more for reply in replies):
            self._loop.within(STEP_SECONDS, self._find_stale)

    def forget_idle_streams(self) -> None:
        """This has most effect just after a checkpoint."""
        for worker in self.workers:
            worker.backlog.forget_idle_streams()
        for process in self._processes:
            for name in process.release_unused_names():
                del self._owners[name]

    def abandon(self) -> int:
        """Drop the messages that wait for a worker, and return how many there were."""
        count = sum(messages_in(message) for worker in self.workers for message in worker.backlog)
        for worker in self.workers:
            worker.backlog = Backlog()
        return count

    def close(self) -> None:
        for process in self._processes:
            process.close()
