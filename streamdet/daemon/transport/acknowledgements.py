"""Telling senders what is safely stored, what to send again, and what was refused."""

import time
from collections.abc import Mapping

from msgspec.structs import replace

from streamdet.daemon.loop import Loop
from streamdet.daemon.transport.publisher import Publisher
from streamdet.streams.records import Checkpoint
from streamdet.wire.codec import Run
from streamdet.wire.events import Ack, encode_event

# An ack can be lost like any published event, so each is repeated for a while.
_REPEAT_EVERY_SECONDS = 2.0
_REPEAT_FOR_SECONDS = 30.0
_REQUEST_EVERY_SECONDS = 0.25
_MAX_REMEMBERED_REQUESTS = 10_000
_ACKS_PER_SECOND = 5000
_LEAST_ACKS_AT_ONCE = 8


class Acknowledgements:
    def __init__(self, loop: Loop, publisher: Publisher) -> None:
        self._loop, self._publisher = loop, publisher
        self._latest: dict[str, Ack] = {}
        self._repeating: dict[str, float] = {}
        """When each ack that is still repeated was made."""
        self._last_requests: dict[str, tuple[float, Ack]] = {}
        self._refusals: dict[str, Ack] = {}
        self._due: dict[str, None] = {}
        """An ordered set of the streams whose ack is to be published."""
        self._last_paced: float | None = None

    def acknowledge(self, checkpoints: Mapping[str, Checkpoint | None], durable: bool) -> None:
        """Tell the senders of these streams how far they got, and whether that is on disk."""
        now = time.monotonic()
        for name, checkpoint in checkpoints.items():
            if checkpoint is None or checkpoint.run is None or checkpoint.seq is None:
                self._latest.pop(name, None)
                continue
            run, seq = checkpoint.run, checkpoint.seq
            if durable:
                ack = Ack(name, run, seq, resend_from=None)
            else:
                ack = Ack(name, run, self._stored_seq(name, run), resend_from=None, unsaved=seq)
            # A sender that missed a refusal must not take this ack for good news.
            if (refusal := self._refusals.get(name)) and refusal.run == run:
                ack = replace(ack, refused=refusal.refused, error=refusal.error)
            self._latest[name] = ack
            self._repeating[name] = now
            self._due[name] = None
        self._loop.within(0, self._publish_paced)
        self._loop.within(_REPEAT_EVERY_SECONDS, self._repeat)

    def request(self, request: Ack) -> None:
        """Publish a request to resend or a refusal, unless it has only just been made."""
        now = time.monotonic()
        made_at, last = self._last_requests.get(request.stream, (0.0, None))
        if request == last and now - made_at <= _REQUEST_EVERY_SECONDS:
            return
        if len(self._last_requests) > _MAX_REMEMBERED_REQUESTS:
            self._last_requests, self._refusals = {}, {}
        if request.error and request.unsaved is None:
            self._refusals[request.stream] = request
        self._last_requests[request.stream] = now, request
        seq = self._stored_seq(request.stream, request.run)
        self._publisher.publish([encode_event(replace(request, seq=seq))])

    def flush(self) -> None:
        """Publish every ack that is due, at once."""
        self._publish(len(self._due))

    def _stored_seq(self, name: str, run: Run) -> int:
        ack = self._latest.get(name)
        return ack.seq if ack and ack.run == run else -1

    def _repeat(self) -> None:
        oldest = time.monotonic() - _REPEAT_FOR_SECONDS
        self._repeating = {name: made_at for name, made_at in self._repeating.items() if made_at > oldest}
        self._due.update(dict.fromkeys(self._repeating))
        self._publish_paced()
        if self._repeating:
            self._loop.within(_REPEAT_EVERY_SECONDS, self._repeat)

    def _publish_paced(self) -> None:
        """A few at a time, so that decisions do not wait behind thousands of acks."""
        now = time.monotonic()
        elapsed = 0.0 if self._last_paced is None else now - self._last_paced
        self._publish(_LEAST_ACKS_AT_ONCE + int(_ACKS_PER_SECOND * elapsed))
        self._last_paced = now if self._due else None
        if self._due:
            self._loop.within(0.001, self._publish_paced)

    def _publish(self, most: int) -> None:
        names = [self._due.popitem()[0] for _ in range(min(most, len(self._due)))]
        self._publisher.publish(encode_event(self._latest[name]) for name in names if name in self._latest)
