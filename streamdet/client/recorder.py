"""Recording live streams to CSV files, beside a daemon or in its place."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from urllib.parse import quote

import numpy as np

from streamdet.client.address import Address, Report, Say
from streamdet.daemon.stand_in import StandIn
from streamdet.errors import InputError
from streamdet.recordings import Writer, check_baseline
from streamdet.recordings.types import Tally
from streamdet.signals.units import format_samples, sample_count
from streamdet.wire import SamplesEvent, Subscriber

Names = tuple[str, ...]
MAX_FILES = 200
_MAX_STEM = 200
_TICK_SECONDS = 0.1
_ANSWER_SECONDS = 1.0
_TRANSIT_SECONDS = 0.5
_SILENT_SECONDS = 10.0
_FLAWLESS = "As a baseline it is long enough, with no gap, clipping or dead axis."


class StreamFile:
    """One stream's file. `window` is the one that its check as a baseline has in mind."""

    def __init__(
        self, path: Path, first: SamplesEvent, channels: Names | None, rate: float | None, window: str
    ) -> None:
        self.path, self.width = path, first.shape[1]
        self.rate, self._channels = rate or first.rate, channels or first.channels
        if channels and len(channels) != self.width:
            raise InputError(f"--channels has {len(channels)} names, but {first.stream} has {self.width}")
        self._window = sample_count("window", window, self.rate)
        self.text = path.open("x", encoding="utf-8", newline="")
        self.writer = Writer(self.text, self._channels or [""] * self.width, self.rate)
        self._header_end = self.text.tell()
        self._gaps: list[int] = []
        self.end = first.start

    def add(self, event: SamplesEvent, most: int | None) -> None:
        written = self.writer.samples
        if is_gap := written and (event.gap or event.start != self.end):
            self.writer.gap()
            self._gaps.append(written)
        # Time runs on at the rate within a stretch, as the time of a message may be only that of its arrival.
        start = event.time if is_gap or not written else None
        self.writer.write(event.samples[: most - written if most else None], start)
        self.end = event.end

    def findings(self) -> list[str]:
        """What speaks against the file as a baseline."""
        first = 2 if self.rate else 1  # The time and the stretch's number come before the channels.
        columns = range(first, first + self.width)
        # NumPy reads it back, so that an install without the file readers can record.
        with self.path.open(encoding="utf-8") as file:
            file.seek(self._header_end)
            samples = np.loadtxt(file, delimiter=",", ndmin=2, usecols=columns)
        titles = self._channels or [f"column {place + 1}" for place in columns]
        return check_baseline(np.split(samples, self._gaps), titles, self._window, self.rate)


