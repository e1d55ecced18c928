"""Who may connect to the endpoints."""

import ipaddress
import logging
from pathlib import Path

import msgspec
import zmq
from zmq.utils import z85

from streamdet.common.counters import CounterMetric
from streamdet.daemon.config.schema import Config
from streamdet.daemon.logs import log
from streamdet.daemon.loop import Action, Loop
from streamdet.daemon.metrics import TOTALS
from streamdet.errors import InputError
from streamdet.wire.keys import read_public, read_secret
from streamdet.wire.sockets import Socket

_REFUSED_CLIENTS = CounterMetric(
    "refused_clients", "Connections, and messages on open ones, refused for their key."
)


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


class Authenticator:
    """Answers ZeroMQ's question about each client (ZAP, RFC 27). Without it, CURVE admits every key.

    `before_answer` can end a connection while its client is still waiting to send.
    """

    def __init__(
        self, context: "zmq.Context[Socket]", loop: Loop, access: Access, before_answer: Action
    ) -> None:
        self.access, self._before_answer = access, before_answer
        self._socket = context.socket(zmq.REP)
        self._socket.bind("inproc://zeromq.zap.01")
        loop.watch_messages(self._socket, self._answer)

    def _answer(self) -> None:
        version, request_id, _domain, address, _identity, mechanism, *keys = self._socket.recv_multipart()
        key = z85.encode(keys[0]) if mechanism == b"CURVE" else b""
        allowed = self.access.secret is None or key in self.access.allowed
        if not allowed:
            refuse_client(address.decode(errors="replace"), key.decode())
        self._before_answer()
        # After a 400 a client never connects again. After a 300 it hears nothing, and tries again when the
        # handshake times out, by when its key may have been admitted.
        status, user_id = b"200" if allowed else b"300", key
        status_text = metadata = b""
        self._socket.send_multipart([version, request_id, status, status_text, user_id, metadata])


def refuse_client(address: str | None, key: str) -> None:
    _REFUSED_CLIENTS.add(TOTALS)
    log(logging.WARNING, "client_refused", "its key is not in security.allowed", address=address, key=key)
