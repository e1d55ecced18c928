"""A lane is a table of streams as the front sees it: in this process, or in a worker that may die."""

import os
import socket
import subprocess
import sys
import time
from collections import deque
from collections.abc import Callable

import msgspec
import zmq

from streamdet.daemon import orders
from streamdet.daemon.backlog import OVERHEAD, Backlog
from streamdet.daemon.loop import Loop
from streamdet.daemon.orders import AnyOrder, Reply, Saved
from streamdet.daemon.table import Table
from streamdet.daemon.worker import LENGTH, framed
from streamdet.wire.codec import stream_of

Then = Callable[[Reply], None]

_IN_FLIGHT = 3
_REPLAY_BYTES = 8 << 20
_HUNG_SECONDS = 120
_DEATHS_PER_BATCH = 3


def child(module: str, *arguments: str, **options: object) -> "subprocess.Popen[bytes]":
    """Start a module of this package. Ctrl-C does not reach it, and it takes no more than one core."""
    threads = {"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"}
    # -P: a file in the working folder must not stand in for a library.
    return subprocess.Popen(  # type: ignore[call-overload,no-any-return]
        [sys.executable, "-P", "-m", f"streamdet.daemon.{module}", *arguments],
        env=threads | os.environ,
        start_new_session=True,
        **options,
    )


class LocalLane:
    """The only table, in the front's own process."""

    has_room = True

    def __init__(self, handle: Then) -> None:
        self.backlog = Backlog()
        self.waiting = 0
        self._table, self._handle = Table(), handle

    def order(self, order: AnyOrder, then: Then | None = None) -> None:
        reply = self._table.carry_out(order)
        self._handle(reply)
        if then:
            then(reply)


class _Sent(msgspec.Struct):
    order: AnyOrder
    then: Then | None = None
    answered: bool = False
    deaths: int = 0


