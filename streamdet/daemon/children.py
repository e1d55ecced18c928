"""The daemon's child processes, workers and fits: each answers the messages that come over its channel."""

import contextlib
import os
import socket
import subprocess
import sys
from collections.abc import Callable
from typing import Any

import msgspec
import zmq

from streamdet.daemon import logs
from streamdet.daemon.channel import Channel
from streamdet.daemon.loop import Loop


class ChildProcess:
    """Runs `module` as a program. Ctrl-C does not reach it, and it takes no more than one core.

    The loop calls `on_answer` with each answer, and `on_end` if the process ends before `close`.
    """

    def __init__(
        self, module: str, loop: Loop, on_answer: Callable[[bytearray], None], on_end: Callable[[], None]
    ) -> None:
        self._loop, self._on_answer, self._on_end = loop, on_answer, on_end
        ours, theirs = socket.socketpair()
        with theirs:
            try:
                self.process = subprocess.Popen(
                    # -P: a file in the working folder must not stand in for a library.
                    [sys.executable, "-P", "-m", module, str(theirs.fileno())],
                    env={"OMP_NUM_THREADS": "1", "OPENBLAS_NUM_THREADS": "1"} | os.environ,
                    start_new_session=True,
                    stdin=subprocess.DEVNULL,
                    pass_fds=[theirs.fileno()],
                )
            except OSError:
                ours.close()
                raise
        ours.setblocking(False)
        self._channel = Channel(ours)

    def send(self, message: msgspec.Struct) -> None:
        self._channel.send(message)
        self._watch()

    def close(self) -> None:
        self._loop.forget(self._channel.socket.fileno())
        self._channel.socket.close()
        self.process.kill()
        self.process.wait()

    def _watch(self) -> None:
        events = zmq.POLLIN | zmq.POLLOUT if self._channel.has_unsent else zmq.POLLIN
        self._loop.watch(self._channel.socket.fileno(), self._exchange, events)

    def _exchange(self) -> None:
        if self._channel.has_unsent:
            self._channel.flush()
            self._watch()
        try:
            bodies = self._channel.receive()
        except EOFError:
            self._on_end()
            return
        for body in bodies:
            self._on_answer(body)


def answer_parent(kind: Any, answer: Callable[[Any], object]) -> None:
    """The child's side: answer each message, which is of the type `kind`, until the parent has gone."""
    logs.configure()
    decoder = msgspec.msgpack.Decoder(kind)
    # A copy, so that the channel stays open until the process exits. The parent kills a child whose channel
    # closes, which would cut off its traceback.
    channel = Channel(socket.socket(fileno=os.dup(int(sys.argv[1]))))
    with channel.socket, contextlib.suppress(EOFError):
        while True:
            for body in channel.receive():
                channel.send(answer(decoder.decode(body)))
