"""Binding the two ZeroMQ endpoints."""

import errno
import os
from pathlib import Path
from typing import BinaryIO

import zmq

from streamdet.counters import CounterMetric
from streamdet.daemon.config.schema import Config
from streamdet.daemon.locks import lock
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.transport.access import Access, Authenticator
from streamdet.errors import InputError
from streamdet.wire.sockets import Socket, prepare

_DISCONNECTS = CounterMetric("disconnects", "Connections to the ingest endpoint that ended.")

# ZeroMQ queues this many messages for each sender, whatever their size.
_QUEUE_PER_SENDER = 64
_LINGER_MILLISECONDS = 250


class Endpoints:
    """The PULL socket for samples and the XPUB socket for events, bound until `close`."""

    def __init__(self, config: Config, access: Access, loop: Loop) -> None:
        self._secret, self._message_bytes = access.secret, config.limits.message_bytes
        self._context = zmq.Context()
        self._context.linger = 0
        self._paths: list[tuple[Path, BinaryIO]] = []
        self.authenticator = Authenticator(self._context, loop, access)

        self.ingest: Socket = self._context.socket(zmq.PULL)
        self.ingest.rcvhwm = _QUEUE_PER_SENDER
        # Past this ZeroMQ hangs up, and the messages behind are lost. Up to it, they are refused one by one.
        self.ingest.maxmsgsize = 4 * config.limits.message_bytes
        self._monitor: Socket = self.ingest.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        loop.watch_messages(self._monitor, self._count_disconnect)

        self.publish: Socket = self._context.socket(zmq.XPUB)
        self.publish.sndhwm = max(20_000, 2 * config.limits.streams)
        self.publish.maxmsgsize = 4096
        self.publish.setsockopt(zmq.XPUB_MANUAL, 1)
        try:
            self.ingest_at = self._bind(self.ingest, "ingest", config.ingest)
            self.publish_at = self._bind(self.publish, "publish", config.publish)
        except BaseException:
            self.close()
            raise

    def changes_needing_restart(self, config: Config, access: Access) -> list[str]:
        """The keys whose new values the bound sockets cannot follow."""
        keys = []
        if access.secret != self._secret:
            keys.append("security.key")
        if config.limits.message_bytes > self._message_bytes:
            keys.append("limits.message_bytes")
        return keys

    def _bind(self, socket: Socket, key: str, endpoint: str) -> str:
        prepare(socket, endpoint)
        socket.backlog = 1024
        if self._secret:
            socket.curve_secretkey = self._secret
            socket.curve_server = True
            socket.zap_domain = b"streamdet"
        taken = f"{key}: {endpoint} is in use, perhaps by another daemon: choose another with --{key}"
        if endpoint.startswith("ipc://"):
            self._hold_path(key, endpoint, taken)
        # An ipc socket's mode follows the umask, and only this user may open it.
        umask = os.umask(0o177)
        try:
            socket.bind(endpoint.replace("tcp://localhost:", "tcp://127.0.0.1:"))
        except zmq.ZMQError as error:
            cause = f"{key}: cannot listen at {endpoint}: {zmq.strerror(error.errno or 0)}"
            raise InputError(taken if error.errno == errno.EADDRINUSE else cause) from None
        finally:
            os.umask(umask)
        return socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def _hold_path(self, key: str, endpoint: str, taken: str) -> None:
        """ZeroMQ removes whatever is at an ipc path, be it a user's file or another daemon's socket."""
        name = endpoint.removeprefix("ipc://")
        path = Path(name)
        if name.startswith("@") or name == "*":
            raise InputError(f"{key}: {endpoint} has no file whose mode could guard it: give a path")
        if path.exists() and not path.is_socket():
            raise InputError(f"{key}: {path} exists and is not a socket: choose another path")
        try:
            self._paths.append((path, lock(Path(f"{path}.lock"), taken)))
        except OSError as error:
            raise InputError(f"{key}: cannot listen at {endpoint}: {error.strerror}") from None

    def _count_disconnect(self) -> None:
        self._monitor.recv_multipart()
        _DISCONNECTS.add(TOTALS)

    def close(self) -> None:
        """Give subscribers a moment to take what is queued for them."""
        self.ingest.disable_monitor()
        self.publish.close(_LINGER_MILLISECONDS)
        self._context.destroy(0)
        for path, held in self._paths:
            path.unlink(missing_ok=True)
            held.close()
