"""A worker as the main process sees it: a table in this process, or one in a child that may die."""

import time
from collections import deque
from collections.abc import Callable

import msgspec

from streamdet.common.counters import CounterMetric
from streamdet.daemon.children import ChildProcess
from streamdet.daemon.loop import Loop
from streamdet.daemon.workers import commands
from streamdet.daemon.workers.backlog import OVERHEAD_BYTES, Backlog
from streamdet.daemon.workers.commands import Command, LogLine, Reply
from streamdet.daemon.workers.table import StreamTable
from streamdet.streams.counters import REJECTED
from streamdet.wire.codec import stream_of
from streamdet.wire.events import AlarmEvent

OnReply = Callable[[Reply], None]

_RESTARTS = CounterMetric("worker_restarts", "Workers that died and were replaced.")

_MAX_IN_FLIGHT = 3
_MAX_REPLAY_BYTES = 8 << 20
_STALLED_SECONDS, _HUNG_SECONDS = 5, 120
_MAX_DEATHS_PER_BATCH = 3
_decode_reply = msgspec.msgpack.Decoder(Reply).decode


class _Handle:
    """`on_reply` gets every reply, before a command's own `then`."""

    def __init__(self, on_reply: OnReply) -> None:
        self.backlog = Backlog()
        self.unanswered = 0
        self.open_alarms: dict[str, list[AlarmEvent]] = {}
        """For each of the worker's streams: what is known of it when the worker does not answer."""
        self._pass_on = on_reply

    def _on_reply(self, reply: Reply) -> None:
        for name, alarms in reply.open_alarms.items():
            if alarms is None:
                self.open_alarms.pop(name, None)
            else:
                self.open_alarms[name] = alarms
        self._pass_on(reply)


class LocalHandle(_Handle):
    """The only table, in the main process."""

    has_room = True
    is_stalled = False

    def __init__(self, on_reply: OnReply) -> None:
        super().__init__(on_reply)
        self._table = StreamTable()

    def submit(self, command: Command, then: OnReply | None = None) -> None:
        reply = self._table.execute(command)
        self._on_reply(reply)
        if then:
            then(reply)


class _Submitted(msgspec.Struct):
    command: Command
    then: OnReply | None = None
    answered: bool = False
    deaths: int = 0
    """Workers that died while this was the command in hand."""


