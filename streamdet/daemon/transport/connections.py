"""The single connections of a ZeroMQ socket, which ZeroMQ itself can neither limit nor end."""

import contextlib
import logging
import resource
import socket
import struct
from pathlib import Path

import zmq

from streamdet.counters import CounterMetric
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import TOTALS
from streamdet.wire.sockets import Socket

_DISCONNECTS = CounterMetric("disconnects", "Connections to the ingest endpoint that ended.")
_TURNED_AWAY = CounterMetric("connections_turned_away", "Connections ended for lack of open files.")

_RESERVED_FILES = 96  # for the HTTP port, the database, child processes and plugins


def raise_file_limit() -> None:
    """Each connection is an open file. The usual soft limit of 1,024 is only for programs that use select."""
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
    """Turns away the connections that would take the last open files. Their clients keep trying."""

    def __init__(self, listening: Socket, loop: Loop, count_disconnects: bool) -> None:
        self._listening = listening
        self._monitor: Socket = listening.get_monitor_socket(
            zmq.EVENT_ACCEPTED | (zmq.EVENT_DISCONNECTED if count_disconnects else 0)
        )
        self.catch_up = loop.watch_messages(self._monitor, self._note_event)
        """Call this to handle the connections that have been accepted so far."""

    def _note_event(self) -> None:
        # pyzmq's own parser would import asyncio, which takes memory.
        event, descriptor = struct.unpack("=hi", self._monitor.recv_multipart()[0])
        if event == zmq.EVENT_DISCONNECTED:
            _DISCONNECTS.add(TOTALS)
        elif not is_affordable(descriptor):
            self._end(descriptor)

    def end_all(self) -> None:
        for path in Path("/proc/self/fd").iterdir():
            self._end(int(path.name))

    def _end(self, descriptor: int) -> None:
        """Only if it is a connection to this socket: by now, another file may have its number."""
        endpoint = self._listening.getsockopt_string(zmq.LAST_ENDPOINT)
        with contextlib.suppress(OSError):
            connection = socket.socket(fileno=descriptor)
            try:
                connection.getpeername()  # The listener has none.
                if _is_at(connection.getsockname(), endpoint):
                    connection.shutdown(socket.SHUT_RDWR)
            finally:
                connection.detach()

    def close(self) -> None:
        self._listening.disable_monitor()


def _is_at(address: object, endpoint: str) -> bool:
    if isinstance(address, tuple):
        return endpoint.startswith("tcp://") and endpoint.endswith(f":{address[1]}")
    return endpoint == f"ipc://{address}"