class WorkerLane:
    """A table in a worker process.

    The lane keeps the worker's last checkpoint and every order since. A replacement is given both, and its
    replies to orders that were answered before are discarded, so nothing is lost and nothing repeated.
    """

    def __init__(self, handle: Then, loop: Loop) -> None:
        self.backlog = Backlog()
        self.waiting = 0
        """Orders that have no reply yet."""
        self.names: set[str] = set()
        """The streams that are routed here."""
        self._handle, self._loop = handle, loop
        self._standing: dict[type, AnyOrder] = {}
        self._saved: dict[str, Saved] = {}
        self._log: deque[_Sent] = deque()
        self._log_bytes = 0
        self._expected: deque[_Sent] = deque()
        self._process: subprocess.Popen[bytes] | None = None
        self._started = self._heard = 0.0
        self._decode = msgspec.msgpack.Decoder(Reply).decode
        self._start()

    @property
    def has_room(self) -> bool:
        return len(self._expected) < _IN_FLIGHT and self._process is not None

    def order(self, order: AnyOrder, then: Then | None = None) -> None:
        sent = _Sent(order, then)
        self.waiting += 1
        self._log.append(sent)
        if self._process:
            self._send(sent)
        if isinstance(order, orders.Batch):
            self._log_bytes += sum(map(len, order.frames)) + OVERHEAD * len(order.frames)
        elif isinstance(order, orders.Checkpoint):
            self._log_bytes = 0
        if self._log_bytes > _REPLAY_BYTES:
            self.order(orders.Checkpoint(order.now, order.clock))

    def strays(self) -> set[str]:
        """Forget, and return, the names routed here that have neither a stream nor a message on its way."""
        strays = self.names - self._saved.keys()
        if strays:
            strays.difference_update(map(stream_of, self.backlog))
            for sent in self._log:
                if isinstance(sent.order, orders.Batch):
                    strays.difference_update(map(stream_of, sent.order.frames))
                elif isinstance(sent.order, orders.Restore):
                    strays.difference_update(sent.order.saved)
            self.names -= strays
        return strays

    def supervise(self) -> None:
        if self._process is None:
            self._start()
        elif self._expected and time.monotonic() - self._heard > _HUNG_SECONDS:
            self._process.kill()

    def close(self) -> None:
        if self._process:
            self._loop.forget(self._socket.fileno())
            self._socket.close()
            self._process.kill()
            self._process.wait()
            self._process = None

    def _start(self) -> None:
        self._socket, theirs = socket.socketpair()
        with theirs:
            try:
                self._process = child(
                    "worker", str(theirs.fileno()), pass_fds=[theirs.fileno()], stdin=subprocess.DEVNULL
                )
            except OSError as error:
                self._socket.close()
                self._handle(Reply(notes={"worker_died": ("", f"cannot start a worker: {error}")}))
                return
        self._socket.setblocking(False)
        self._incoming, self._outgoing = bytearray(), bytearray()
        self._started = self._heard = time.monotonic()
        self._loop.watch(self._socket.fileno(), self._exchange)
        self._expected.clear()
        base = [*self._standing.values(), orders.Restore(time.time(), time.monotonic(), self._saved)]
        for sent in [*(_Sent(order, answered=True) for order in base), *self._log]:
            self._send(sent)

    def _send(self, sent: _Sent) -> None:
        if not self._expected:
            self._heard = time.monotonic()
        self._expected.append(sent)
        self._outgoing += framed(sent.order)
        self._write()

    def _write(self) -> None:
        try:
            del self._outgoing[: self._socket.send(self._outgoing)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._outgoing.clear()  # Reading finds out that the worker is dead.
        events = zmq.POLLIN | zmq.POLLOUT if self._outgoing else zmq.POLLIN
        self._loop.watch(self._socket.fileno(), self._exchange, events)

    def _exchange(self) -> None:
        if self._outgoing:
            self._write()
        try:
            received = self._socket.recv(1 << 17)
        except BlockingIOError:
            return
        except ConnectionError:
            received = b""
        if not received:
            self._replace()
            return
        self._heard = time.monotonic()
        incoming = self._incoming
        incoming += received
        while len(incoming) >= LENGTH.size and len(incoming) >= (
            end := LENGTH.size + LENGTH.unpack_from(incoming)[0]
        ):
            body = incoming[LENGTH.size : end]
            del incoming[:end]
            if not (sent := self._expected.popleft()).answered:
                self._answer(sent, self._decode(body))

    def _answer(self, sent: _Sent, reply: Reply) -> None:
        sent.answered = True
        self.waiting -= 1
        if isinstance(sent.order, orders.Checkpoint):
            self._rebase(sent, reply)
        self._handle(reply)
        if sent.then:
            sent.then(reply)

    def _rebase(self, checkpoint: _Sent, reply: Reply) -> None:
        """Fold the orders up to `checkpoint` into what a replacement starts from."""
        while (sent := self._log.popleft()) is not checkpoint:
            if isinstance(sent.order, orders.Configure | orders.Tap):
                self._standing[type(sent.order)] = sent.order
            elif isinstance(sent.order, orders.Restore):
                self._saved.update(sent.order.saved)
        for name, saved in reply.changes.saved.items():
            if saved is None:
                self._saved.pop(name, None)
            else:
                self._saved[name] = saved

    def _replace(self) -> None:
        assert self._process
        process = self._process
        self.close()
        reply = Reply(counts={"worker_restarts": 1})
        reply.notes["worker_died"] = "", f"worker {process.pid} ended with status {process.returncode}"
        if self._expected and isinstance(batch := self._expected[0].order, orders.Batch):
            culprit = self._expected[0]
            culprit.deaths += 1
            if culprit.deaths >= _DEATHS_PER_BATCH and not culprit.answered:
                reply.count("rejected:internal", len(batch.frames))
                reply.notes["rejected_internal"] = "", "dropping a batch of messages that ends every worker"
                batch.frames = []
        self._handle(reply)
        # One that cannot even start is left to `supervise`, so that this does not spin.
        if time.monotonic() - self._started > 1:
            self._start()


Lane = LocalLane | WorkerLane
