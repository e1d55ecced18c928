"""The publishing side: who has subscribed to what, and handing events to them and to the sinks."""

from collections import Counter
from collections.abc import Callable, Iterable

import zmq

from streamdet.daemon.loop import Loop
from streamdet.daemon.transport.sink_runner import SinkRunner
from streamdet.wire.events import TOPICS, SamplesEvent
from streamdet.wire.sockets import Socket

_SAMPLES = f"{SamplesEvent.topic}.".encode()
_ORDINARY = [f"{topic}.".encode() for topic in TOPICS if topic != SamplesEvent.topic]
_WELCOME = b'{"protocol":1}'
_MAX_TAPS = 10_000
_MAX_STATE_REQUESTS = 1000
_SUBSCRIPTIONS_PER_TURN = 1000
# The first byte of the messages in which an XPUB socket tells of its subscribers.
_UNSUBSCRIBE, _SUBSCRIBE = b"\0", b"\1"
_DONTWAIT = int(zmq.DONTWAIT)

OnPrefixes = Callable[[tuple[str, ...]], object]


def _topics(subscription: bytes) -> list[bytes]:
    """What a subscription is taken to mean. Only one that spells out "samples." gets raw samples.

    >>> _topics(b"a"), _topics(b"s"), _topics(b"samples.pump1 ")
    ([b'alarm.', b'ack.'], [b'state.'], [b'samples.pump1 '])
    """
    if b"." in subscription:
        return [subscription]
    return [topic for topic in _ORDINARY if topic.startswith(subscription)]


class Publisher:
    """`publish_states` is told whose states were asked for, and `tap_samples` whose samples are wanted.

    Both get prefixes of a stream's name with a space after it.
    """

    def __init__(
        self, socket: Socket, loop: Loop, publish_states: OnPrefixes, tap_samples: OnPrefixes
    ) -> None:
        self.sinks: list[SinkRunner] = []
        self._socket, self._loop = socket, loop
        self._publish_states, self._tap_samples = publish_states, tap_samples
        self._state_requests: set[str] = set()
        self._taps: Counter[str] = Counter()
        loop.watch(socket, self._read_subscriptions)

    def publish(self, messages: Iterable[bytes]) -> None:
        send, sinks = self._socket.send, self.sinks
        for message in messages:
            send(message, _DONTWAIT)
            for sink in sinks:
                sink.offer(message)

    def mirror(self, states: Iterable[bytes]) -> None:
        """Give state events only to the sinks that mirror them."""
        for message in states:
            for sink in self.sinks:
                sink.offer_state(message)

    def _read_subscriptions(self) -> None:
        for _ in range(_SUBSCRIPTIONS_PER_TURN):
            try:
                message = self._socket.recv(_DONTWAIT)
            except zmq.Again:
                return
            for topic in _topics(message[1:]):
                if message.startswith(_SUBSCRIBE):
                    self._subscribe(topic)
                elif message.startswith(_UNSUBSCRIBE):
                    self._unsubscribe(topic)

    def _subscribe(self, topic: bytes) -> None:
        self._socket.setsockopt(zmq.SUBSCRIBE, topic)
        # A subscription is a prefix of bytes, which may end within a character.
        kind, _, prefix = topic.decode(errors="ignore").partition(".")
        if kind == "welcome":
            self._socket.send(topic + _WELCOME, _DONTWAIT)
        elif kind == "state":
            # Gathered, as each answer goes through all streams and to all who listen to them.
            # Past the limit, the empty prefix asks for every stream.
            self._state_requests.add(prefix if len(self._state_requests) < _MAX_STATE_REQUESTS else "")
            self._loop.within(0.1, self._answer_state_requests)
        elif kind == "samples" and (prefix in self._taps or len(self._taps) < _MAX_TAPS):
            self._taps[prefix] += 1
            self._tap_samples(tuple(self._taps))

    def _unsubscribe(self, topic: bytes) -> None:
        self._socket.setsockopt(zmq.UNSUBSCRIBE, topic)
        if topic.startswith(_SAMPLES):
            self._taps -= Counter([topic.removeprefix(_SAMPLES).decode(errors="ignore")])
            self._tap_samples(tuple(self._taps))

    def _answer_state_requests(self) -> None:
        asked, self._state_requests = self._state_requests, set()
        self._publish_states(tuple(asked))
