"""Where a client finds the daemon, and waiting for it without leaving the user in the dark."""

import re
import time
from collections.abc import Callable, Sequence
from pathlib import Path

import msgspec

from streamdet.daemon.config.reading import read_config
from streamdet.daemon.config.schema import Config
from streamdet.errors import InputError
from streamdet.wire import DeliveryError, Keys, Subscriber

Say = Callable[[str], None]
"""Tells the user one sentence."""
Report = Callable[[str, float], None]
"""Shows progress: the stage, and the share that is done."""

_QUIET_SECONDS = 1.5


class Address(msgspec.Struct, frozen=True):
    """The endpoints to connect to. `config` has them as the daemon binds them."""

    ingest: str
    publish: str
    keys: Keys | None
    config: Config

    def subscribe(self, streams: Sequence[str] | None, *topics: str) -> Subscriber:
        return Subscriber(self.publish, streams=streams, topics=topics, keys=self.keys)

    @property
    def advice(self) -> str:
        """What to check when nothing answers. A daemon that refuses a client's key does so in silence."""
        keys = "that it allows this key" if self.keys else "give --key and --server-key if it asks for keys"
        return f"check that `streamdet serve` is running there, and {keys}"


def find_daemon(
    config: Path | None = None,
    ingest: str | None = None,
    publish: str | None = None,
    key: Path | None = None,
    server_key: Path | None = None,
) -> Address:
    """The daemon that these options name. Without a config, a TCP endpoint implies its neighbour.

    >>> find_daemon(ingest="tcp://plant:7000").publish
    'tcp://plant:7001'
    """
    if (key is None) != (server_key is None):
        raise InputError("give both --key, this client's secret key, and --server-key, the daemon's .pub")
    if config is None:
        ingest, publish = ingest or _neighbour(publish, -1), publish or _neighbour(ingest, 1)
    settings = read_config(config, ingest=ingest, publish=publish)
    keys = Keys.load(key, server_key) if key and server_key else None
    return Address(_reachable(settings.ingest), _reachable(settings.publish), keys, settings)


def _neighbour(endpoint: str | None, step: int) -> str | None:
    """The TCP endpoint whose port is `step` from that of `endpoint`."""
    found = re.fullmatch(r"(tcp://.+:)([0-9]{1,5})", endpoint or "")
    return f"{found[1]}{port}" if found and 0 < (port := int(found[2]) + step) < 65536 else None


def _reachable(endpoint: str) -> str:
    """Where to connect to an endpoint that may be bound to every interface.

    >>> _reachable("tcp://*:5555")
    'tcp://127.0.0.1:5555'
    """
    return re.sub(r"^tcp://(\*|0\.0\.0\.0):", "tcp://127.0.0.1:", endpoint).replace("[::]", "[::1]")


def await_daemon(answered: Callable[[float], bool], address: Address, timeout: float, say: Say) -> None:
    """Return once `answered(seconds to wait)` is true, or raise after `timeout` seconds."""
    deadline = time.monotonic() + timeout
    if answered(min(timeout, _QUIET_SECONDS)):
        return
    if timeout > _QUIET_SECONDS:
        say(f"waiting for a daemon at {address.publish}: {address.advice}")
    while (left := deadline - time.monotonic()) > 0:
        if answered(min(left, 1)):
            return
    raise DeliveryError(f"no daemon answered at {address.publish} in {timeout:g} s: {address.advice}")
