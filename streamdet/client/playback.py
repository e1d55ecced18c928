"""Sending a recording to a daemon, flat out or at its own pace."""

import contextlib
import itertools
import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.client.address import Address, Report, Say, await_daemon
from streamdet.client.pacing import Pacer
from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.model import Model, load
from streamdet.recordings import Chunk, Reader, ReadOptions
from streamdet.recordings.ranges import filled_times
from streamdet.recordings.serial_port import SerialReader
from streamdet.signals.names import matchable
from streamdet.signals.plant_clock import period_of
from streamdet.signals.units import is_date
from streamdet.wire import DeliveryError, SamplesEvent, Sender, Subscriber
from streamdet.wire.codec import MAX_NAME

_SLOW_SECONDS = 5.0


class Sent(msgspec.Struct):
    """What a daemon has acknowledged."""

    samples: int = 0
    gaps: int = 0
    unsaved: int = 0
    """Samples that it took, but could not put on its disk."""
    rate: float | None = None
    interrupted: bool = False
    notes: list[str] = []


def stream_name(file: Path) -> str:
    """The name of the stream that plays `file`, unless another is given.

    >>> stream_name(Path("logs/pump 1.csv.gz")), stream_name(Path("-"))
    ('pump_1', 'stdin')
    """
    stem = "stdin" if str(file) == "-" else Path(file.absolute().name.removesuffix(".gz")).stem
    return re.sub(r"\s", "_", stem)[:MAX_NAME]


def model_for(stream: str, model: Path | None, address: Address) -> Model | None:
    """The model that serves `stream`, if it is given or the config names a file that is on this machine."""
    if model is not None:
        return load(model)
    rule = address.config.rule_for(stream)
    with contextlib.suppress(FileNotFoundError, PermissionError):
        return load(rule.model) if rule and rule.model else None
    return None


