"""Sending a recording to a daemon, flat out or at its own pace."""

import contextlib
import itertools
import math
import re
import threading
import time
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from msgspec.structs import replace

from streamdet.client.address import Address, Report, Say, await_daemon
from streamdet.client.pacing import Pacer
from streamdet.common.arrays import Floats
from streamdet.daemon.config.schema import Config
from streamdet.errors import InputError
from streamdet.model import Model, load
from streamdet.recordings import Chunk, Reader, ReadOptions
from streamdet.recordings.ranges import filled_times
from streamdet.recordings.serial_port import SerialReader
from streamdet.signals.names import matchable
from streamdet.signals.plant_clock import period_of
from streamdet.signals.units import format_samples, is_date
from streamdet.wire import DeliveryError, SamplesEvent, Sender
from streamdet.wire.codec import MAX_NAME, check_name

_SLOW_SECONDS = 5.0


def stream_name(file: Path) -> str:
    """The name of the stream that plays `file`, unless another is given.

    >>> stream_name(Path("logs/pump 1.csv.gz")), stream_name(Path("-"))
    ('pump_1', 'stdin')
    """
    stem = "stdin" if str(file) == "-" else Path(file.absolute().name.removesuffix(".gz")).stem
    return re.sub(r"\s", "_", stem)[:MAX_NAME]


def _as_served(
    stream: str, path: Path | None, config: Config, reading: ReadOptions
) -> tuple[Model | None, ReadOptions]:
    """The stream's model, if it is given or the config names a local file; and how to read for it."""
    rule, model = config.rule_for(stream), load(path) if path else None
    if not model and rule and rule.model:
        with contextlib.suppress(FileNotFoundError, PermissionError):
            model = load(rule.model)
    if calendar := model.calendar if model else rule and rule.fit.calendar:
        reading = replace(reading, zone=reading.zone or calendar)
    if model.takes_whole_cycles if model else rule and rule.sends_whole_cycles:
        reading = replace(reading, cycle=reading.cycle or "auto")
    return model, reading


