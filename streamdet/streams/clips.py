"""Cutting an alarm's clip, the raw samples of its episode, out of a live stream."""

import math

import msgspec

from streamdet.engine.alarm_rule import CALM_WINDOWS
from streamdet.model import Model
from streamdet.streams.history import History, bytes_of
from streamdet.streams.outcome import Events
from streamdet.streams.records import Excerpt
from streamdet.streams.stream import Stream
from streamdet.wire.codec import Samples
from streamdet.wire.events import AlarmEvent, DecisionEvent

_CLIP_VALUES = 1 << 17
_LEAD_WINDOWS = 5
# Long windows, such as whole captures, get a larger clip, so that a lesson can tell their noise.
_TEACHING_WINDOWS, _TEACHING_VALUES = 8, 1 << 20


def clip_length(model: Model, windows: int) -> int:
    """The most samples in a clip."""
    channels = len(model.channels)
    window = model.longest + bool(model.cycles)  # with the idle sample before a cycle
    for_teaching = min(_TEACHING_WINDOWS * window, _TEACHING_VALUES // channels)
    return min(windows * window, max(window, for_teaching, _CLIP_VALUES // channels))


def clip_key(alarm: AlarmEvent) -> str:
    """An alarm's clip is kept under its id. Each time that it is raised again, a short one joins it."""
    return f"{alarm.id} {alarm.stage}" if alarm.worsened else alarm.id


class _OpenClip(msgspec.Struct):
    """Up to `length` samples from position `start` on, of which those before `until` belong to the alarm."""

    alarm: str
    start: int
    until: int
    length: int
    samples: History = msgspec.field(default_factory=History)
    count: int = 0
    gaps: list[int] = []
    handed_over: int = 0

    def add(self, samples: Samples, gap: bool = False) -> None:
        samples = samples[: self.length - self.count]
        if gap and len(samples):
            self.gaps.append(self.count)
        self.samples.add(samples, self.length)
        self.count += len(samples)


class Clipper:
    """Follows one stream through its alarms.

    A clip runs from the onset to the last window that was not H0, so it can be named as a fault or accepted
    as normal without the signal around it.
    """

    def __init__(self, stream: Stream, windows: int) -> None:
        self._stream, self._length, self._worse_length, self._calm = stream, 0, 0, 0
        self.open_clip: _OpenClip | None = None
        if model := stream.model:
            self._length, self._worse_length = (
                clip_length(model, windows),
                clip_length(model, min(windows, 2)),
            )
            self._calm = CALM_WINDOWS * math.ceil(model.window / model.hop) * model.hop
            """The normal samples that it takes to clear an alarm."""
            stream.lead = clip_length(model, min(windows, _LEAD_WINDOWS))

    def follow(self, samples: Samples, gap: bool, events: Events, clips: dict[str, Excerpt]) -> None:
        """Call for each message that brings an alarm or comes while there is an `open_clip`."""
        if self.open_clip and len(samples):
            self.open_clip.add(self._stream.timed(samples), gap)
        for event in events:
            if isinstance(event, DecisionEvent):
                if self.open_clip:
                    # A CUSUM can hold an alarm open on windows that are each H0.
                    calm = self._calm if event.decision == "H0" else 0
                    self.open_clip.until = max(self.open_clip.until, event.end - calm)
                continue
            position = self._stream.position
            is_own = self.open_clip and self.open_clip.alarm == event.id
            if event.is_new or (is_own and event.state == "cleared"):
                self.finish(clips)
            if event.worsened and self._length:
                kept = self._stream.history.latest(position - event.end + self._worse_length)
                start = position - len(kept)
                clips[clip_key(event)] = self._excerpt(start, kept[: event.end - start])
            elif event.is_new and self._length:
                lead = self._stream.history.latest(position - event.onset)
                self.open_clip = _OpenClip(event.id, position - len(lead), event.end, self._length)
                self.open_clip.add(lead)
        if self.open_clip and self.open_clip.until >= self.open_clip.start + self._length:
            self.finish(clips)

    def keep(self, alarm: AlarmEvent, signal: Samples, clips: dict[str, Excerpt]) -> None:
        """Make the clip of an alarm whose `signal` was never among the stream's samples."""
        if self._length:
            signal = signal[-self._length :]
            clips[alarm.id] = self._excerpt(alarm.end - len(signal), signal)

    def hand_over(self, clips: dict[str, Excerpt]) -> None:
        """Put the clip so far into `clips`, if it has grown."""
        clip = self.open_clip
        if clip and (count := min(clip.count, clip.until - clip.start)) > clip.handed_over:
            clip.handed_over = count
            gaps = tuple(gap for gap in clip.gaps if gap < count)
            if gaps and count == clip.length and self._stream.intake.whole_cycles:
                count, gaps = gaps[-1], gaps[:-1]  # The last cycle is cut short.
            clips[clip.alarm] = self._excerpt(clip.start, clip.samples.latest(clip.count)[:count], gaps)

    def _excerpt(self, start: int, samples: Samples, gaps: tuple[int, ...] = ()) -> Excerpt:
        intake, layout = self._stream.intake, (samples.shape[1], samples.dtype.str, bytes_of(samples))
        path = intake.route.model_path or ""
        return Excerpt(self._stream.name, start, *layout, model=path, gaps=gaps, timed=intake.needs_times)

    def finish(self, clips: dict[str, Excerpt]) -> None:
        self.hand_over(clips)
        self.open_clip = None
