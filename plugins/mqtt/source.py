"""Samples from a broker."""

import logging
import re
import threading
from collections.abc import Callable
from typing import Annotated, Any

import msgspec

from streamdet.errors import InputError
from streamdet.wire import stream_of
from streamdet.wire.codec import MAX_BYTES, standard_json

from .broker import Broker, Client, topic_matches_sub

_FILTER = re.compile(r"(([^/+#\0]*|\+)/)*([^/+#\0]*|\+|#)")
# A shared subscription: what follows is the filter. `$queue` is the short form of some brokers.
_SHARED = re.compile(r"^(\$share/[^/+#]+|\$queue)/")
_MAX_STREAMS_HEARD = 100_000
_Fields = dict[str, msgspec.Raw]
_log = logging.getLogger("streamdet.mqtt")


class SourceOptions(Broker, frozen=True, kw_only=True):
    topic: str = "streamdet/samples/#"
    fields: Annotated[list[str], msgspec.Meta(min_length=1)] | None = None


class MqttSource:
    """Hands each payload of `topic` to the daemon, which counts and refuses the bad ones."""

    def __init__(self, **options: Any) -> None:
        self._options = given = msgspec.convert(options, SourceOptions)
        self._filter = _SHARED.sub("", given.topic)
        if not self._filter or not _FILTER.fullmatch(self._filter) or self._filter.startswith("$share/"):
            raise InputError(
                f"topic: {given.topic!r} is not a filter: write it like plant/+/accel or plant/#"
            )
        self._fixed_levels = {
            place for place, level in enumerate(self._filter.split("/")) if level not in ("+", "#")
        }
        self._unseen_fields = set(given.fields or ())
        self._told: set[str] = set()
        given.client()  # Raises now if a password or a certificate cannot be used.

    def run(self, deliver: Callable[[bytes], None], stopping: threading.Event) -> None:
        """Raises when the connection fails, so that the daemon counts and logs it, and calls again."""
        options, client = self._options, self._options.client()
        refusals: list[str] = []
        heard: set[str] = set()

        def connected(
            client: Client, userdata: object, flags: object, reason: Any, properties: object
        ) -> None:
            if reason.is_failure:
                refusals.append(f"refused the connection: {reason}")
            else:
                client.subscribe(options.topic, options.qos)

        def subscribed(client: Client, userdata: object, mid: int, reasons: Any, properties: object) -> None:
            refusals.extend(f"refused the topic {options.topic}" for reason in reasons if reason.is_failure)

        def received(client: Client, userdata: object, message: Any) -> None:
            # A kept session keeps its earlier subscriptions too, and MQTT has no way to list them.
            if not topic_matches_sub(self._filter, message.topic):
                self._tell_once(
                    "session",
                    f"ignoring {message.topic[:200]!r} and all else outside {options.topic!r}, which the "
                    "broker sends for an earlier subscription: choose a new client_id to end that",
                )
            # A retained message is an old one, which the broker repeats at every subscription.
            elif not message.retain:
                deliver(self.frame(message.topic, message.payload, heard))

        client.on_connect, client.on_subscribe, client.on_message = connected, subscribed, received
        try:
            client.connect(*options.address)
        except OSError as error:
            raise ConnectionError(f"cannot reach {options.title}: {error}") from None
        try:
            while not stopping.is_set():
                if client.loop(0.1) or refusals:
                    raise ConnectionError(f"{options.title} {refusals[0] if refusals else 'has gone'}")
        finally:
            client.disconnect()

    def _tell_once(self, subject: str, text: str) -> None:
        if subject not in self._told:
            self._told.add(subject)
            _log.warning("%s", text)

    def frame(self, topic: str, payload: bytes, heard: set[str]) -> bytes:
        """`payload` as a wire message. One that cannot be made into one is passed on as it is.

        `heard` has the streams of this connection: samples may have been lost before the first of each.
        """
        text = payload.lstrip()[:1] in (b"{", b"[")
        codec: Any = msgspec.json if text else msgspec.msgpack
        if len(payload) > MAX_BYTES:
            return payload
        try:
            message = self._message(payload, codec)
        except (ValueError, RecursionError):
            return payload
        message.setdefault("stream", self._stream(topic))
        frame: bytes = codec.encode(message)
        if "seq" in message or (stream := stream_of(frame)) in heard:
            return frame
        if len(heard) < _MAX_STREAMS_HEARD:
            heard.add(stream)
        return bytes(codec.encode(message | {"gap": True}))

    def _message(self, payload: bytes, codec: Any) -> dict[str, Any]:
        if codec is msgspec.json:
            payload = standard_json(payload)
        # Walking it first shows a forged array length to be false, before memory is reserved for it.
        codec.decode(payload, type=msgspec.Raw)
        found = codec.decode(payload, type=_Fields | list[msgspec.Raw])
        if isinstance(found, list):
            flat = bool(found) and not isinstance(codec.decode(found[0]), list)
            return {"samples": [found] if flat else found}
        if fields := self._options.fields:
            return {"samples": [self._reading(found, fields, codec)]}
        return dict(found)

    def _reading(self, found: _Fields, fields: list[str], codec: Any) -> list[msgspec.Raw | None]:
        """A field that no payload has had yet is probably misspelt. A payload with none is no reading."""
        values = [_field(found, name, codec) for name in fields]
        if self._unseen_fields:
            self._unseen_fields -= {
                name for name, value in zip(fields, values, strict=True) if value is not None
            }
            for name in sorted(self._unseen_fields):
                keys = f"{list(found)!s:.200}"
                self._tell_once(f"field {name}", f"fields: the payload has no {name!r}; its keys are {keys}")
        if all(value is None for value in values):
            raise ValueError("none of the fields")
        return values

    def _stream(self, topic: str) -> str:
        """The levels that the filter's wildcards matched, or the last level if it has none."""
        levels = topic.split("/")
        matched = [level for place, level in enumerate(levels) if place not in self._fixed_levels]
        return "/".join(matched) or levels[-1]


def _field(found: _Fields, name: str, codec: Any) -> msgspec.Raw | None:
    """`acc.x` is that key, or the key `x` within `acc`. None, a missing value, if there is neither."""
    outer, _, inner = name.partition(".")
    if name in found or outer not in found:
        return found.get(name)
    return _field(codec.decode(found[outer], type=_Fields | None) or {}, inner, codec)
