"""Recording live streams to CSV files, beside a daemon or in its place."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import TextIO
from urllib.parse import quote

import msgspec

from streamdet.errors import InputError
from streamdet.live.address import Address, Report, Say, advice
from streamdet.live.listener import Listener
from streamdet.recordings import Writer, check_baseline, read
from streamdet.recordings.types import Tally
from streamdet.units import sample_count, spoken
from streamdet.wire import SamplesEvent, Subscriber

MAX_FILES = 200
_TICK_SECONDS = 0.1
_ANSWER_SECONDS = 1.0
_TRANSIT_SECONDS = 0.5
_SILENT_SECONDS = 10.0
_FLAWLESS = "As a baseline it is long enough, with no gap, clipping or dead axis."


class Wishes(msgspec.Struct, frozen=True, kw_only=True):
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


class Take:
    """One stream's file."""

    def __init__(self, path: Path, first: SamplesEvent, wishes: Wishes) -> None:
        self.path, self.width = path, first.shape[1]
        self.rate = wishes.rate or first.rate
        self.channels = wishes.channels or first.channels
        if self.channels and len(self.channels) != self.width:
            raise InputError(
                f"--channels has {len(self.channels)} names, but {first.stream} has {self.width}"
            )
        self.window = sample_count("window", wishes.window, self.rate)
        self.file: TextIO = path.open("x", encoding="utf-8", newline="")
        self.writer = Writer(self.file, self.channels or [""] * self.width, self.rate)
        self.end: int | None = None

    def add(self, event: SamplesEvent, most: int | None) -> None:
        # Time runs on at the rate within a stretch, as the time of a message may be only that of its arrival.
        fresh = event.gap or event.start != self.end
        if fresh:
            self.writer.gap()
        room = None if most is None else most - self.writer.samples
        self.writer.write(event.samples[:room], start=event.time if fresh else None)
        self.end = event.end

    def findings(self) -> list[str]:
        """What speaks against the file as a baseline."""
        recording = read(self.path)
        titles = self.channels or recording.layout.columns
        return check_baseline(recording.arrays, titles, self.window, self.rate)