class ProcessHandle(_Handle):
    """A table in a worker process.

    The handle keeps the worker's last checkpoint and every command since. A replacement is given both, and
    its replies to commands that were answered before are discarded, so nothing is lost and nothing repeated.
    """

    def __init__(self, on_reply: OnReply, loop: Loop) -> None:
        super().__init__(on_reply)
        self.names: set[str] = set()
        """The streams that are routed here."""
        self._loop = loop
        self._settings: dict[type, Command] = {}
        """The last command of each kind that stays in force."""
        self._adopted: dict[str, commands.AdoptModel] = {}
        """By stream, the models that have come since that `Configure`."""
        self._saved = commands.Restore(0, 0, {})
        """Each stream as it was at the last `TakeCheckpoints`."""
        self._newer = Reply()
        """The checkpoints that have come since."""
        self._replay: deque[_Submitted] = deque()
        """Every command since the last checkpoint."""
        self._replay_bytes = 0
        self._in_flight: deque[_Submitted] = deque()
        """Those that the present process has been sent and has not answered."""
        self._child: ChildProcess | None = None
        self._started = self._heard = 0.0
        self._owes_since = 0.0
        """When it last answered a new command, or was given one with none unanswered."""
        self._start()

    @property
    def has_room(self) -> bool:
        return len(self._in_flight) < _MAX_IN_FLIGHT and self._child is not None

    @property
    def is_stalled(self) -> bool:
        return self.unanswered > 0 and time.monotonic() - self._owes_since > _STALLED_SECONDS

    def submit(self, command: Command, then: OnReply | None = None) -> None:
        submitted = _Submitted(command, then)
        if not self.unanswered:
            self._owes_since = time.monotonic()
        self.unanswered += 1
        self._replay.append(submitted)
        if self._child:
            self._send(submitted)
        if isinstance(command, commands.ProcessMessages):
            self._replay_bytes += sum(map(len, command.messages)) + OVERHEAD_BYTES * len(command.messages)
        elif isinstance(command, commands.TakeCheckpoints):
            self._replay_bytes = 0
        if self._replay_bytes > _MAX_REPLAY_BYTES:
            self.submit(commands.TakeCheckpoints(command.now, command.monotonic))

    def release_unused_names(self) -> set[str]:
        """Forget, and return, the names routed here that have neither a stream nor a message on its way."""
        unused = self.names - self._saved.checkpoints.keys()
        if unused:
            unused.difference_update(map(stream_of, self.backlog))
            for submitted in self._replay:
                if isinstance(submitted.command, commands.ProcessMessages):
                    unused.difference_update(map(stream_of, submitted.command.messages))
                elif isinstance(submitted.command, commands.Restore):
                    unused.difference_update(submitted.command.checkpoints)
                elif isinstance(submitted.command, commands.Expect):
                    unused.difference_update(submitted.command.streams)
            self.names -= unused
        return unused

    def supervise(self) -> None:
        """Start a worker that is missing, or end one that hangs."""
        if self._child is None:
            self._start()
        elif self._in_flight and time.monotonic() - self._heard > _HUNG_SECONDS:
            self._child.process.kill()

    def close(self) -> None:
        if self._child:
            self._child.close()
            self._child = None

    def _start(self) -> None:
        try:
            self._child = ChildProcess(
                "streamdet.daemon.workers.process", self._loop, self._on_answer, self._replace_worker
            )
        except OSError as error:
            self._on_reply(Reply(log={"worker_died": LogLine("", f"cannot start a worker: {error}")}))
            return
        self._started = time.monotonic()
        self._in_flight.clear()
        restore = commands.Restore(*commands.clocks(), self._saved.checkpoints, self._saved.activities)
        for command in [*self._settings.values(), *self._adopted.values(), restore]:
            self._send(_Submitted(command, answered=True))
        for submitted in self._replay:
            self._send(submitted)

    def _send(self, submitted: _Submitted) -> None:
        assert self._child
        if not self._in_flight:
            self._heard = time.monotonic()
        self._in_flight.append(submitted)
        self._child.send(submitted.command)

    def _on_answer(self, body: bytearray) -> None:
        self._heard = time.monotonic()
        submitted = self._in_flight.popleft()
        if not submitted.answered:
            self._answer(submitted, _decode_reply(body))

    def _answer(self, submitted: _Submitted, reply: Reply) -> None:
        submitted.answered = True
        self.unanswered -= 1
        self._owes_since = time.monotonic()
        self._newer.changes.checkpoints |= reply.changes.checkpoints
        self._newer.activities |= reply.activities
        if isinstance(submitted.command, commands.TakeCheckpoints):
            self._shorten_replay(submitted)
        self._on_reply(reply)
        if submitted.then:
            submitted.then(reply)

    def _shorten_replay(self, last: _Submitted) -> None:
        """Fold the commands up to `last`, a checkpoint, into what a replacement starts from."""
        saved, newer, self._newer = self._saved, self._newer, Reply()
        while (command := self._replay.popleft().command) is not last.command:
            if isinstance(command, commands.Configure):
                self._settings[commands.Configure], self._adopted = command, {}
            elif isinstance(command, commands.TapSamples):
                self._settings[commands.TapSamples] = command
            elif isinstance(command, commands.AdoptModel):
                self._adopted[command.stream] = command
            elif isinstance(command, commands.Restore):
                saved.checkpoints |= command.checkpoints
        saved.activities |= newer.activities
        for name, checkpoint in newer.changes.checkpoints.items():
            if checkpoint is None:
                saved.checkpoints.pop(name, None)
                saved.activities.pop(name, None)
            else:
                saved.checkpoints[name] = checkpoint

    def _replace_worker(self) -> None:
        assert self._child
        process = self._child.process
        self.close()
        text = f"worker {process.pid} ended with status {process.returncode}"
        reply = Reply(log={"worker_died": LogLine("", text)})
        _RESTARTS.add(reply.counts)
        in_hand = self._in_flight[0] if self._in_flight else None
        if in_hand and isinstance(batch := in_hand.command, commands.ProcessMessages):
            in_hand.deaths += 1
            if in_hand.deaths >= _MAX_DEATHS_PER_BATCH and not in_hand.answered:
                REJECTED.add(reply.counts, "internal", len(batch.messages))
                reply.log["rejected_internal"] = LogLine(
                    "", "dropping a batch of messages that ends every worker"
                )
                batch.messages = []
        self._on_reply(reply)
        # One that cannot even start is left to `supervise`, so that this does not spin.
        if time.monotonic() - self._started > 1:
            self._start()


WorkerHandle = LocalHandle | ProcessHandle
