"""A client that receives what a daemon publishes."""

import secrets
import time
from collections import deque
from collections.abc import Iterable, Iterator
from typing import Self

import zmq

from streamdet.common.addresses import PUBLISH
from streamdet.errors import InputError
from streamdet.wire.codec import check_name
from streamdet.wire.events import TOPICS, Event, decode_event
from streamdet.wire.keys import Keys
from streamdet.wire.sockets import connect


class Subscriber:
    """Events of the given `topics`, from the named `streams` or from all. Use it from one thread.

    It reconnects by itself, and with the topic "state" it then learns where each stream stands.
    """

    def __init__(
        self,
        publish: str = PUBLISH,
        *,
        streams: Iterable[str] | None = None,
        topics: Iterable[str] = ("decision", "alarm", "state"),
        keys: Keys | None = None,
    ) -> None:
        names = {streams} if isinstance(streams, str) else set(streams or ())
        kinds = {topics} if isinstance(topics, str) else set(topics)
        for name in names:
            check_name(name)
        if unknown := kinds.difference(TOPICS):
            raise InputError(f"there is no topic {min(unknown)!r}: choose from {', '.join(TOPICS)}")
        self.connections = 0
        """How many times a daemon has confirmed the subscriptions."""
        self._early: deque[Event] = deque()
        self._welcome = f"welcome.{secrets.token_hex(8)} ".encode()
        self._socket = connect(zmq.SUB, publish, keys, queue=100_000)
        for kind in kinds:
            for ending in [f"{name} " for name in names] or [""]:
                self._socket.subscribe(f"{kind}.{ending}")
        self._socket.subscribe(self._welcome)

    def wait(self, timeout: float = 10) -> bool:
        """Wait until the daemon has confirmed the subscriptions; False if it has not in `timeout` seconds."""
        deadline = time.monotonic() + timeout
        while not self.connections and self._ready(deadline):
            if event := self._read():
                self._early.append(event)
        return self.connections > 0

    def receive(self, timeout: float | None = None) -> Event | None:
        """The next event, or None if there is none within `timeout` seconds."""
        if self._early:
            return self._early.popleft()
        deadline = None if timeout is None else time.monotonic() + timeout
        while self._ready(deadline):
            if event := self._read():
                return event
        return None

    def _ready(self, deadline: float | None) -> bool:
        if self._socket.get(zmq.EVENTS):
            return True
        milliseconds = None if deadline is None else max(0, round(1000 * (deadline - time.monotonic())))
        return bool(self._socket.poll(milliseconds))

    def _read(self) -> Event | None:
        encoded = self._socket.recv()
        if encoded.startswith(self._welcome):
            self.connections += 1
            return None
        return decode_event(encoded)

    def __iter__(self) -> Iterator[Event]:
        return iter(self.receive, None)

    def close(self) -> None:
        self._socket.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()