class Recorder:
    """Writes each stream as it comes. No file is ever overwritten."""

    def __init__(self, wishes: Wishes) -> None:
        self._wishes = wishes
        self._single = wishes.output.suffix.lower() == ".csv"
        if self._single and len(wishes.streams) > 1:
            raise InputError(f"{wishes.output} can hold one stream: give a folder for several")
        if self._single and wishes.output.exists():
            raise InputError(
                f"{wishes.output} exists, and a recording is never overwritten: give another name"
            )
        (wishes.output.parent if self._single else wishes.output).mkdir(parents=True, exist_ok=True)
        self.takes: dict[str, Take] = {}
        self.tally = Tally()
        self._unsaved: set[Take] = set()
        self._began: float | None = None
        self._heard = time.monotonic()

    @property
    def done(self) -> float:
        """The share that is recorded of what was asked for."""
        wishes, shares = self._wishes, [self._share]
        if wishes.seconds is not None and self._began is not None:
            shares.append((time.monotonic() - self._began) / max(wishes.seconds, 1e-9))
        return min(1.0, max(shares))

    @property
    def _share(self) -> float:
        """Of the samples asked for, in the stream that has fewest."""
        wishes = self._wishes
        if not (wishes.samples and self.takes) or len(self.takes) < len(wishes.streams):
            return 0.0
        return min(take.writer.samples for take in self.takes.values()) / wishes.samples

    def add(self, event: SamplesEvent) -> None:
        wishes, take = self._wishes, self.takes.get(event.stream)
        if take is None:
            if wishes.streams and event.stream not in wishes.streams:
                return self.tally.add("samples of other streams, not recorded", event.shape[0], event.stream)
            if len(self.takes) >= (1 if self._single else MAX_FILES):
                remedy = "give a folder" if self._single else f"{MAX_FILES} is the most"
                kind = f"samples of further streams, not recorded ({remedy})"
                return self.tally.add(kind, event.shape[0], event.stream)
            take = self.takes[event.stream] = Take(self._path(event.stream), event, wishes)
        self._heard = time.monotonic()
        self._began = self._began or self._heard
        if event.shape[1] != take.width:
            self.tally.add(
                "samples with another number of channels, not recorded", event.shape[0], event.stream
            )
        elif take.writer.samples != wishes.samples:
            if take.end is not None and event.start > take.end:
                kind = "samples that this recorder missed, marked as gaps"
                self.tally.add(kind, event.start - take.end, event.stream)
            elif take.end is not None and event.start < take.end:
                self.tally.add("times that the daemon began again, so that samples may repeat after a gap", 1)
            take.add(event, wishes.samples)
            self._unsaved.add(take)

    def _path(self, stream: str) -> Path:
        if self._single:
            return self._wishes.output
        stem = quote(stream, safe="").replace(".", "%2E", stream.startswith("."))[:200]
        names = itertools.chain([stem], (f"{stem}-{number}" for number in itertools.count(2)))
        return next(
            path for name in names if not os.path.lexists(path := self._wishes.output / f"{name}.csv")
        )

    def save(self) -> None:
        while self._unsaved:
            file = self._unsaved.pop().file
            file.flush()
            os.fsync(file.fileno())

    def run(self, address: Address, say: Say, stopped: Callable[[], bool], report: Report) -> None:
        """Record until the wishes are met or `stopped()`."""
        with contextlib.ExitStack() as cleanup:
            cleanup.callback(self.close)
            turn = cleanup.enter_context(self._source(address, say))
            saved, warned = time.monotonic(), None
            while self.done < 1 and not stopped():
                turn()
                count = sum(take.writer.samples for take in self.takes.values())
                report(f"recorded {count:,} samples", self.done)
                if (now := time.monotonic()) - saved > 1:
                    saved = now
                    self.save()
                if now - self._heard > _SILENT_SECONDS and warned != self._heard:
                    warned = self._heard
                    say(f"no samples for {_SILENT_SECONDS:g} s: check that a sender is running")
        for stream in sorted(set(self._wishes.streams).difference(self.takes)):
            self.tally.add(f"no samples came for {stream}")
        if not self.takes:
            raise InputError("; ".join(["nothing was recorded, as no samples came", *self.tally.sentences()]))

    @contextlib.contextmanager
    def _source(self, address: Address, say: Say) -> Iterator[Callable[[], None]]:
        """Yields a function that records what comes in the next moment."""
        with Subscriber(
            address.publish, streams=self._wishes.streams, topics=["samples"], keys=address.keys
        ) as tap:

            def copy() -> None:
                until = time.monotonic() + _TICK_SECONDS
                while self.done < 1 and (left := until - time.monotonic()) > 0:
                    if isinstance(event := tap.receive(left), SamplesEvent):
                        self.add(event)

            answered = tap.wait(_ANSWER_SECONDS)
            listener = None if answered else self._stand_in(address)
            if listener is None:
                later = "" if answered else f" once it answers: {advice(address)}"
                say(f"recording from the daemon at {address.publish}{later}")
                yield copy
                self._drain(tap)
                return
        with contextlib.closing(listener):
            say(f"recording at {address.config.ingest} in the place of a daemon, as none is running")
            yield lambda: listener.turn(_TICK_SECONDS)

    def _stand_in(self, address: Address) -> Listener | None:
        """None if the endpoints are taken, on another machine, or not to be opened without keys."""
        # A client's keys say that a daemon is meant, and only a config could secure a stand-in.
        if address.keys and not address.config.security.key:
            return None
        try:
            return Listener(
                address.config, self.add, partial(self.tally.add, "messages refused", 1), self.save
            )
        except InputError:
            return None

    def _drain(self, tap: Subscriber) -> None:
        """Write what came before the end, and is still on its way or in the subscriber's queue."""
        arrived = time.monotonic() + _TRANSIT_SECONDS
        while self._share < 1 and isinstance(event := tap.receive(arrived - time.monotonic()), SamplesEvent):
            self.add(event)
            if time.monotonic() > arrived + _SILENT_SECONDS:
                return self.tally.add("the recorder was behind, so the last samples are not in the files")

    def summary(self) -> Iterator[tuple[str, str]]:
        """Labels and their texts: each file, and its check as a baseline."""
        for stream, take in self.takes.items():
            yield "wrote", f"{take.path}: {spoken(take.writer.samples, take.rate)} of {stream}"
            for finding in take.findings() or [_FLAWLESS]:
                yield "check", finding
            if take.rate is None:
                yield "note", "The rate is unknown, so there is no time column: give `fit` the --rate."

    def close(self) -> None:
        self.save()
        for take in self.takes.values():
            take.file.close()
