"""Binding the two ZeroMQ endpoints."""

import errno
import os
from collections.abc import Callable
from pathlib import Path
from typing import BinaryIO

import zmq

from streamdet.daemon.config.schema import Config
from streamdet.daemon.locks import lock
from streamdet.daemon.loop import Loop
from streamdet.daemon.transport.access import Access, Authenticator
from streamdet.daemon.transport.connections import Connections, raise_file_limit
from streamdet.daemon.transport.io_threads import IoThreads
from streamdet.daemon.transport.relay import Relay
from streamdet.errors import InputError
from streamdet.wire.codec import MessageError
from streamdet.wire.sockets import Socket, prepare

# ZeroMQ queues this many messages for each sender, whatever their size. It must not change while senders are
# connected: libzmq can then stop reading one for good.
_QUEUE_PER_SENDER = 128
_LINGER_MILLISECONDS = 250
_HANDSHAKE_MILLISECONDS = 5000  # also how often a client whose key is refused tries again
_BACKLOG = 1024


class Endpoints:
    """The PULL socket for samples and the XPUB socket for events, bound until `close`.

    `refuse` hears of each message that is so large that ZeroMQ will not read it.
    """

    def __init__(
        self, config: Config, access: Access, loop: Loop, refuse: Callable[[MessageError], None]
    ) -> None:
        self._secret, self._message_bytes = access.secret, config.limits.message_bytes
        raise_file_limit()
        self._loop = loop
        self._relay: Relay | None = None
        self._context = zmq.Context()
        self._context.linger = 0
        self._paths: list[tuple[Path, BinaryIO]] = []

        self.io_threads = IoThreads()
        with self.io_threads.starting():
            self.ingest: Socket = self._context.socket(zmq.PULL)
        self.ingest.rcvhwm = _QUEUE_PER_SENDER
        # Past this ZeroMQ hangs up, and the messages behind are lost. Up to it, they are refused one by one.
        self.ingest.maxmsgsize = 4 * config.limits.message_bytes
        # Asking the authenticator keeps a sender from using a connection that will be turned away.
        self.ingest.zap_domain = b"streamdet"
        too_large = MessageError(
            "size",
            f"a message had over {self.ingest.maxmsgsize:,} bytes, or was not ZeroMQ's. Its connection was "
            "ended, and the messages behind it are lost: send fewer samples at once",
        )
        self._senders = Connections(self.ingest, loop, on_hang_up=lambda: refuse(too_large))
        self._authenticator = Authenticator(self._context, loop, access, self._senders.catch_up)

        self.publish: Socket = self._context.socket(zmq.XPUB)
        self.publish.sndhwm = max(20_000, 2 * config.limits.streams)
        self.publish.maxmsgsize = 4096
        self.publish.setsockopt(zmq.XPUB_MANUAL, 1)
        self._subscribers = Connections(self.publish, loop)
        try:
            self.ingest_at = self._bind(self.ingest, "ingest", config.ingest)
            self.publish_at = self._bind(self.publish, "publish", config.publish)
        except BaseException:
            self.close()
            raise

    def admit(self, access: Access) -> frozenset[bytes]:
        """Let in only the keys of `access` from now on, and return those that this removes.

        ZeroMQ does not say which subscriber has which key, so then all of them must connect again.
        """
        removed = self._authenticator.access.allowed - access.allowed
        self._authenticator.access = access
        if removed:
            self._subscribers.end_all()
        return removed

    def has_input(self, milliseconds: int) -> bool:
        """Whether a message is waiting or on its way, or comes within this time."""
        return bool((self._relay and self._relay.busy) or self.ingest.poll(milliseconds))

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
        socket.backlog = _BACKLOG
        if self._secret:
            socket.curve_secretkey = self._secret
            socket.curve_server = True
            socket.zap_domain = b"streamdet"
            socket.handshake_ivl = _HANDSHAKE_MILLISECONDS
        taken = f"{key}: {endpoint} is in use, perhaps by another daemon: choose another with --{key}"
        path, is_ipc = Path(endpoint.removeprefix("ipc://")), endpoint.startswith("ipc://")
        is_relayed = is_ipc and socket is self.ingest
        bound = f"ipc://{_inner(path)}" if is_relayed else endpoint
        if is_ipc:
            self._hold_path(key, endpoint, taken)
        # An ipc socket's mode follows the umask, and only this user may open it.
        umask = os.umask(0o177)
        try:
            socket.bind(bound.replace("tcp://localhost:", "tcp://127.0.0.1:"))
            if is_relayed:
                self._relay = Relay(path, _inner(path), _BACKLOG, self._loop)
        except (zmq.ZMQError, OSError) as error:
            cause = f"{key}: cannot listen at {endpoint}: {zmq.strerror(error.errno or 0)}"
            raise InputError(taken if error.errno == errno.EADDRINUSE else cause) from None
        finally:
            os.umask(umask)
        return endpoint if is_relayed else socket.getsockopt_string(zmq.LAST_ENDPOINT)

    def _hold_path(self, key: str, endpoint: str, taken: str) -> None:
        """ZeroMQ removes whatever is at an ipc path, be it a user's file or another daemon's socket."""
        name = endpoint.removeprefix("ipc://")
        path = Path(name)
        if name.startswith("@") or name == "*":
            raise InputError(f"{key}: {endpoint} has no file whose mode could guard it: give a path")
        for each in (path, _inner(path)):
            if each.exists() and not each.is_socket():
                raise InputError(f"{key}: {each} exists and is not a socket: choose another path")
        try:
            self._paths.append((path, lock(Path(f"{path}.lock"), taken)))
        except OSError as error:
            raise InputError(f"{key}: cannot listen at {endpoint}: {error.strerror}") from None

    def close(self) -> None:
        """Give subscribers a moment to take what is queued for them."""
        self._senders.close()
        self._subscribers.close()
        if self._relay:
            self._relay.close()
        self.publish.close(_LINGER_MILLISECONDS)
        self._context.destroy(0)
        for path, held in self._paths:
            path.unlink(missing_ok=True)
            _inner(path).unlink(missing_ok=True)
            held.close()


def _inner(path: Path) -> Path:
    """Where ZeroMQ listens behind the relay at `path`."""
    return Path(f"{path}~")
