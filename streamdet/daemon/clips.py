"""Cutting raw samples out of a live stream: the clip of an alarm, a baseline, and the copy for recorders."""

import math
from collections.abc import Iterator

from streamdet.alarms import CALM_WINDOWS
from streamdet.daemon.history import History
from streamdet.daemon.orders import Excerpt
from streamdet.daemon.stream import Outcome, Stream
from streamdet.model import Model
from streamdet.wire.codec import Message, Samples
from streamdet.wire.events import DecisionEvent, SamplesEvent, encode_event

_CLIP_VALUES = 1 << 17
_LEAD_WINDOWS = 5
_BASELINE_VALUES = 1 << 23
# ZeroMQ bounds a subscriber's queue in messages, so small ones bound what a stalled recorder can hold up.
_TAP_BYTES = 2048


def clip_length(model: Model, windows: int) -> int:
    """The most samples in a clip."""
    return min(windows * model.window, max(model.window, _CLIP_VALUES // len(model.channels)))


def lead_length(model: Model, windows: int) -> int:
    """The samples to keep at a sign of trouble, so that a clip can start at the onset."""
    return clip_length(model, min(windows, _LEAD_WINDOWS))


def _calm_length(model: Model) -> int:
    """The normal samples that it takes to clear an alarm."""
    return CALM_WINDOWS * math.ceil(model.window / model.hop) * model.hop


class _Take:
    def __init__(self, alarm: str, start: int, until: int, length: int) -> None:
        self.alarm, self.start, self.until, self.length = alarm, start, until, length
        self.samples = History()
        self.count = self.handed = 0

    def add(self, samples: Samples) -> None:
        samples = samples[: self.length - self.count]
        self.samples.add(samples, self.length)
        self.count += len(samples)


class Clipper:
    """Follows one stream through its alarms.

    A clip runs from the onset to the last window that was not H0, so it can be named as a fault or accepted
    as normal without the signal around it.
    """

    __slots__ = ("_calm", "_length", "_model", "_stream", "take")

    def __init__(self, stream: Stream, model: str, windows: int) -> None:
        self._stream, self._model = stream, model
        self._length = clip_length(stream.model, windows) if stream.model else 0
        self._calm = _calm_length(stream.model) if stream.model else 0
        self.take: _Take | None = None

    def follow(self, samples: Samples, outcome: Outcome, clips: dict[str, Excerpt]) -> None:
        """Call for each message that brings an alarm or comes while `take` is set."""
        if outcome.gap:
            self.finish(clips)
        if self.take and len(samples):
            self.take.add(samples)
        for event in outcome.events:
            if isinstance(event, DecisionEvent):
                if self.take:
                    # A CUSUM can hold an alarm open on windows that are each H0.
                    calm = self._calm if event.decision == "H0" else 0
                    self.take.until = max(self.take.until, event.end - calm)
                continue
            self.finish(clips)
            if event.state == "raised" and self._length:
                position = self._stream.position
                lead = self._stream.history.latest(position - event.onset)
                self.take = _Take(event.id, position - len(lead), event.end, self._length)
                self.take.add(lead)
        if self.take and self.take.until >= self.take.start + self._length:
            self.finish(clips)
        elif self.take and not self.take.handed:
            self.hand_over(clips)

    def hand_over(self, clips: dict[str, Excerpt]) -> None:
        """Put the clip so far into `clips`, if it has grown."""
        take = self.take
        if take and (count := min(take.count, take.until - take.start)) > take.handed:
            take.handed = count
            samples = take.samples.latest(take.count)[:count]
            clips[take.alarm] = Excerpt(
                self._stream.name,
                take.start,
                samples.shape[1],
                samples.dtype.str,
                samples.tobytes(),
                model=self._model,
            )

    def finish(self, clips: dict[str, Excerpt]) -> None:
        self.hand_over(clips)
        self.take = None


class Baseline:
    """Gathers a stream's first `needed` samples, and hands them to storage a piece at a time."""

    def __init__(self, stream: str, needed: int) -> None:
        self._stream, self.needed = stream, needed
        self.gathered = 0
        self._pieces: list[tuple[int, int, bool, bytearray]] = []

    @property
    def ripe(self) -> bool:
        return self.gathered >= self.needed

    def add(self, samples: Samples, gap: bool) -> None:
        self.needed = min(self.needed, _BASELINE_VALUES // samples.shape[1])
        samples = samples[: max(0, self.needed - self.gathered)]
        if not len(samples):
            return
        if gap or not self._pieces:
            self._pieces.append((self.gathered, samples.shape[1], gap, bytearray()))
        self._pieces[-1][3].extend(samples.astype("<f8").tobytes())
        self.gathered += len(samples)

    def hand_over(self) -> list[Excerpt]:
        pieces, self._pieces = self._pieces, []
        return [
            Excerpt(self._stream, start, channels, "<f8", bytes(data), gap)
            for start, channels, gap, data in pieces
        ]


def tapped(stream: Stream, message: Message, samples: Samples, gap: bool, now: float) -> Iterator[bytes]:
    """The frames that pass the samples of the message just accepted on to recorders."""
    model = stream.model
    step = max(1, _TAP_BYTES // (samples.shape[1] * samples.itemsize))
    for index in range(0, len(samples), step):
        piece = samples[index : index + step]
        yield encode_event(
            SamplesEvent(
                stream.name,
                stream.position - len(samples) + index,
                gap and index == 0,
                stream.time_of(message, index, now),
                model.rate if model else None,
                model.channels if model and model.named else None,
                (len(piece), piece.shape[1]),
                piece.dtype.str,
                piece.tobytes(),
            )
        )