class Playback:
    """One stream's connection to a daemon. A daemon that is silent for `timeout` seconds is an error."""

    def __init__(self, address: Address, stream: str, timeout: float, say: Say, report: Report) -> None:
        check_name(stream)
        self._address, self._stream, self._timeout = address, stream, timeout
        self._say, self._report = say, report
        self._share_read, self._waiting_since = 0.0, math.inf
        self._samples = self._gaps = 0
        self._rate: float | None = None
        self.interrupted = False

    def play(
        self, file: Path, reading: ReadOptions, model_file: Path | None, speed: float | None, baud: int | None
    ) -> list[str]:
        """Send all of `file`, at `speed` times its own pace or else flat out, and return the reader's notes.

        With a `baud` rate, `file` is a serial port.
        Ctrl-C ends the sending, and still waits for what was sent to be acknowledged.
        """
        address, done = self._address, threading.Event()
        model, reading = _as_served(self._stream, model_file, address.config, reading)
        with contextlib.ExitStack() as stack:
            if baud:
                reader: Reader | SerialReader = SerialReader(file, baud, reading, model, self._say)
            else:
                reader = Reader(file, reading, model, lambda share: setattr(self, "_share_read", share))
            stack.callback(reader.close)
            self._sender = Sender(address.ingest, address.publish, keys=address.keys, timeout=self._timeout)
            stack.callback(self._sender.close)
            await_daemon(self._sender.wait, address, self._timeout, self._say)
            threading.Thread(target=self._explain_delays, args=[done], daemon=True).start()
            stack.callback(done.set)
            try:
                try:
                    self._send_all(reader, model, speed, reading)
                except KeyboardInterrupt:
                    self.interrupted = True
                except InputError:
                    self._watched(self._sender.flush)  # What came before a damaged row is good.
                    raise
                self._watched(self._sender.flush)
            except DeliveryError as error:
                raise DeliveryError(_with_remedy(str(error))) from None
        return reader.notes

    def outcome(self) -> str:
        sent = f"sent {format_samples(self._samples, self._rate, self._gaps + 1)} as {self._stream}"
        if not self._sender.unsaved:
            return f"{sent}, all acknowledged"
        return (
            f"{sent}, but the daemon could not store {self._sender.unsaved:,} of them, so a restart would "
            "lose their alarms: its disk is full or failing, or its state is off"
        )

    def _send_all(
        self, reader: Reader | SerialReader, model: Model | None, speed: float | None, reading: ReadOptions
    ) -> None:
        layout, chunks = reader.layout, iter(reader)
        rate = layout.rate or (model.rate if model else None)
        # A calendar needs the date of every sample, even where the recording is played at another time.
        period = period_of(rate) if rate and reading.zone else None
        self._rate, are_cycles = 1 / period if period else rate, reading.cycle is not None
        # The reader has found the gaps already. With a model, it has also put the columns in order.
        names = None if model else matchable(layout.channels, layout.named) or None
        in_order = bool(reading.columns) or None
        push = partial(self._sender.send, continues=True, channels=names, in_order=in_order, whole=are_cycles)

        def send(samples: Floats, time: float | None) -> None:
            self._watched(push, self._stream, samples, time, self._rate)
            self._samples += len(samples)

        if speed and not rate:
            first = next(chunks)
            self._rate = self._rate_of_daemon(lambda: send(first.samples[:1], None))
            chunks = itertools.chain([replace(first, samples=first.samples[1:])], chunks)
        pacer = Pacer(self._rate * speed) if self._rate and speed else None
        for chunk in chunks:
            if chunk.gap:
                self._sender.gap(self._stream)
                self._gaps += 1
            pieces: Iterable[tuple[Floats, float | None]] = _dated(chunk, pacer, period)
            if are_cycles:  # Taking a cycle's pieces lets its time pass, and then it goes as one.
                (_, date), *_ = pieces
                pieces = [(chunk.samples, date)]
            for piece, date in pieces:
                send(piece, date if period or not speed else None)
                # The reader is a block ahead, so this takes the samples to lie evenly in what it has read.
                done = self._share_read * self._samples / reader.samples
                self._report(f"sent {self._samples:,} samples", done)

    def _rate_of_daemon(self, send_first_sample: Callable[[], None]) -> float:
        """The rate of the stream's model, which the daemon states in its copy of samples for recorders."""
        with self._address.subscribe([self._stream], "samples") as tap:
            await_daemon(tap.wait, self._address, self._timeout, self._say)
            send_first_sample()
            self._watched(self._sender.flush)
            copy = tap.receive(_SLOW_SECONDS)
        if not (isinstance(copy, SamplesEvent) and copy.rate):
            raise InputError("sending in real time needs the sample rate, which is unknown: give --rate")
        return copy.rate

    def _watched(self, may_block: Callable[..., object], *arguments: object) -> None:
        """Call it, while `_explain_delays` looks on."""
        self._waiting_since = time.monotonic()
        may_block(*arguments)
        self._waiting_since = math.inf

    def _explain_delays(self, done: threading.Event) -> None:
        while not done.wait(0.5):
            if time.monotonic() - self._waiting_since > _SLOW_SECONDS:
                self._waiting_since = math.inf  # Once is enough.
                self._say(
                    f"waiting for the daemon at {self._address.ingest} to acknowledge "
                    f"{self._sender.pending:,} bytes: it is busy, restarting or not there"
                )


def _dated(chunk: Chunk, pacer: Pacer | None, period: float | None) -> Iterator[tuple[Floats, float | None]]:
    """The pieces to send, each with a Unix time if the file has dates.

    With a `period`, a new piece begins wherever the times slip against it, as after a dropped sample.
    """
    date = chunk.start if chunk.start is not None and is_date(chunk.start) else None
    stretches, times, first = [chunk.samples], None, 0
    if period and date and chunk.times is not None:
        times = filled_times(chunk.times)
        slips = np.rint(times - times[0] - period * np.arange(len(times)))
        stretches = np.split(chunk.samples, np.flatnonzero(np.diff(slips)) + 1)
    for stretch in filter(len, stretches):
        for piece in pacer.pieces(stretch) if pacer else [stretch]:
            yield piece, date if times is None else float(times[first])
            first += len(piece)


def _with_remedy(failure: str) -> str:
    if "refused" not in failure:
        return f"{failure}. Some samples may not have arrived"
    if "channels" in failure:
        return f"{failure}; give --columns with those that stand for the model's channels, in its order"
    if "Hz" in failure:
        return f"{failure}; give --rate with the model's rate to send it anyway"
    return failure
