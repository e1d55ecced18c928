"""Taking a daemon's place at its endpoints, to record streams for which there is no model yet."""

import time
from collections import Counter
from collections.abc import Callable

import zmq

from streamdet.daemon.clips import tapped
from streamdet.daemon.config import Config
from streamdet.daemon.endpoints import Endpoints, read_access
from streamdet.daemon.loop import Loop
from streamdet.daemon.plugins import Plugins
from streamdet.daemon.publisher import Publisher
from streamdet.daemon.stream import Stream
from streamdet.wire import Ack, Message, MessageError, SamplesEvent, decode, decode_event, encode_event

_ACK_SECONDS = 1.0
_BATCH = 256


class Listener:
    """Keeps each stream in order as a daemon does, and acknowledges what `save` has put on disk.

    `take` gets the accepted samples, and `refuse` the cause of each refused message.
    """

    def __init__(
        self,
        config: Config,
        take: Callable[[SamplesEvent], None],
        refuse: Callable[[str], None],
        save: Callable[[], None],
    ) -> None:
        self._limits, self._take, self._refuse, self._save = config.limits, take, refuse, save
        self._loop = Loop()
        self._endpoints = Endpoints(config, read_access(config), self._loop, Counter())
        self._publisher = Publisher(self._endpoints.publish, self._loop, Plugins(_ignore), _ignore, _ignore)
        self._streams: dict[str, Stream] = {}
        self._unacknowledged: dict[str, Stream] = {}
        self._refusals: dict[str, tuple[int | None, str]] = {}
        self._loop.watch(self._endpoints.ingest, self._read)

    def turn(self, seconds: float) -> None:
        """Handle what has come, or wait up to `seconds` for something."""
        self._loop.within(seconds, _ignore)
        self._loop.turn(wait=True)

    def _read(self) -> None:
        ingest = self._endpoints.ingest
        for _ in range(_BATCH):
            if not ingest.get(zmq.EVENTS):
                return
            frame, *others = ingest.recv_multipart()
            try:
                if others:
                    raise MessageError("multipart", "a message must be one frame")
                self._receive(decode(frame, self._limits.message_bytes))
            except MessageError as error:
                self._refuse(str(error))

    def _receive(self, message: Message) -> None:
        if message.stream not in self._streams:
            if len(self._streams) >= self._limits.streams:
                raise MessageError("streams", f"there are already {len(self._streams):,} streams")
            self._streams[message.stream] = Stream(message.stream, None)
        stream, now = self._streams[message.stream], time.time()
        outcome = stream.receive(message, now)
        if outcome.error:
            self._refusals[stream.name] = message.seq, str(outcome.error)
            self._refuse(f"{stream.name}: {outcome.error}")
        elif outcome.fate == "accepted" and message.samples is not None:
            frames = list(tapped(stream, message, message.samples, outcome.gap, now))
            self._publisher.publish(frames)
            for event in map(decode_event, frames):
                assert isinstance(event, SamplesEvent)
                self._take(event)
        if message.run is None or message.seq is None:
            return
        if outcome.resend_from is not None:
            self._publisher.publish([encode_event(Ack(stream.name, message.run, -1, outcome.resend_from))])
        else:
            self._unacknowledged[stream.name] = stream
            self._loop.within(0 if outcome.fate == "probe" else _ACK_SECONDS, self._acknowledge)

    def _acknowledge(self) -> None:
        self._save()
        streams, self._unacknowledged = self._unacknowledged, {}
        for name, stream in streams.items():
            if stream.run is not None and stream.expected is not None:
                refused, error = self._refusals.pop(name, (None, None))
                ack = Ack(name, stream.run, stream.expected - 1, None, refused=refused, error=error)
                self._publisher.publish([encode_event(ack)])

    def close(self) -> None:
        try:
            self._acknowledge()
        finally:
            self._endpoints.close(0.25)


def _ignore(*_: object) -> None:
    pass
