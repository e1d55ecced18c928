"""Samples from a broker."""

import logging
import re
import threading
import time
from collections.abc import Callable
from functools import lru_cache, partial
from typing import Any, NamedTuple

import msgspec

from streamdet.daemon.logs import log
from streamdet.daemon.plugins import SOURCE_IDENTITY
from streamdet.errors import InputError
from streamdet.wire import stream_of
from streamdet.wire.codec import MAX_BYTES

from ..payloads import FieldNames, PayloadReader, encoder
from .broker import Broker, Client, topic_matches_sub
from .network import Network

_FILTER = re.compile(r"(([^/+#\0]*|\+)/)*([^/+#\0]*|\+|#)")
# A shared subscription: what follows is the filter. `$queue` is the short form of some brokers.
_SHARED = re.compile(r"^(\$share/[^/+#]+|\$queue)/")
_MAX_STREAMS_HEARD = 100_000
_TOPICS_KEPT, _LONGEST_TOPIC_KEPT = 16_384, 256
_LONGEST_CLIENT_ID = 23  # that every broker must take
_log = logging.getLogger("streamdet.mqtt")
_subscriptions: dict[tuple[tuple[str, int], str], str] = {}
"""The topic of each session, by broker and client id, so that the source after a reload can end it."""


class SourceOptions(Broker, frozen=True, kw_only=True):
    topic: str = "streamdet/samples/#"
    topic_per_tag: bool = False
    fields: FieldNames | None = None
    time_field: str | None = None


class _Topic(NamedTuple):
    is_wanted: bool
    stream: str
    """The levels that the filter's wildcards matched, or the last level if it has none."""
    tag: str | None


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
        if given.topic_per_tag and given.fields:
            raise InputError("topic_per_tag takes each channel's name from its topic, so give no fields")
        self._payloads = PayloadReader(given.fields, given.time_field, partial(_log.warning, "%s"))
        self._told_of_session = False
        self._kept_topic = lru_cache(_TOPICS_KEPT)(self._read_topic)
        given.client("")  # Raises now if a password or a certificate cannot be used.

    def run(self, deliver: Callable[[bytes], None], stopping: threading.Event) -> None:
        """Raises when the connection fails, so that the daemon counts and logs it, and calls again."""
        options, identity = self._options, SOURCE_IDENTITY.get()
        own_id = identity and f"streamdet{identity}"[:_LONGEST_CLIENT_ID]
        client = options.client(client_id := own_id if options.client_id is None else options.client_id)
        network, session = Network(client), (options.address, client_id)
        refusals: list[str] = []
        heard: set[str] = set()
        is_resumed = False

        def connected(client: Client, userdata: object, flags: Any, reason: Any, properties: object) -> None:
            nonlocal is_resumed
            if reason.is_failure:
                refusals.append(f"refused the connection: {reason}")
                return
            is_resumed = flags.session_present
            client.subscribe(options.topic, options.qos)
            if is_resumed and (earlier := _subscriptions.get(session, options.topic)) != options.topic:
                client.unsubscribe(earlier)
            _subscriptions[session] = options.topic

        def subscribed(client: Client, userdata: object, mid: int, reasons: Any, properties: object) -> None:
            refusals.extend(f"refused the topic {options.topic}" for reason in reasons if reason.is_failure)

        def received(client: Client, userdata: object, message: Any) -> None:
            # A kept session keeps its earlier subscriptions too, and MQTT has no way to list them.
            if not self._meaning(topic := message.topic).is_wanted:
                self._tell_of_session(topic)
            # A retained message is an old one, which the broker repeats at every subscription.
            elif not message.retain:
                for frame in self.frames(
                    topic, message.payload, None if is_resumed and message.qos else heard
                ):
                    deliver(frame)

        client.on_connect, client.on_subscribe, client.on_message = connected, subscribed, received
        try:
            client.connect(*options.address)
        except OSError as error:
            raise ConnectionError(f"cannot reach {options.title}: {error}") from None
        try:
            while not stopping.is_set():
                if not network.turn() or refusals:
                    raise ConnectionError(f"{options.title} {refusals[0] if refusals else 'has gone'}")
        finally:
            network.hang_up()
            # At QoS 2 the broker has been told of these, and sends no more than their release.
            for message in list(client._in_messages.values()):
                received(client, None, message)

    def _tell_of_session(self, topic: str) -> None:
        if not self._told_of_session:
            self._told_of_session = True
            _log.warning(
                "ignoring %r and all else outside %r, which the broker sends for an earlier subscription: "
                "choose a new client_id to end that",
                topic[:200],
                self._options.topic,
            )

    def frames(self, topic: str, payload: bytes, heard: set[str] | None) -> list[bytes]:
        """`payload` as wire messages. For one that makes none, a frame that the daemon refuses and counts.

        `heard` has the streams of this connection: samples may have been lost before the first of each,
        which only a `seq` or a `time` would show. It is None if the broker has kept all for this client.
        """
        _, named, tag = self._meaning(topic)
        try:
            messages = self._payloads.messages(payload, tag)
        except InputError as error:
            log(logging.WARNING, "mqtt_refused", str(error), topic=topic[:200])
            return [payload if len(payload) > MAX_BYTES else b""]
        encode, known, frames = encoder(payload), {"stream": named, "sent": time.time()}, []
        for message in messages:
            frame = encode(known | message)
            if heard is not None and "seq" not in message and "time" not in message:
                stream = stream_of(frame) if "stream" in message else named
                if stream not in heard:
                    if len(heard) < _MAX_STREAMS_HEARD:
                        heard.add(stream)
                    frame = encode(known | message | {"gap": True})
            frames.append(frame)
        return frames

    def _meaning(self, topic: str) -> _Topic:
        return self._kept_topic(topic) if len(topic) <= _LONGEST_TOPIC_KEPT else self._read_topic(topic)

    def _read_topic(self, topic: str) -> _Topic:
        levels = topic.split("/")
        tag = levels.pop() if self._options.topic_per_tag else None
        matched = [level for place, level in enumerate(levels) if place not in self._fixed_levels]
        return _Topic(topic_matches_sub(self._filter, topic), "/".join(matched) or "".join(levels[-1:]), tag)
