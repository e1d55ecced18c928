"""A client that keeps each message until the daemon has checkpointed it, and resends what was lost."""

import secrets
import threading
from collections import deque
from collections.abc import Callable, Sequence
from itertools import islice
from time import monotonic
from time import time as unix_time
from typing import Literal, Self

import zmq
from msgspec.structs import replace
from numpy.typing import ArrayLike

from streamdet.common.addresses import INGEST, PUBLISH
from streamdet.errors import InputError, StreamdetError
from streamdet.signals.samples import MAX_RATE
from streamdet.wire.codec import (
    LATEST_TIME,
    MAX_BYTES,
    Message,
    Samples,
    as_samples,
    check_channel_names,
    check_name,
    encode,
)
from streamdet.wire.events import Ack, decode_event
from streamdet.wire.keys import Keys
from streamdet.wire.sockets import connect

_PIECE_BYTES = 1 << 17
_PIECE_SAMPLES = 8192
_WHOLE_BYTES = MAX_BYTES - _PIECE_BYTES  # The rest is room for the names of channels.
_OVERHEAD_BYTES = 400  # what a kept message costs in memory beside its samples
_POLL_SECONDS = 0.05
_PROBE_SECONDS = 0.25
_STALLED_SECONDS = 2.0


class DeliveryError(StreamdetError):
    """The daemon refuses a stream's messages, or does not acknowledge them."""


class _Outbox:
    """One stream's messages from `first` on, of which those before `cursor` have gone to the socket."""

    def __init__(self, stream: str) -> None:
        self.stream = stream
        self.kept: deque[tuple[Message, Samples]] = deque()
        self.first = self.cursor = self.end = 0
        self.unsaved = self.refused = -1
        """The last `seq` that the daemon said it could not store, and the last that it refused."""
        self.gap = self.probe = False
        """The next message follows a gap; a probe is to be sent after the last message."""
        self.last_resend = (-1, 0.0)
        """The `seq` that the last resend began at, and its monotonic time."""


