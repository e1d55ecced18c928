"""The contracts of sources and sinks, and making one from its entry in the config.

A plugin is an entry point in the group `streamdet.sources` or `streamdet.sinks`. It names a callable,
usually a class, that takes the config's `options` as keyword arguments and returns a `Source` or a `Sink`.
That call checks the options and raises if they are wrong. It must not connect to anything or start a
thread, as checking a config makes it too.
"""

import threading
from collections.abc import Callable, Collection
from contextvars import ContextVar
from typing import Any, Protocol, runtime_checkable

from streamdet.common.registry import load_plugin
from streamdet.daemon.config.schema import PluginConfig
from streamdet.errors import InputError
from streamdet.wire.bundles import unbundled
from streamdet.wire.events import Event, StateEvent

SOURCE_IDENTITY = ContextVar("SOURCE_IDENTITY", default="")
"""On the thread of a source's `run`: hexadecimal text that is this source's alone, across reloads and
restarts, for a broker to know it by. It is empty if the daemon keeps no state."""
HAS_RULE: ContextVar[Callable[[str], bool]] = ContextVar("HAS_RULE", default=bool)
"""On that thread too: whether a rule of the config takes a stream, so that its sender can be told."""
PAGES_URL: ContextVar[str | None] = ContextVar("PAGES_URL", default=None)
"""On a sink's thread: where people reach the live pages, with no slash at its end; None if there are none."""
IS_SILENCED: ContextVar[Callable[[str], bool]] = ContextVar("IS_SILENCED", default=lambda stream: False)
"""On that thread too: whether a stream is silenced. Its alarms are then held back, but not its states."""

REJECTING_STATUSES = (400, 409, 413, 422)
"""The HTTP statuses that may be about the event. Others, such as 401 and 404, are about the set-up."""


@runtime_checkable
class Source(Protocol):
    def run(self, deliver: Callable[[bytes], None], stopping: threading.Event) -> None:
        """Pass wire messages (docs/protocol.md) to `deliver` until `stopping` is set.

        Called on a thread of its own. `deliver` may be called from any thread, and waits while the daemon
        is behind. If this raises, it is called again after a pause; if it returns, the source is finished.
        What it has acknowledged when `stopping` is set, it should still deliver: the daemon waits for that.
        """


class EventRefusedError(ConnectionError):
    """For a sink to raise when its receiver will never take this event, so that trying again is useless."""


class EventRejectedError(ConnectionError):
    """For a sink to raise when its receiver rejects an event, which may be the fault of either.

    An alarm then waits, and is given up only if the receiver takes a later one and still rejects this.
    """


@runtime_checkable
class Sink(Protocol):
    def send(self, event: Event) -> None:
        """Pass on one event. Called in order, on a thread of the sink's own, so it may block and retry.

        If this raises, it is counted as a failure. An alarm is then offered again after a pause, unless the
        error is an `EventRefusedError`. After any other event the next one follows.
        """

    def close(self) -> None:
        """Called once, after the last `send` and on its thread. A stopping daemon waits only briefly."""


@runtime_checkable
class StateMirror(Protocol):
    """A sink whose receiver shows how things stand, as a broker does with retained messages."""

    mirrors_states: bool

    def mirror(self, state: StateEvent, topics: Collection[str]) -> None:
        """Take a stream's state: at the start, and whenever its decision or its alarms have changed.

        It is called in place of `send`, whatever the sink's `topics` are, and ahead of the events that wait.
        If this raises, the stream's latest state is offered again after a pause, unless the error is an
        `EventRejectedError`.
        """


def deliver_all(deliver: Callable[[bytes], None], messages: list[bytes]) -> None:
    """The same as calling a source's `deliver` with each message, but quicker. Bundles may be among them."""
    if extend := getattr(deliver, "extend", None):
        extend(messages)
    else:
        for encoded in messages:
            for message in unbundled(encoded):
                deliver(message)


def create_plugin(key: str, index: int, settings: PluginConfig, contract: type) -> Any:
    """The plugin of entry `index` under `key`, which is "sources" or "sinks"."""
    place = f"{key}[{index}]"
    try:
        plugin = load_plugin(key, settings.plugin)(**settings.options)
    except Exception as error:
        raise InputError(f"{place} ({settings.plugin}): {error}") from None
    if not isinstance(plugin, contract):
        raise InputError(f"{place}: {settings.plugin!r} lacks the methods of a {contract.__name__.lower()}")
    return plugin
