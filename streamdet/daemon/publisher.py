"""The publishing side: who has subscribed to what, and handing events to them and to the sinks."""

from collections import Counter
from collections.abc import Callable, Iterable

import msgspec
import zmq

from streamdet.daemon.loop import Loop
from streamdet.daemon.plugins import Plugins
from streamdet.wire.events import Welcome
from streamdet.wire.sockets import Socket

_ORDINARY = (b"decision.", b"alarm.", b"state.", b"ack.")
_SAMPLES = b"samples."
_MAX_TAPS = 10_000
_NOBLOCK = int(zmq.DONTWAIT)

Prefixes = Callable[[tuple[str, ...]], object]


def _topics(subscription: bytes) -> list[bytes]:
    """What a subscription is taken to mean. Only one that spells out "samples." gets raw samples.

    >>> _topics(b"a"), _topics(b"s"), _topics(b"samples.pump1 ")
    ([b'alarm.', b'ack.'], [b'state.'], [b'samples.pump1 '])
    """
    if b"." in subscription:
        return [subscription]
    return [topic for topic in _ORDINARY if topic.startswith(subscription)]


class Publisher:
    """`announce` is told which streams' states were asked for, and `tap` whose samples are wanted.

    Both get prefixes of a stream's name with a space after it.
    """

    def __init__(
        self, socket: Socket, loop: Loop, plugins: Plugins, announce: Prefixes, tap: Prefixes
    ) -> None:
        self._socket, self._loop, self._plugins = socket, loop, plugins
        self._announce, self._tap = announce, tap
        self._asked: set[str] = set()
        self._taps: Counter[str] = Counter()
        # pyzmq's own `send` is a wrapper in Python around this.
        self._send = super(zmq.Socket, socket).send
        loop.watch(socket, self.read_subscriptions)

    def publish(self, frames: Iterable[bytes]) -> None:
        send, sinks = self._send, self._plugins.sinks
        for frame in frames:
            send(frame, _NOBLOCK)
            for sink in sinks:
                sink.offer(frame)

    def read_subscriptions(self) -> None:
        for _ in range(1000):
            try:
                frame = self._socket.recv(_NOBLOCK)
            except zmq.Again:
                return
            if frame[:1] in (b"\0", b"\1"):
                for topic in _topics(frame[1:]):
                    (self._subscribe if frame[0] else self._unsubscribe)(topic)

    def _subscribe(self, topic: bytes) -> None:
        self._socket.setsockopt(zmq.SUBSCRIBE, topic)
        kind, _, prefix = topic.decode(errors="ignore").partition(".")
        if kind == "welcome":
            self._send(topic + msgspec.json.encode(Welcome()), _NOBLOCK)
        elif kind == "state":
            # Gathered, as each answer goes through all streams and to all who listen to them.
            self._asked.add(prefix if len(self._asked) < 1000 else "")
            self._loop.within(0.1, self._answer)
        elif kind == "samples" and (prefix in self._taps or len(self._taps) < _MAX_TAPS):
            self._taps[prefix] += 1
            self._tap(tuple(self._taps))

    def _unsubscribe(self, topic: bytes) -> None:
        self._socket.setsockopt(zmq.UNSUBSCRIBE, topic)
        if topic.startswith(_SAMPLES):
            self._taps -= Counter([topic.removeprefix(_SAMPLES).decode(errors="ignore")])
            self._tap(tuple(self._taps))

    def _answer(self) -> None:
        asked, self._asked = self._asked, set()
        self._announce(tuple(asked))
