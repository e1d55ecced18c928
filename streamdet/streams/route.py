"""What a rule of the config says of its streams, in plain numbers."""

import msgspec

from streamdet.streams.baseline import BaselineLength


class Route(msgspec.Struct, frozen=True):
    """Without a model or a baseline, a stream only puts its messages in order."""

    match: str = "*"
    model_path: str | None = None
    baseline_samples: int = 0
    stale_after: float | None = None
    """None follows the stream's own pace."""
    rate: float | None = None
    channels: int = 0
    hop: int = 1
    names: tuple[str, ...] = ()
    """These four are of the model that is to be learned, as far as the rule says."""
    baseline_length: BaselineLength = BaselineLength()
    hold: float | None = None
    """Samples are made of readings that each bring some channels, and stand for so many seconds."""
    bursts: bool = False
    """A message begins a new capture, unless it continues one or its time can tell."""
    wait: float | None = None
    """The seconds to wait for late messages. 0 takes all as they come."""
    excluded: tuple[tuple[float, float], ...] = ()
    """The spans of Unix time that a baseline leaves out."""
    has_calendar: bool = False
    whole_cycles: bool = False
    """Each message is one cycle. Once there is a model, it decides this and the calendar."""


NO_ROUTE = Route()
