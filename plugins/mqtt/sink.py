"""Events to a broker."""

import threading
from typing import Annotated, Any

import msgspec

from streamdet.errors import InputError
from streamdet.wire import Event

from .broker import Broker

# Levels and wildcards in a stream's name would reach other topics, or make the broker hang up.
_ESCAPES = str.maketrans({character: f"%{ord(character):02X}" for character in "%/+#"})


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
        self._client = client = given.client()
        self._started = False
        self._connected = threading.Event()
        self._trouble = "does not answer"
        client.reconnect_delay_set(1, 10)
        client.max_queued_messages_set(100)
        client.on_connect = self._on_connect
        client.on_connect_fail = self._on_connect_fail
        client.on_disconnect = lambda *_: self._connected.clear()

    def _on_connect_fail(self, client: object, userdata: object) -> None:
        self._trouble = "cannot be reached, or fails the TLS check"

    def _on_connect(
        self, client: object, userdata: object, flags: object, reason: Any, properties: object
    ) -> None:
        self._trouble = f"refused the connection: {reason}" if reason.is_failure else "has gone"
        if not reason.is_failure:
            self._connected.set()

    def send(self, event: Event) -> None:
        options = self._options
        if not self._started:
            self._started = True
            self._client.connect_async(*options.address)
            self._client.loop_start()
        if not self._connected.wait(options.timeout):
            raise ConnectionError(f"{options.title} {self._trouble}")
        topic = f"{options.prefix.rstrip('/')}/{event.topic}/{event.stream.translate(_ESCAPES)}"
        receipt = self._client.publish(topic, msgspec.json.encode(event), options.qos, options.retain)
        receipt.wait_for_publish(options.timeout)
        if not receipt.is_published():
            raise TimeoutError(f"{options.title} did not confirm an event in {options.timeout:g} s")

    def close(self) -> None:
        if self._started:
            self._client.disconnect()
            self._client.loop_stop()
