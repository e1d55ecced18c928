"""The single connections of a ZeroMQ socket, which ZeroMQ itself can neither limit nor end."""

import contextlib
import logging
import os
import resource
import select
import socket
import struct
from collections.abc import Iterator
from pathlib import Path

import zmq

from streamdet.common.counters import CounterMetric
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Action, Loop
from streamdet.daemon.metrics import TOTALS
from streamdet.wire.sockets import Socket

_DISCONNECTS = CounterMetric("disconnects", "Connections to the ingest endpoint that ended.")
_TURNED_AWAY = CounterMetric("connections_turned_away", "Connections ended for lack of open files.")

_RESERVED_FILES = 96  # for the HTTP port, the database, child processes and plugins
_HANDSHAKE_FAILED = (
    zmq.EVENT_HANDSHAKE_FAILED_NO_DETAIL
    | zmq.EVENT_HANDSHAKE_FAILED_PROTOCOL
    | zmq.EVENT_HANDSHAKE_FAILED_AUTH
)


def raise_file_limit() -> None:
    """Connections take open files. The usual soft limit of 1,024 is only for programs that use select."""
    _, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))


def is_affordable(descriptor: int) -> bool:
    """Whether a new connection may keep `descriptor`. If not, it is counted, and the caller must end it.

    The system gives out the lowest free descriptor, so all below this one are in use.
    """
    limit, _ = resource.getrlimit(resource.RLIMIT_NOFILE)
    if descriptor < limit - _RESERVED_FILES:
        return True
    _TURNED_AWAY.add(TOTALS)
    text = f"turning clients away, as it may have only {limit:,} open files: raise LimitNOFILE"
    log(logging.ERROR, "too_many_connections", text)
    return False


class Connections:
    """Turns away the connections that would take the last open files. Their clients keep trying.

    With `on_hang_up`, it counts those that end, and calls that for each which ZeroMQ itself has ended.
    """

    def __init__(self, listening: Socket, loop: Loop, on_hang_up: Action | None = None) -> None:
        self._listening, self._on_hang_up = listening, on_hang_up
        self._copies: dict[int, int] = {}
        """ZeroMQ does not say why a connection has ended, but a copy of its descriptor still shows it."""
        self._handshake_failed = False
        events = zmq.EVENT_ACCEPTED | (zmq.EVENT_DISCONNECTED | _HANDSHAKE_FAILED if on_hang_up else 0)
        self._monitor: Socket = listening.get_monitor_socket(events)
        self.catch_up = loop.watch_messages(self._monitor, self._note_event)
        """Call this to handle the connections that have been accepted so far."""

    def _note_event(self) -> None:
        # pyzmq's own parser would import asyncio, which takes memory.
        event, descriptor = struct.unpack("=hi", self._monitor.recv_multipart()[0])
        if event == zmq.EVENT_DISCONNECTED:
            _DISCONNECTS.add(TOTALS)
            if (copy := self._copies.pop(descriptor, None)) is not None:
                if self._on_hang_up and not self._handshake_failed and _is_open(copy):
                    self._on_hang_up()
                os.close(copy)
        elif event == zmq.EVENT_ACCEPTED and not is_affordable(descriptor):
            self._end(descriptor)
        elif event == zmq.EVENT_ACCEPTED and self._on_hang_up:
            with contextlib.suppress(OSError), self._connection(descriptor) as connection:
                self._copies[descriptor] = os.dup(connection.fileno())
        self._handshake_failed = bool(event & _HANDSHAKE_FAILED)  # Its connection's end is the next event.

    def end_all(self) -> None:
        for path in Path("/proc/self/fd").iterdir():
            self._end(int(path.name))

    def _end(self, descriptor: int) -> None:
        with contextlib.suppress(OSError), self._connection(descriptor) as connection:
            connection.shutdown(socket.SHUT_RDWR)

    @contextlib.contextmanager
    def _connection(self, descriptor: int) -> Iterator[socket.socket]:
        """Raises `OSError` unless it is a connection to this socket, as its number may be reused."""
        connection = socket.socket(fileno=descriptor)
        try:
            connection.getpeername()  # The listener has none.
            if not _is_at(connection.getsockname(), self._listening.getsockopt_string(zmq.LAST_ENDPOINT)):
                raise ConnectionError
            yield connection
        finally:
            connection.detach()

    def close(self) -> None:
        self._listening.disable_monitor()
        while self._copies:
            os.close(self._copies.popitem()[1])


def _is_open(descriptor: int) -> bool:
    """Whether the peer is still there, or has left bytes that were never read."""
    poller = select.poll()
    poller.register(descriptor, select.POLLIN | select.POLLRDHUP)
    events = sum(events for _, events in poller.poll(0))
    if events & (select.POLLHUP | select.POLLERR):
        return False
    return not events & select.POLLRDHUP or bool(os.read(descriptor, 1))


def _is_at(address: object, endpoint: str) -> bool:
    if isinstance(address, tuple):
        return endpoint.startswith("tcp://") and endpoint.endswith(f":{address[1]}")
    return endpoint == f"ipc://{address}"