class Sender:
    """Sends samples so that none is lost or counted twice, even if the daemon is killed.

    Up to `buffer` bytes wait for their acknowledgement, which comes from the `publish` endpoint. When they
    are used up, `send` waits, or with `when_full="drop"` gives up the oldest samples, which the daemon counts
    as a gap. A wait in which nothing is acknowledged for `timeout` seconds raises `DeliveryError`.

    Leaving a `with` block waits for the last acknowledgement. Threads may share a sender.
    """

    def __init__(
        self,
        ingest: str = INGEST,
        publish: str = PUBLISH,
        *,
        keys: Keys | None = None,
        buffer: int = 16 << 20,
        when_full: Literal["wait", "drop"] = "wait",
        timeout: float | None = 60,
    ) -> None:
        if when_full not in ("wait", "drop"):
            raise InputError(f"when_full must be 'wait' or 'drop', not {when_full!r}")
        self.run = secrets.token_hex(6)
        self.pending = 0
        """Bytes that wait for an acknowledgement."""
        self.resent = 0
        """Messages sent again."""
        self.dropped = 0
        """Samples given up unacknowledged, for lack of room."""
        self.unsaved = 0
        """Samples that reached the daemon, which could not checkpoint them."""
        self._buffer, self._when_full, self._timeout = buffer, when_full, timeout
        self._endpoints = ingest, publish
        self._outboxes: dict[str, _Outbox] = {}
        self._unsent: dict[str, _Outbox] = {}
        self._errors: dict[str, str] = {}
        self._since_probe = 0
        self._connections = 0
        self._push = connect(zmq.PUSH, ingest, keys, queue=1000)
        self._acks = connect(zmq.SUB, publish, keys, queue=100_000)
        self._welcome = f"welcome.{self.run} ".encode()
        self._acks.subscribe(self._welcome)
        self._lock = threading.Lock()
        self._closed = threading.Event()
        self._thread = threading.Thread(
            target=self._resend_in_background, name="streamdet-sender", daemon=True
        )
        self._thread.start()

    def wait(self, timeout: float = 10) -> bool:
        """Wait until the daemon answers; False if it has not in `timeout` seconds. Sending need not wait."""
        deadline = monotonic() + timeout
        with self._lock:
            while not self._connections and monotonic() < deadline:
                self._exchange(_POLL_SECONDS)
        return self._connections > 0

    def send(
        self,
        stream: str,
        samples: ArrayLike,
        time: float | None = None,
        rate: float | None = None,
        *,
        continues: bool = False,
        channels: Sequence[str] | None = None,
        in_order: bool | None = None,
        whole: bool = False,
    ) -> None:
        """Send any number of samples (samples × channels), the first of them taken at Unix time `time`.

        A long array goes in several messages; `rate`, in samples a second, gives each its own time, and
        the daemon checks it against the model's. A jump in `time` is a gap, unless `continues` says that
        these samples follow the last ones whatever their time. With `channels`, the names of the columns,
        the daemon matches them to the model's; `in_order` lets it take other names by position.
        With `whole` the samples go in one message, as a cycle must.
        If the daemon refused earlier samples of `stream`, this raises `DeliveryError` and sends nothing.
        """
        rows = as_samples(samples)
        if time is not None and not 0 <= time <= LATEST_TIME:
            raise InputError(f"time must be in seconds since 1970, not {time!r}")
        if rate and not 1 / MAX_RATE <= rate <= MAX_RATE:
            raise InputError(f"rate must be in samples a second, not {rate!r}")
        rate = float(rate) if rate else None
        names = None if channels is None else tuple(channels)
        if names is not None:
            check_channel_names(names, rows.shape[1])
        step = min(_PIECE_SAMPLES, _PIECE_BYTES // (rows.shape[1] * rows.itemsize))
        if whole and rows.nbytes > _WHOLE_BYTES:
            raise InputError(f"a cycle may have {_WHOLE_BYTES:,} bytes, not {rows.nbytes:,}: use a trigger")
        step = max(1, len(rows)) if whole else step
        with self._lock:
            outbox = self._outbox(stream)
            self._raise_refusal(stream)
            for start in range(0, len(rows), step):
                piece = rows[start : start + step].copy()
                began = None if time is None else float(time + (start / rate if rate else 0))
                self._make_room(outbox, piece)
                message = Message(
                    stream,
                    piece,
                    outbox.end,
                    self.run,
                    outbox.first,
                    began,
                    unix_time() if time is None else None,
                    outbox.gap,
                    rate,
                    continues or start > 0,
                    names,
                    in_order,
                )
                self._keep(outbox, message, piece)
                self._transmit()

    def gap(self, stream: str) -> None:
        """Say that samples are missing here, so that no window spans this point."""
        with self._lock:
            self._outbox(stream).gap = True

    def flush(self) -> None:
        """Wait until the daemon has decided on and checkpointed everything sent so far."""
        with self._lock:
            self._wait_until(lambda: not self.pending)
            for stream in list(self._errors):
                self._raise_refusal(stream)

    def close(self) -> None:
        """Stop at once. Call `flush` first, or what is unacknowledged may be lost."""
        self._closed.set()
        self._thread.join()
        with self._lock:
            self._push.close()
            self._acks.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        try:
            if failure is None and not self._closed.is_set():
                self.flush()
        finally:
            self.close()

    def _outbox(self, stream: str) -> _Outbox:
        if self._closed.is_set():
            raise DeliveryError("the sender is closed")
        if stream not in self._outboxes:
            check_name(stream)
            self._acks.subscribe(f"ack.{stream} ")
            self._outboxes[stream] = _Outbox(stream)
        return self._outboxes[stream]

    def _make_room(self, outbox: _Outbox, piece: Samples) -> None:
        most_pending = max(0, self._buffer - piece.nbytes - _OVERHEAD_BYTES)
        if self.pending > most_pending and self._when_full == "wait":
            self._wait_until(lambda: self.pending <= most_pending)
        while self.pending > most_pending:
            victim = outbox if outbox.kept else max(self._outboxes.values(), key=lambda box: len(box.kept))
            self.dropped += self._release(victim, victim.first)

    def _keep(self, outbox: _Outbox, message: Message, piece: Samples) -> None:
        size = piece.nbytes + _OVERHEAD_BYTES
        outbox.kept.append((message, piece))
        outbox.end += 1
        outbox.gap = False
        self.pending += size
        self._unsent[outbox.stream] = outbox
        # Ask for a checkpoint while there is still room, so that a fast sender need not wait for one.
        self._since_probe += size
        if self._since_probe > self._buffer // 3 and self.pending > self._buffer // 3:
            self._since_probe, outbox.probe = 0, True

    def _release(self, outbox: _Outbox, through: int) -> int:
        """Forget the messages up to `through`, and return how many samples they held."""
        count = 0
        while outbox.kept and outbox.first <= through:
            _, piece = outbox.kept.popleft()
            outbox.first += 1
            self.pending -= piece.nbytes + _OVERHEAD_BYTES
            count += len(piece)
        outbox.cursor = max(outbox.cursor, outbox.first)
        return count

    def _transmit(self) -> None:
        """Hand the socket all that it takes, a few messages of each stream in turn."""
        while self._unsent:
            outbox = next(iter(self._unsent.values()))
            try:
                for index in islice(range(outbox.cursor, outbox.end), 8):
                    message, _ = outbox.kept[index - outbox.first]
                    if message.first != outbox.first:
                        message = replace(message, first=outbox.first)
                    self._push.send(encode(message), zmq.DONTWAIT)
                    outbox.cursor += 1
                if outbox.probe and outbox.cursor == outbox.end:
                    if outbox.kept:
                        probe = Message(outbox.stream, None, outbox.end - 1, self.run, outbox.first)
                        self._push.send(encode(probe), zmq.DONTWAIT)
                    outbox.probe = False
            except zmq.Again:
                return
            del self._unsent[outbox.stream]
            if outbox.cursor < outbox.end:
                self._unsent[outbox.stream] = outbox

    def _probe(self, most: int | None = None) -> None:
        for outbox in islice((outbox for outbox in self._outboxes.values() if outbox.kept), most):
            outbox.probe = True
            self._unsent[outbox.stream] = outbox

    def _exchange(self, timeout: float) -> list[_Outbox]:
        """Send and receive what is ready. Returns the outboxes that the daemon cannot checkpoint."""
        self._transmit()
        if timeout:
            zmq.select([self._acks], [self._push] if self._unsent else [], [], timeout)
        unsaved = []
        while self._acks.get(zmq.EVENTS):
            encoded = self._acks.recv()
            if encoded.startswith(self._welcome):
                # A daemon that has just started may lack the last messages, and no later one may show it.
                self._connections += 1
                self._probe()
            elif isinstance(ack := decode_event(encoded), Ack) and ack.run == self.run:
                self._acknowledge(self._outboxes[ack.stream], ack)
                if ack.unsaved is not None:
                    unsaved.append(self._outboxes[ack.stream])
        self._transmit()
        return unsaved

    def _acknowledge(self, outbox: _Outbox, ack: Ack) -> None:
        self._release(outbox, ack.seq)
        if ack.unsaved is not None:
            outbox.unsaved = ack.unsaved
        if ack.refused is not None and ack.refused > outbox.refused:
            outbox.refused = ack.refused
            self._errors[ack.stream] = f"the daemon refused samples of {ack.stream}: {ack.error}"
        if ack.resend_from is None or ack.resend_from >= outbox.cursor:
            return
        # Messages that were already on their way repeat the request; one resend answers them all.
        resent_from, resent_at = outbox.last_resend
        if ack.resend_from != resent_from or monotonic() - resent_at > _STALLED_SECONDS:
            outbox.last_resend = ack.resend_from, monotonic()
            start = max(ack.resend_from, outbox.first)
            self.resent += outbox.cursor - start
            outbox.cursor, outbox.probe = start, True
            self._unsent[outbox.stream] = outbox

    def _wait_until(self, done: Callable[[], bool]) -> None:
        progress = probed_all = monotonic()
        probed = float("-inf")
        while not done():
            now, before = monotonic(), self.pending
            # One probe brings a checkpoint of every stream. All are probed only if that gets nowhere.
            if now - max(progress, probed_all) > _STALLED_SECONDS:
                probed_all = now
                self._probe()
            elif now - probed > _PROBE_SECONDS:
                probed = now
                self._probe(most=16)
            # A daemon with a full disk still detects: holding on to its samples would stop that too.
            for outbox in self._exchange(_POLL_SECONDS):
                self.unsaved += self._release(outbox, outbox.unsaved)
            if self.pending < before:
                progress = now
            elif self._timeout is not None and now - progress > self._timeout:
                ingest, publish = self._endpoints
                raise DeliveryError(
                    f"no acknowledgement in {self._timeout:g} s: check that a daemon ingests at {ingest} "
                    f"and publishes at {publish}, and that it allows this client's key if it asks for one"
                )

    def _raise_refusal(self, stream: str) -> None:
        if stream in self._errors:
            raise DeliveryError(self._errors.pop(stream))

    def _resend_in_background(self) -> None:
        """Keep resending while the caller is busy with other things."""
        while not self._closed.wait(_POLL_SECONDS):
            with self._lock:
                self._exchange(0)
