"""What the front tells a table of streams, and what it hears back.

Each order gets one reply. Orders carry the time, so a table that is given the same orders again ends in the
same state: that is how a dead worker is replaced.
"""

from typing import Literal

import msgspec

from streamdet.daemon.config import Limits
from streamdet.wire.events import Ack, AlarmEvent, State


class Saved(msgspec.Struct, array_like=True, gc=False):
    """A stream's checkpoint."""

    snapshot: bytes
    run: str | int | None
    seq: int | None
    seen: float
    """Unix time of its last message."""
    gathered: int
    """Samples of baseline, while it is learning."""
    ripe: bool
    """The baseline is complete."""
    live: tuple[float, bool, list[int]] | None = None
    """What outlasts a worker but not the daemon: the monotonic time of `seen`, being stale, and counters."""


class Excerpt(msgspec.Struct, array_like=True, gc=False):
    """Consecutive raw samples: an alarm's clip, or a piece of a baseline."""

    stream: str
    start: int
    channels: int
    dtype: str
    data: bytes
    gap: bool = False
    model: str = ""


class Route(msgspec.Struct, frozen=True):
    match: str
    model: str | None
    baseline: int
    stale_after: float


class Order(msgspec.Struct, tag=True, array_like=True):
    now: float
    """Unix time, for events."""
    clock: float
    """Monotonic time, for silences: a device's wall clock jumps when it first finds a time server."""


class Configure(Order):
    models: dict[str, bytes]
    """Model files by path. They travel whole, as a file may have changed by the time a worker is replaced."""
    routes: list[Route]
    learned: dict[str, str]
    """The path of each stream's own model."""
    limits: Limits
    evict_after: float


class Restore(Order):
    saved: dict[str, Saved]


class Batch(Order):
    frames: list[bytes]


class Checkpoint(Order):
    """Hand over the streams that have changed. If `gradual`, a few: repeat it while there is `more`."""

    gradual: bool = False


class Sweep(Order):
    """Find the streams that have fallen silent."""


class Tap(Order):
    """Publish the samples of the streams whose name, with a space after it, begins with one of `prefixes`."""

    prefixes: tuple[str, ...]


class Announce(Order):
    """Publish the state of such streams."""

    prefixes: tuple[str, ...]


class Relearn(Order):
    stream: str


class Look(Order):
    """Describe up to `limit` streams whose names contain `match`."""

    which: Literal["oldest", "urgent"]
    limit: int
    match: str = ""


AnyOrder = Configure | Restore | Batch | Checkpoint | Sweep | Tap | Announce | Relearn | Look


class StreamStatus(msgspec.Struct, gc=False):
    stream: str
    state: State
    alarm: AlarmEvent | None
    statistic: float | None
    threshold: float | None
    reason: str | None
    label: str | None
    model: str | None
    samples: int
    seen: float
    decisions: dict[str, int]
    gaps: int
    learned: float | None
    history: list[float | None]

    @property
    def rank(self) -> tuple[int, str]:
        return urgency(self.state, self.alarm is not None), self.stream


def urgency(state: State, alarmed: bool) -> int:
    """Lowest for the streams that someone should look at first."""
    return 0 if alarmed else 1 if state in ("stale", "invalid") else 2


class Overview(msgspec.Struct):
    states: dict[str, int] = {}
    alarms: dict[str, int] = {}
    streams: list[StreamStatus] = []


class Changes(msgspec.Struct, omit_defaults=True):
    """What goes to storage, in one transaction."""

    saved: dict[str, Saved | None] = {}
    """None for a stream that is gone."""
    alarms: list[AlarmEvent] = []
    clips: dict[str, Excerpt] = {}
    baselines: list[Excerpt] = []

    def __bool__(self) -> bool:
        return bool(self.saved or self.alarms or self.clips or self.baselines)

    def update(self, later: "Changes") -> None:
        self.saved.update(later.saved)
        self.alarms += later.alarms
        self.clips.update(later.clips)
        self.baselines += later.baselines


class Reply(msgspec.Struct, omit_defaults=True):
    frames: list[bytes] = []
    """To publish at once. Alarms are not among them: they wait for the journal."""
    changes: Changes = msgspec.field(default_factory=Changes)
    requests: list[Ack] = []
    """Requests to resend, and refusals. The front knows what is checkpointed and fills in `seq`."""
    counts: dict[str, int] = {}
    """Increments, by a metric's short name, and after a colon its label."""
    slow: dict[str, float] = {}
    """Seconds taken by the streams whose messages were heavy."""
    notes: dict[str, tuple[str, str]] = {}
    """For the log: a stream and a sentence, by kind of event."""
    checkpoint: bool = False
    """Someone waits for a checkpoint."""
    more: bool = False
    overview: Overview | None = None

    def count(self, key: str, amount: int = 1) -> None:
        self.counts[key] = self.counts.get(key, 0) + amount
