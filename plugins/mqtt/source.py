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
from streamdet.daemon.plugins import SOURCE_IDENTITY, deliver_all
from streamdet.errors import InputError
from streamdet.recordings.readings import Fields
from streamdet.wire import stream_of
from streamdet.wire.batches import Messages
from streamdet.wire.bundles import from_outside
from streamdet.wire.codec import MAX_BYTES
from streamdet.wire.payloads import PayloadReader, encoder_for, stream_named

from .broker import Broker, topic_matches_sub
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
    setpoints: tuple[str, ...] = ()


class _Topic(NamedTuple):
    is_wanted: bool
    stream: str
    """The levels that are marked, or else those that the wildcards matched, or else the last."""
    tag: str | None


class MqttSource:
    """Hands each payload of `topic` to the daemon, which counts and refuses the bad ones."""

    def __init__(self, **options: Any) -> None:
        self.payloads = PayloadReader(options, partial(_log.warning, "%s"))
        self._options = given = msgspec.convert(options, SourceOptions)
        self._subscription = given.topic.replace("{stream}", "+").replace("{tag}", "+")
        self._filter = _SHARED.sub("", self._subscription)
        self._levels = _SHARED.sub("", given.topic).split("/")
        if not self._filter or not _FILTER.fullmatch(self._filter) or self._filter.startswith("$share/"):
            raise InputError(
                f"topic: {given.topic!r} is not a filter: write it like plant/+/accel or plant/#"
            )
        has_tags = given.topic_per_tag or "{tag}" in self._levels
        if has_tags and self.payloads.options.fields:
            raise InputError("each channel's name is taken from its topic, so give no fields")
        if given.setpoints and not has_tags:
            raise InputError("setpoints are tags that have a topic each: mark its level with {tag}")
        self._setpoints: dict[str, dict[str, float]] = {}
        """By stream, the last value of each setpoint."""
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
        self.payloads.batches.forget()  # Each stream's first message must pass by `heard`.
        is_resumed = False

        def connected(client: Any, userdata: object, flags: Any, reason: Any, properties: object) -> None:
            nonlocal is_resumed
            if reason.is_failure:
                refusals.append(f"refused the connection: {reason}")
                return
            is_resumed = flags.session_present
            client.subscribe(topic := self._subscription, options.qos)
            if is_resumed and (earlier := _subscriptions.get(session, topic)) != topic:
                client.unsubscribe(earlier)
            _subscriptions[session] = topic

        def subscribed(client: object, userdata: object, mid: int, reasons: Any, properties: object) -> None:
            refusals.extend(f"refused the topic {options.topic}" for reason in reasons if reason.is_failure)

        def received(client: object, userdata: object, message: Any) -> None:
            # A kept session keeps its earlier subscriptions too, and MQTT has no way to list them.
            if not (meaning := self.meaning(topic := message.topic)).is_wanted:
                self.payloads.tell_once(
                    "session",
                    f"ignoring {topic[:200]!r} and all else outside {options.topic!r}, which the broker "
                    "sends for an earlier subscription: choose a new client_id to end that",
                )
            # A retained message is an old one, which the broker repeats at every subscription.
            elif message.retain and meaning.tag not in options.setpoints:
                advice = ": list a tag that stands until it is changed in `setpoints`" * bool(meaning.tag)
                text = f"ignoring retained messages, such as that on {topic[:200]!r}{advice}"
                self.payloads.tell_once("retained", text)
            else:
                is_kept = is_resumed and message.qos
                deliver_all(deliver, self.messages(topic, message.payload, None if is_kept else heard))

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

    def messages(self, topic: str, payload: bytes, heard: set[str] | None) -> list[bytes]:
        """`payload` as wire messages. A bad one gives a message that the daemon refuses, and so counts.

        `heard` has the streams of this connection: samples may have been lost before the first of each,
        which only a `seq` or a `time` would show. It is None if the broker has kept all for this client.
        """
        _, named, tag = self.meaning(topic)
        try:
            found = self.payloads.read(payload, named, tag)
        except InputError as error:
            log(logging.WARNING, "mqtt_refused", str(error), topic=topic[:200])
            return [from_outside(payload) if len(payload) > MAX_BYTES else b""]
        if tag and self._options.setpoints:
            found = self._with_setpoints(found, named, tag)
        encode, known = encoder_for(payload), {"stream": named, "sent": time.time()}

        def encoded(fields: Fields) -> bytes:
            message = encode(known | fields)
            if heard is None or "seq" in fields or "time" in fields:
                return message
            if (stream := stream_of(message) if "stream" in fields else named) in heard:
                return message
            if len(heard) < _MAX_STREAMS_HEARD:
                heard.add(stream)
            return encode(known | fields | {"gap": True})

        return [each if isinstance(each, bytes) else encoded(each) for each in found]

    def _with_setpoints(self, messages: list[Any], stream: str, tag: str) -> Messages:
        """A setpoint is added to each of its stream's other readings, so it lasts while those come."""
        if tag in self._options.setpoints:
            if messages and (stream in self._setpoints or len(self._setpoints) < _MAX_STREAMS_HEARD):
                self._setpoints.setdefault(stream, {})[tag] = messages[-1]["samples"][-1][0]
            return []
        held = self._setpoints.get(stream, {})
        for each in messages:
            each["channels"] += held
            each["samples"] = [[*row, *held.values()] for row in each["samples"]]
        return messages

    def meaning(self, topic: str) -> _Topic:
        return self._kept_topic(topic) if len(topic) <= _LONGEST_TOPIC_KEPT else self._read_topic(topic)

    def _read_topic(self, topic: str) -> _Topic:
        levels = topic.split("/")
        roles = [*self._levels, *["#"] * len(levels)]  # The filter's last level may match many.

        def matched(*wanted: str) -> list[str]:
            return [level for level, role in zip(levels, roles, strict=False) if role in wanted]

        tag = "/".join(matched("{tag}")) or (levels.pop() if self._options.topic_per_tag else None)
        stream = stream_named(*matched("{stream}") or matched("+", "#")) or stream_named(*levels[-1:])
        return _Topic(topic_matches_sub(self._filter, topic), stream, tag)
