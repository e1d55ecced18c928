"""Sending a recording to a daemon, flat out or at its own pace."""

import contextlib
import itertools
import math
import re
import threading
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec

from streamdet.arrays import Floats
from streamdet.client.address import Address, Report, Say, await_daemon
from streamdet.errors import InputError
from streamdet.model import Model, load
from streamdet.recordings import Chunk, Layout, Reader, ReadOptions
from streamdet.recordings.names import find, listed
from streamdet.timing import rates_differ
from streamdet.wire import DeliveryError, SamplesEvent, Sender, Subscriber
from streamdet.wire.codec import LATEST_TIME, MAX_NAME

_STEP_SECONDS = 0.02
_SLOW_SECONDS = 5.0
_EARLIEST_DATE = 6e8  # In 1989. A smaller time counts from the start of the recording.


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


class Pacer:
    """Holds samples back until the moment when a sensor would have had them."""

    def __init__(self, per_second: float) -> None:
        self._per_second = per_second
        self._began, self._count = time.monotonic(), 0

    def pieces(self, samples: Floats) -> Iterator[Floats]:
        step = max(1, round(self._per_second * _STEP_SECONDS))
        for start in range(0, len(samples), step):
            piece = samples[start : start + step]
            self._count += len(piece)
            time.sleep(max(0, self._began + self._count / self._per_second - time.monotonic()))
            yield piece


class Playback:
    """One stream's connection to a daemon. A daemon that is silent for `timeout` seconds is an error."""

    def __init__(self, address: Address, stream: str, timeout: float, say: Say, report: Report) -> None:
        self._report, self._share_read = report, 0.0
        self._address, self._stream, self._timeout, self._say = address, stream, timeout, say
        self._waiting_since = math.inf
        self._done = threading.Event()
        self._sent = Sent()

    def play(self, file: Path, reading: ReadOptions, model: Model | None, speed: float | None) -> Sent:
        """Send all of `file`, at `speed` times its own pace or, if that is None, flat out.

        Ctrl-C ends the sending, and still waits for what was sent to be acknowledged.
        """
        address = self._address
        self._sender = Sender(address.ingest, address.publish, keys=address.keys, timeout=self._timeout)
        with contextlib.closing(self._sender), Reader(file, reading, model, self._note_share_read) as reader:
            await_daemon(self._sender.wait, self._address, self._timeout, self._say)
            threading.Thread(target=self._explain_delays, daemon=True).start()
            try:
                try:
                    self._send_all(reader, model, speed, bool(reading.columns))
                except KeyboardInterrupt:
                    self._sent.interrupted = True
                except InputError:
                    self._flush()  # What came before a damaged row is good.
                    raise
                self._flush()
            except DeliveryError as error:
                if self._sender.pending:
                    raise DeliveryError(f"{error}. Some samples may not have arrived") from None
                raise
            finally:
                self._done.set()
        self._sent.notes, self._sent.unsaved = reader.notes, self._sender.unsaved
        return self._sent

    def _note_share_read(self, share: float) -> None:
        self._share_read = share

    def _send_all(
        self, reader: Reader, model: Model | None, speed: float | None, columns_given: bool
    ) -> None:
        chunks, layout = iter(reader), reader.layout
        first = next(chunks)
        order = list(range(len(layout.channels)))
        rate = layout.rate or (model.rate if model else None)
        skip = 0  # samples of the first chunk that have been sent already
        if model is None:
            echo = self._ask_for_channels(first, speed)
            rate = rate or (echo.rate if echo else None)
            wanted = _column_order(layout, echo.channels, columns_given) if echo and echo.channels else order
            if wanted == order:
                self._sent.samples = skip = 1
            else:
                order = wanted
                self._sender.gap(self._stream)
                self._say(
                    f"sending the columns in the model's order: {listed([layout.columns[i] for i in order])}"
                )
            if echo and echo.rate and layout.rate and rates_differ(layout.rate, echo.rate):
                raise InputError(
                    f"{layout.source} is sampled at {layout.rate:.4g} Hz, and the daemon's model at "
                    f"{echo.rate:.4g} Hz: record at that rate, or give --rate {echo.rate:g} to send it anyway"
                )
        self._sent.rate = rate
        if speed and not rate:
            raise InputError("sending in real time needs the sample rate, which is unknown: give --rate")
        pacer = Pacer(rate * speed) if rate and speed else None
        for chunk in itertools.chain([first], chunks):
            if chunk.gap:
                self._sender.gap(self._stream)
                self._sent.gaps += 1
            samples = chunk.samples[skip:, order]
            for piece in _pieces(samples, pacer):
                with self._waiting():
                    # The reader has found the gaps already, from the time of every sample.
                    self._sender.send(self._stream, piece, _date(chunk, skip, speed), rate, continues=True)
                self._sent.samples += len(piece)
                # The reader is a block ahead, so this takes the samples to lie evenly in what it has read.
                done = self._share_read * self._sent.samples / reader.samples
                self._report(f"sent {self._sent.samples:,} samples", done)
            skip = 0

    def _ask_for_channels(self, chunk: Chunk, speed: float | None) -> SamplesEvent | None:
        """Send the first sample alone: the daemon's copy of it for recorders names the model's channels."""
        address = self._address
        with Subscriber(
            address.publish, streams=[self._stream], topics=["samples"], keys=address.keys
        ) as tap:
            await_daemon(tap.wait, address, self._timeout, self._say)
            self._sender.send(self._stream, chunk.samples[:1], _date(chunk, 0, speed))
            try:
                self._flush()
            except DeliveryError as error:
                if "channels" not in str(error):
                    raise
                raise DeliveryError(f"{error}: give --model to choose them by name, or --columns") from None
            echo = tap.receive(_SLOW_SECONDS)
        if not isinstance(echo, SamplesEvent):
            self._say("note: the daemon did not name its channels, so they go in the file's order")
            return None
        return echo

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


def _column_order(layout: Layout, channels: tuple[str, ...], columns_given: bool) -> list[int]:
    """Where each of the model's `channels` is among those of the file."""
    places = [find(name, layout.channels) for name in channels] if layout.named else []
    found = [place for place in places if place is not None]
    if len(set(found)) == len(channels):
        return found
    if layout.named and not columns_given:
        raise InputError(
            f"{layout.source}: the daemon's model has the channels {listed(channels)}, and the file "
            f"{listed(layout.channels)}: give --columns with the ones that stand for them, in that order"
        )
    return list(range(len(channels)))


def _date(chunk: Chunk, index: int, speed: float | None) -> float | None:
    """The Unix time of a sample, if the file has it. A replay in real time happens now instead."""
    if speed or chunk.times is None or not _EARLIEST_DATE < chunk.times[index] < LATEST_TIME:
        return None
    return float(chunk.times[index])
