"""Recording live streams to CSV files, beside a daemon or in its place."""

import contextlib
import itertools
import os
import re
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

import msgspec
import numpy as np

from streamdet.client.address import Address, Report, Say, advice
from streamdet.daemon.stand_in import StandIn
from streamdet.errors import InputError
from streamdet.recordings import Writer, check_baseline
from streamdet.recordings.types import Tally
from streamdet.signals.units import format_samples, sample_count
from streamdet.wire import SamplesEvent, Subscriber

MAX_FILES = 200
_MAX_STEM = 200
_TICK_SECONDS = 0.1
_ANSWER_SECONDS = 1.0
_TRANSIT_SECONDS = 0.5
_SILENT_SECONDS = 10.0
_FLAWLESS = "As a baseline it is long enough, with no gap, clipping or dead axis."


class RecordOptions(msgspec.Struct, frozen=True, kw_only=True):
    output: Path
    """A .csv file for one stream, or a folder for a file each."""
    streams: tuple[str, ...] = ()
    seconds: float | None = None
    """From the first sample on."""
    samples: int | None = None
    """For each stream."""
    channels: tuple[str, ...] | None = None
    rate: float | None = None
    window: str = "100"
    """The window that the baseline check has in mind."""


class StreamFile:
    """One stream's file."""

    def __init__(self, path: Path, first: SamplesEvent, options: RecordOptions) -> None:
        self.path, self.width = path, first.shape[1]
        self.rate = options.rate or first.rate
        self.channels = options.channels or first.channels
        if self.channels and len(self.channels) != self.width:
            raise InputError(
                f"--channels has {len(self.channels)} names, but {first.stream} has {self.width}"
            )
        self.window = sample_count("window", options.window, self.rate)
        self._text: TextIO = path.open("x", encoding="utf-8", newline="")
        self.writer = Writer(self._text, self.channels or [""] * self.width, self.rate)
        self._header_end = self._text.tell()
        self._stretch_starts: list[int] = []
        self.end: int | None = None

    def add(self, event: SamplesEvent, most: int | None) -> None:
        # Time runs on at the rate within a stretch, as the time of a message may be only that of its arrival.
        new_stretch = event.gap or event.start != self.end
        if new_stretch:
            self.writer.gap()
            self._stretch_starts.append(self.writer.samples)
        remaining = None if most is None else most - self.writer.samples
        self.writer.write(event.samples[:remaining], start=event.time if new_stretch else None)
        self.end = event.end

    def sync(self) -> None:
        self._text.flush()
        os.fsync(self._text.fileno())

    def close(self) -> None:
        self._text.close()

    def findings(self) -> list[str]:
        """What speaks against the file as a baseline."""
        # NumPy reads it back, so that an install without the file readers can record.
        with self.path.open(encoding="utf-8") as file:
            file.seek(self._header_end)
            rows = np.loadtxt(file, delimiter=",", ndmin=2)
        places = range(rows.shape[1] - self.width, rows.shape[1])
        stretches = np.split(rows[:, places.start :], self._stretch_starts[1:])
        titles = self.channels or [f"column {place + 1}" for place in places]
        return check_baseline(stretches, titles, self.window, self.rate)


class Recorder:
    """Writes each stream as it comes. No file is ever overwritten."""

    def __init__(self, options: RecordOptions) -> None:
        self._options = options
        self._single = options.output.suffix.lower() == ".csv"
        if self._single and len(options.streams) > 1:
            raise InputError(f"{options.output} can hold one stream: give a folder for several")
        if self._single and options.output.exists():
            raise InputError(
                f"{options.output} exists, and a recording is never overwritten: give another name"
            )
        (options.output.parent if self._single else options.output).mkdir(parents=True, exist_ok=True)
        self.files: dict[str, StreamFile] = {}
        self.tally = Tally()
        self._unsaved: set[StreamFile] = set()
        self._began: float | None = None
        self._heard = time.monotonic()

    @property
    def done(self) -> float:
        """The share that is recorded of what was asked for."""
        options, shares = self._options, [self._share_of_samples]
        if options.seconds is not None and self._began is not None:
            shares.append((time.monotonic() - self._began) / max(options.seconds, 1e-9))
        return min(1.0, max(shares))

    @property
    def _share_of_samples(self) -> float:
        """Of the samples asked for, in the stream that has fewest."""
        options = self._options
        if not (options.samples and self.files) or len(self.files) < len(options.streams):
            return 0.0
        return min(file.writer.samples for file in self.files.values()) / options.samples

    def add(self, event: SamplesEvent) -> None:
        options, file = self._options, self.files.get(event.stream)
        if file is None:
            if options.streams and event.stream not in options.streams:
                self.tally.add("samples of other streams, not recorded", event.shape[0], event.stream)
                return
            if len(self.files) >= (1 if self._single else MAX_FILES):
                remedy = "give a folder" if self._single else f"{MAX_FILES} is the most"
                kind = f"samples of further streams, not recorded ({remedy})"
                self.tally.add(kind, event.shape[0], event.stream)
                return
            file = self.files[event.stream] = StreamFile(self._path(event.stream), event, options)
        self._heard = time.monotonic()
        self._began = self._began or self._heard
        if event.shape[1] != file.width:
            self.tally.add(
                "samples with another number of channels, not recorded", event.shape[0], event.stream
            )
        elif file.writer.samples != options.samples:
            if file.end is not None and event.start > file.end:
                kind = "samples that this recorder missed, marked as gaps"
                self.tally.add(kind, event.start - file.end, event.stream)
            elif file.end is not None and event.start < file.end:
                self.tally.add("times that the daemon began again, so that samples may repeat after a gap", 1)
            file.add(event, options.samples)
            self._unsaved.add(file)

    def _path(self, stream: str) -> Path:
        if self._single:
            return self._options.output
        # A leading dot is escaped too, or the file would be hidden.
        stem = re.sub(r"^\.", "%2E", quote(stream, safe=""))[:_MAX_STEM]
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(
            path for name in names if not os.path.lexists(path := self._options.output / f"{name}.csv")
        )

    def save(self) -> None:
        while self._unsaved:
            self._unsaved.pop().sync()

    def run(self, address: Address, say: Say, stopped: Callable[[], bool], report: Report) -> None:
        """Record until the options are met or `stopped()`."""
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self.close)
            turn = cleanup.enter_context(self._source(address, say))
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
        for stream in sorted(set(self._options.streams).difference(self.files)):
            self.tally.add(f"no samples came for {stream}")
        if not self.files:
            raise InputError("; ".join(["nothing was recorded, as no samples came", *self.tally.sentences()]))

    @contextlib.contextmanager
    def _source(self, address: Address, say: Say) -> Iterator[Callable[[], None]]:
        """Yields a function that records what comes in the next moment."""
        with Subscriber(
            address.publish, streams=self._options.streams, topics=["samples"], keys=address.keys
        ) as tap:

            def copy() -> None:
                until = time.monotonic() + _TICK_SECONDS
                while self.done < 1 and (left := until - time.monotonic()) > 0:
                    if isinstance(event := tap.receive(left), SamplesEvent):
                        self.add(event)

            answered = tap.wait(_ANSWER_SECONDS)
            stand_in = None if answered else self._try_to_stand_in(address)
            if stand_in is None:
                later = "" if answered else f" once it answers: {advice(address)}"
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
            file.close()