@dataclass
class Recorder:
    """Writes each stream as it comes. No file is ever overwritten."""

    output: Path  # a .csv file for one stream, or a folder for a file each
    streams: Names = ()
    seconds: float | None = None  # from the first sample on
    samples: int | None = None  # for each stream
    channels: Names | None = None
    rate: float | None = None
    window: str = "100"

    def __post_init__(self) -> None:
        output, self._single = self.output, self.output.suffix.lower() == ".csv"
        if self._single and len(self.streams) > 1:
            raise InputError(f"{output} can hold one stream: give a folder for several")
        if self._single and output.exists():
            raise InputError(f"{output} exists, and a recording is never overwritten: give another name")
        (output.parent if self._single else output).mkdir(parents=True, exist_ok=True)
        self.files: dict[str, StreamFile] = {}
        self.tally = Tally()
        self._unsaved: set[StreamFile] = set()
        self._began: float | None = None
        self._heard = time.monotonic()

    @property
    def done(self) -> float:
        """The share that is recorded of what was asked for."""
        shares = [self._share_of_samples]
        if self.seconds is not None and self._began is not None:
            shares.append((time.monotonic() - self._began) / max(self.seconds, 1e-9))
        return min(1.0, max(shares))

    @property
    def _share_of_samples(self) -> float:
        """Of the samples asked for, in the stream that has fewest."""
        if not (self.samples and self.files) or len(self.files) < len(self.streams):
            return 0.0
        return min(file.writer.samples for file in self.files.values()) / self.samples

    def add(self, event: SamplesEvent) -> None:
        stream, (count, width) = event.stream, event.shape
        if stream not in self.files:
            if self.streams and stream not in self.streams:
                return self.tally.add("samples of other streams, not recorded", count, stream)
            if len(self.files) >= (1 if self._single else MAX_FILES):
                remedy = "give a folder" if self._single else f"{MAX_FILES} is the most"
                return self.tally.add(f"samples of further streams, not recorded ({remedy})", count, stream)
            self.files[stream] = StreamFile(self._path(stream), event, self.channels, self.rate, self.window)
        file, self._heard = self.files[stream], time.monotonic()
        self._began = self._began or self._heard
        if width != file.width:
            self.tally.add("samples with another number of channels, not recorded", count, stream)
        elif file.writer.samples != self.samples:
            if (missed := event.start - file.end) > 0:
                self.tally.add("samples that this recorder missed, marked as gaps", missed, stream)
            elif missed < 0:
                self.tally.add("times that the daemon began again, so that samples may repeat after a gap", 1)
            file.add(event, self.samples)
            self._unsaved.add(file)

    def _path(self, stream: str) -> Path:
        if self._single:
            return self.output
        # A leading dot is escaped too, or the file would be hidden.
        stem = re.sub(r"^\.", "%2E", quote(stream, safe=""))[:_MAX_STEM]
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(path for name in names if not os.path.lexists(path := self.output / f"{name}.csv"))

    def save(self) -> None:
        while self._unsaved:
            text = self._unsaved.pop().text
            text.flush()
            os.fsync(text.fileno())

    def run(self, address: Address, say: Say, stopped: Callable[[], bool], report: Report) -> None:
        """Record until there is what was asked for, or until `stopped()`."""
        with contextlib.closing(self), self._source(address, say) as turn:
            saved, warned = time.monotonic(), None
            while self.done < 1 and not stopped():
                turn()
                count = sum(file.writer.samples for file in self.files.values())
                report(f"recorded {count:,} samples", self.done)
                if (now := time.monotonic()) - saved > 1:
                    saved = now
                    self.save()
                if now - self._heard > _SILENT_SECONDS and warned != self._heard:
                    warned = self._heard
                    say(f"no samples for {_SILENT_SECONDS:g} s: check that a sender is running")
        for stream in sorted(set(self.streams).difference(self.files)):
            self.tally.add(f"no samples came for {stream}")
        if not self.files:
            raise InputError("; ".join(["nothing was recorded, as no samples came", *self.tally.sentences()]))

    @contextlib.contextmanager
    def _source(self, address: Address, say: Say) -> Iterator[Callable[[], None]]:
        """Yields a function that records what comes in the next moment."""
        with address.subscribe(self.streams, "samples") as tap:

            def copy() -> None:
                until = time.monotonic() + _TICK_SECONDS
                while self.done < 1 and (left := until - time.monotonic()) > 0:
                    if isinstance(event := tap.receive(left), SamplesEvent):
                        self.add(event)

            answered = tap.wait(_ANSWER_SECONDS)
            stand_in = None if answered else self._try_to_stand_in(address)
            if stand_in is None:
                later = "" if answered else f" once it answers: {address.advice}"
                say(f"recording from the daemon at {address.publish}{later}")
                yield copy
                self._drain(tap)
                return
        with contextlib.closing(stand_in):
            say(f"recording at {address.config.ingest} in the place of a daemon, as none is running")
            yield lambda: stand_in.turn(_TICK_SECONDS)

    def _try_to_stand_in(self, address: Address) -> StandIn | None:
        """None if the endpoints are taken, on another machine, or not to be opened without keys."""
        # A client's keys say that a daemon is meant, and only a config could secure a stand-in.
        if address.keys and not address.config.security.key:
            return None
        try:
            return StandIn(address.config, self.add, self.save, partial(self.tally.add, "messages refused"))
        except InputError:
            return None

    def _drain(self, tap: Subscriber) -> None:
        """Write what came before the end, and is still on its way or in the subscriber's queue."""
        arrived = time.monotonic() + _TRANSIT_SECONDS
        while self._share_of_samples < 1 and isinstance(
            event := tap.receive(arrived - time.monotonic()), SamplesEvent
        ):
            self.add(event)
            if time.monotonic() > arrived + _SILENT_SECONDS:
                self.tally.add("the recorder was behind, so the last samples are not in the files")
                return

    def summary(self) -> Iterator[tuple[str, str]]:
        """Labels and their texts: each file, and its check as a baseline."""
        for stream, file in self.files.items():
            yield "wrote", f"{file.path}: {format_samples(file.writer.samples, file.rate)} of {stream}"
            for finding in file.findings() or [_FLAWLESS]:
                yield "check", finding
            if file.rate is None:
                yield "note", "The rate is unknown, so there is no time column: give `fit` the --rate."

    def close(self) -> None:
        self.save()
        for file in self.files.values():
            file.text.close()