class Playback:
    """One stream's connection to a daemon. A daemon that is silent for `timeout` seconds is an error."""

    def __init__(self, address: Address, stream: str, timeout: float, say: Say, report: Report) -> None:
        self._report, self._share_read = report, 0.0
        self._address, self._stream, self._timeout, self._say = address, stream, timeout, say
        self._waiting_since = math.inf
        self._done = threading.Event()
        self._sent = Sent()

    def play(
        self,
        file: Path,
        reading: ReadOptions,
        model: Model | None,
        speed: float | None,
        baud: int | None = None,
    ) -> Sent:
        """Send all of `file`, at `speed` times its own pace or, if that is None, flat out.

        With a `baud` rate, `file` is a serial port.
        Ctrl-C ends the sending, and still waits for what was sent to be acknowledged.
        """
        address = self._address
        with contextlib.ExitStack() as stack:
            reader = (
                SerialReader(file, baud, reading, model, self._say)
                if baud
                else Reader(file, reading, model, self._note_share_read)
            )
            stack.callback(reader.close)
            self._sender = Sender(address.ingest, address.publish, keys=address.keys, timeout=self._timeout)
            stack.callback(self._sender.close)
            await_daemon(self._sender.wait, self._address, self._timeout, self._say)
            threading.Thread(target=self._explain_delays, daemon=True).start()
            try:
                try:
                    self._send_all(reader, model, speed, reading)
                except KeyboardInterrupt:
                    self._sent.interrupted = True
                except InputError:
                    self._flush()  # What came before a damaged row is good.
                    raise
                self._flush()
            except DeliveryError as error:
                if "refused" in str(error):
                    raise DeliveryError(_with_remedy(str(error))) from None
                raise DeliveryError(f"{error}. Some samples may not have arrived") from None
            finally:
                self._done.set()
        self._sent.notes, self._sent.unsaved = reader.notes, self._sender.unsaved
        return self._sent

    def _note_share_read(self, share: float) -> None:
        self._share_read = share

    def _send_all(
        self, reader: Reader | SerialReader, model: Model | None, speed: float | None, reading: ReadOptions
    ) -> None:
        layout, chunks = reader.layout, iter(reader)
        # With a model, the reader has put the columns in its order already.
        names = None if model else matchable(layout.channels, layout.named) or None
        rate = layout.rate or (model.rate if model else None)
        # A calendar needs the date of every sample, even where the recording is played at another time.
        period = period_of(rate) if rate and reading.zone else None
        rate = 1 / period if period else rate
        are_cycles = reading.cycle is not None

        def send(samples: Floats, time: float | None) -> None:
            with self._waiting():
                # The reader has found the gaps already, from the time of every sample.
                self._sender.send(
                    self._stream,
                    samples,
                    time,
                    rate,
                    continues=True,
                    channels=names,
                    in_order=bool(reading.columns) or None,
                    whole=are_cycles,
                )
            self._sent.samples += len(samples)

        if speed and not rate:
            first = next(chunks)
            rate = self._rate_of_daemon(lambda: send(first.samples[:1], None))
            chunks = itertools.chain([replace(first, samples=first.samples[1:])], chunks)
        self._sent.rate = rate
        pacer = Pacer(rate * speed) if rate and speed else None
        for chunk in chunks:
            if chunk.gap:
                self._sender.gap(self._stream)
                self._sent.gaps += 1
            pieces: Iterable[tuple[Floats, float | None]] = _dated(chunk, pacer, period)
            if are_cycles:  # Taking a cycle's pieces lets its time pass, and then it goes as one.
                (_, date), *_ = pieces
                pieces = [(chunk.samples, date)]
            for piece, date in pieces:
                send(piece, date if period or not speed else None)
                # The reader is a block ahead, so this takes the samples to lie evenly in what it has read.
                done = self._share_read * self._sent.samples / reader.samples
                self._report(f"sent {self._sent.samples:,} samples", done)

    def _rate_of_daemon(self, send_first_sample: Callable[[], None]) -> float:
        """The rate of the stream's model, which the daemon states in its copy of samples for recorders."""
        address = self._address
        with Subscriber(
            address.publish, streams=[self._stream], topics=["samples"], keys=address.keys
        ) as tap:
            await_daemon(tap.wait, address, self._timeout, self._say)
            send_first_sample()
            self._flush()
            copy = tap.receive(_SLOW_SECONDS)
        if not (isinstance(copy, SamplesEvent) and copy.rate):
            raise InputError("sending in real time needs the sample rate, which is unknown: give --rate")
        return copy.rate

    def _flush(self) -> None:
        with self._waiting():
            self._sender.flush()

    @contextlib.contextmanager
    def _waiting(self) -> Iterator[None]:
        self._waiting_since = time.monotonic()
        try:
            yield
        finally:
            self._waiting_since = math.inf

    def _explain_delays(self) -> None:
        explained = math.inf
        while not self._done.wait(0.5):
            if (since := self._waiting_since) != explained and time.monotonic() - since > _SLOW_SECONDS:
                explained = since
                self._say(
                    f"waiting for the daemon at {self._address.ingest} to acknowledge "
                    f"{self._sender.pending:,} bytes: it is busy, restarting or not there"
                )


def _pieces(samples: Floats, pacer: Pacer | None) -> Iterator[Floats]:
    if pacer:
        yield from pacer.pieces(samples)
    elif len(samples):
        yield samples


def _dated(chunk: Chunk, pacer: Pacer | None, period: float | None) -> Iterator[tuple[Floats, float | None]]:
    """With a `period`, a new message begins wherever the times slip against it, as after a dropped sample."""
    if not period or chunk.times is None or _date(chunk) is None:
        yield from ((piece, _date(chunk)) for piece in _pieces(chunk.samples, pacer))
        return
    times, first = filled_times(chunk.times), 0
    slips = np.rint(times - times[0] - period * np.arange(len(times)))
    for stretch in np.split(chunk.samples, np.flatnonzero(np.diff(slips)) + 1):
        for piece in _pieces(stretch, pacer):
            yield piece, float(times[first])
            first += len(piece)


def _with_remedy(refusal: str) -> str:
    if "channels" in refusal:
        return f"{refusal}; give --columns with those that stand for the model's channels, in its order"
    if "Hz" in refusal:
        return f"{refusal}; give --rate with the model's rate to send it anyway"
    return refusal


def _date(chunk: Chunk) -> float | None:
    """The Unix time of the first sample, if the file has it."""
    return chunk.start if chunk.start is not None and is_date(chunk.start) else None
