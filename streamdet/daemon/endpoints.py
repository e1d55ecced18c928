"""Binding the ZeroMQ endpoints, and deciding who may connect to them."""

import errno
import ipaddress
import logging
import os
from collections import Counter
from pathlib import Path
from typing import BinaryIO

import msgspec
import zmq
from zmq.utils import z85

from streamdet.daemon import folder
from streamdet.daemon.config import Config
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Loop
from streamdet.errors import InputError
from streamdet.wire.keys import read_public, read_secret
from streamdet.wire.sockets import Socket, prepare

# ZeroMQ queues this many messages for each sender, whatever their size.
_QUEUE_PER_SENDER = 64


class Access(msgspec.Struct, frozen=True):
    """The daemon's secret key, if it has one, and the public keys that it lets in."""

    secret: bytes | None
    allowed: frozenset[bytes]


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host.strip("[]")).is_loopback
    except ValueError:
        return host in ("localhost", "lo")


def is_private(endpoint: str) -> bool:
    """Whether only this machine can reach `endpoint`.

    >>> is_private("tcp://127.0.0.1:5555"), is_private("ipc:///run/in"), is_private("tcp://*:5555")
    (True, True, False)
    """
    return endpoint.startswith("ipc://") or is_loopback(endpoint.removeprefix("tcp://").rpartition(":")[0])


def read_access(config: Config) -> Access:
    """The keys that `config` names. Refuses endpoints that would let anyone on the network in."""
    security = config.security
    if security.key is None:
        for key, endpoint in (("ingest", config.ingest), ("publish", config.publish)):
            if not is_private(endpoint) and not security.insecure:
                raise InputError(
                    f"{key}: {endpoint} would be open to anyone on the network: set security.key and "
                    "security.allowed (see `streamdet keygen --help`), or accept that with --insecure"
                )
        return Access(None, frozenset())
    try:
        secret = read_secret(Path(security.key))
        files = [
            file
            for path in map(Path, security.allowed)
            for file in (sorted(path.glob("*.pub")) if path.is_dir() else [path])
        ]
        return Access(secret, frozenset(map(read_public, files)))
    except OSError as error:
        raise InputError(f"security: {error.filename}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"security: {error}") from None


class Endpoints:
    """The PULL and XPUB sockets, and the gatekeeper that ZeroMQ asks about each client."""

    def __init__(self, config: Config, access: Access, loop: Loop, counts: Counter[str]) -> None:
        self.access, self._counts = access, counts
        self._context = zmq.Context()
        self._context.linger = 0
        self._paths: list[tuple[Path, BinaryIO]] = []
        # Without an answering gatekeeper, CURVE encrypts but admits every key.
        self._gate: Socket = self._context.socket(zmq.REP)
        self._gate.bind("inproc://zeromq.zap.01")
        loop.watch_quiet(self._gate, self._admit)

        self.ingest: Socket = self._context.socket(zmq.PULL)
        self.ingest.rcvhwm = _QUEUE_PER_SENDER
        # Past this ZeroMQ hangs up, and the messages behind are lost. Up to it, they are refused one by one.
        self.ingest.maxmsgsize = 4 * config.limits.message_bytes
        self._monitor: Socket = self.ingest.get_monitor_socket(zmq.EVENT_DISCONNECTED)
        loop.watch_quiet(self._monitor, self._count_disconnect)

        self.publish: Socket = self._context.socket(zmq.XPUB)
        self.publish.sndhwm = max(20_000, 2 * config.limits.streams)
        self.publish.maxmsgsize = 4096
        self.publish.setsockopt(zmq.XPUB_MANUAL, 1)
        try:
            self.ingest_at = self._bind(self.ingest, "ingest", config.ingest)
            self.publish_at = self._bind(self.publish, "publish", config.publish)
        except BaseException:
            self.close(0)
            raise

    def _bind(self, socket: Socket, key: str, endpoint: str) -> str:
        prepare(socket, endpoint)
        socket.backlog = 1024
        if self.access.secret:
            socket.curve_secretkey = self.access.secret
            socket.curve_server = True
            socket.zap_domain = b"streamdet"
        taken = f"{key}: {endpoint} is in use, perhaps by another daemon: choose another with --{key}"
        if endpoint.startswith("ipc://"):
            self._hold_path(key, endpoint, taken)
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
            self._paths.append((path, folder.lock(Path(f"{path}.lock"), taken)))
        except OSError as error:
            raise InputError(f"{key}: cannot listen at {endpoint}: {error.strerror}") from None

    def _admit(self) -> None:
        version, request, _, address, _, mechanism, *credentials = self._gate.recv_multipart()
        key = z85.encode(credentials[0]) if mechanism == b"CURVE" else b""
        allowed = key in self.access.allowed
        if not allowed:
            self._counts["refused_clients"] += 1
            log(
                logging.WARNING,
                "client_refused",
                "its key is not in security.allowed",
                address=address.decode(errors="replace"),
                key=key.decode(),
            )
        self._gate.send_multipart([version, request, b"200" if allowed else b"400", b"", b"", b""])

    def _count_disconnect(self) -> None:
        self._monitor.recv_multipart()
        self._counts["disconnects"] += 1

    def close(self, linger: float) -> None:
        """Give subscribers up to `linger` seconds to take what is queued for them."""
        self.ingest.disable_monitor()
        self.publish.close(round(1000 * linger))
        self._context.destroy(0)
        for path, held in self._paths:
            path.unlink(missing_ok=True)
            held.close()
