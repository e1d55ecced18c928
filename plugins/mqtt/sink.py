"""Events to a broker."""

import threading
from collections.abc import Collection
from typing import Annotated, Any

import msgspec

from streamdet.errors import InputError
from streamdet.wire import Event, StateEvent

from .broker import Broker
from .network import Network
from .retained import Publication, RetainedTopics, publication_of

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 10
_ONLINE, _OFFLINE = b'{"online":true}', b'{"online":false}'


class SinkOptions(Broker, frozen=True, kw_only=True):
    prefix: str = "streamdet"
    retain: bool = False
    timeout: Annotated[float, msgspec.Meta(gt=0, le=86400)] = 60


class MqttSink:
    """Publishes each event as JSON on PREFIX/KIND/STREAM, and waits for the broker to confirm it."""

    def __init__(self, **options: Any) -> None:
        self._options = given = msgspec.convert(options, SinkOptions)
        if not given.prefix.strip("/") or set(given.prefix) & set("+#\0"):
            raise InputError(
                f"prefix: {given.prefix!r} must be a topic without wildcards, such as plant/streamdet"
            )
        self._prefix = given.prefix.rstrip("/")
        self.mirrors_states = given.retain
        self._retained = RetainedTopics()
        self._client = client = given.client(given.client_id or "")
        self._network = Network(client)
        self._thread = threading.Thread(target=self._stay_connected, name="mqtt-sink", daemon=True)
        self._connected, self._closing = threading.Event(), threading.Event()
        self._trouble = "does not answer"
        client.on_connect = self._on_connect
        if given.retain:
            client.will_set(f"{self._prefix}/status", _OFFLINE, given.qos, retain=True)

    def _stay_connected(self) -> None:
        pause = _FIRST_PAUSE_SECONDS
        while not self._closing.is_set():
            try:
                with self._network.lock:
                    self._client.connect(*self._options.address)
            except OSError as error:
                self._trouble = f"cannot be reached: {error}"
            else:
                while not self._closing.is_set() and self._network.turn():
                    pause = _FIRST_PAUSE_SECONDS if self._connected.is_set() else pause
                self._connected.clear()
                self._network.hang_up()
            self._closing.wait(pause)
            pause = min(_LONGEST_PAUSE_SECONDS, 2 * pause)

    def _on_connect(
        self, client: object, userdata: object, flags: object, reason: Any, properties: object
    ) -> None:
        self._trouble = f"refused the connection: {reason}" if reason.is_failure else "has gone"
        if not reason.is_failure:
            if self._options.retain:  # A broker that has restarted may have forgotten all.
                for each in [*self._retained.all(), Publication("status", _ONLINE, True)]:
                    self._start_publishing(each)
            self._connected.set()

    def send(self, event: Event) -> None:
        self._await_connection()
        with self._network.lock:
            retain = self._options.retain
            publications = self._retained.follow(event) if retain else [publication_of(event, False)]
        self._publish(publications)

    def mirror(self, state: StateEvent, topics: Collection[str]) -> None:
        self._await_connection()
        with self._network.lock:
            publications = self._retained.mirror(state, topics)
        self._publish(publications)

    def _await_connection(self) -> None:
        if self._thread.ident is None:
            self._thread.start()
        if not self._connected.wait(self._options.timeout):
            raise ConnectionError(f"{self._options.title} {self._trouble}")

    def _start_publishing(self, what: Publication) -> Any:
        topic = f"{self._prefix}/{what.topic}"
        return self._client.publish(topic, what.payload, self._options.qos, what.retain)

    def _publish(self, publications: list[Publication]) -> None:
        options = self._options
        with self._network.lock:
            receipts = [self._start_publishing(each) for each in publications]
        for receipt in receipts:
            receipt.wait_for_publish(options.timeout)
            if not receipt.is_published():
                raise TimeoutError(f"{options.title} did not confirm an event in {options.timeout:g} s")

    def close(self) -> None:
        try:
            if self._options.retain and self._connected.is_set():
                with self._network.lock:
                    farewell = self._retained.farewell()
                self._publish([Publication("status", _OFFLINE, True), *farewell])
        finally:
            self._closing.set()
        if self._connected.is_set():
            self._thread.join(self._options.timeout)
