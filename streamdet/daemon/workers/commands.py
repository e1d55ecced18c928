"""What the main process tells a worker, and what it hears back. None of this is stored, so it changes freely.

Each command gets one reply. Commands carry the time, so a table that is given the same commands again ends in
the same state: that is how a dead worker is replaced.
"""

import math
import time

import msgspec

from streamdet.common.counters import Counts
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.workers.status import StreamStatus
from streamdet.streams.activity import Activity
from streamdet.streams.cadence import Moment
from streamdet.streams.records import Checkpoint
from streamdet.streams.route import Route
from streamdet.streams.summaries import Block
from streamdet.wire.events import Ack, AlarmEvent, State


class Command(Moment, msgspec.Struct, tag=True, array_like=True):
    """It is given at that moment."""


def clocks() -> tuple[float, float]:
    """The first two fields of a command that is given now."""
    return time.time(), time.monotonic()


class Configure(Command):
    models: dict[str, bytes] = {}
    """Model files by path. They travel whole, as a file may have changed by the time a worker is replaced."""
    routes: list[Route] = []
    learned: dict[str, str] = {}
    """The path of each stream's own model."""
    limits: Limits = Limits()
    evict_after: float = math.inf
    named: frozenset[str] = frozenset()
    """The streams that the config names exactly. They are never evicted."""
    damaged: frozenset[str] = frozenset()
    """The streams whose own model is damaged. They wait for a fit, and take no new baseline."""
    failing: frozenset[str] = frozenset()
    """The streams whose fit keeps failing."""
    has_mirrors: bool = False
    """A sink mirrors states, and so must hear whenever a stream's decision or alarms change."""
    taught: dict[str, dict[str, str]] = {}
    """The keys in `models` of those with lessons, as in the lessons' `Index.models`."""


class AdoptModel(Command):
    """Give a stream its own model. Unlike a whole `Configure`, this costs the same however many there are."""

    stream: str
    path: str
    content: bytes


class Restore(Command):
    checkpoints: dict[str, Checkpoint]
    activities: dict[str, Activity] = {}
    after_crash: bool = False
    """What came after these checkpoints may be lost."""


class Expect(Command):
    """Start those of these streams that have never sent, so that they show as stale."""

    streams: list[str]


class ProcessMessages(Command):
    messages: list[bytes]


class Gradual(Command):
    gradual: bool = False
    """It is for a few streams only: repeat it while the reply has `more`."""


class TakeCheckpoints(Gradual):
    """Hand over the streams that have changed since their last checkpoint, in whichever reply that was."""


class FindStale(Gradual):
    """End waits that are over, mark streams without a recent decision as stale, and evict the long silent."""


class TapSamples(Command):
    """Publish the samples of the streams whose name, with a space after it, begins with one of `prefixes`."""

    prefixes: tuple[str, ...]


class PublishStates(Command):
    """Publish the state of the streams that `prefixes` select, as they do for `TapSamples`."""

    prefixes: tuple[str, ...]
    to_mirrors: bool = False
    """Only to the sinks that mirror states."""


class RestartBaseline(Command):
    stream: str
    after_repair: bool = False
    """An operator says that the machine is healthy now, which ends its alarms."""


class HandOverWindows(Command):
    stream: str


class QueryStates(Command):
    """Name the state of every stream."""


class QueryStatus(Command):
    """Describe those of these streams that the worker has."""

    streams: list[str]
    with_history: bool = False


class LogLine(msgspec.Struct, array_like=True):
    stream: str
    text: str
    warning: bool = True


class Reply(msgspec.Struct, omit_defaults=True):
    events: list[bytes] = []
    """Encoded, to publish at once. Alarms are not among them: they wait for the journal."""
    states: dict[str, bytes] = {}
    """For mirrors, the state of each stream whose decision or alarms have changed."""
    changes: Changes = msgspec.field(default_factory=Changes)
    activities: dict[str, Activity] = {}
    """For each checkpoint in `changes`."""
    open_alarms: dict[str, list[AlarmEvent] | None] = {}
    """For each stream that is new, or whose alarms have changed; None for one that is gone."""
    windows: dict[str, bytes] = {}
    """For each stream's trend: the time and health of its windows since the last such reply, as float64."""
    velocities: dict[str, bytes] = {}
    """Likewise with the highest velocity, for the streams that measure any."""
    history: list[Block] = []
    requests: list[Ack] = []
    """Requests to resend, and refusals. The main process knows what is stored, and fills in `seq`."""
    counts: Counts = {}
    slow: dict[str, float] = {}
    """Seconds taken by the streams whose messages were heavy."""
    log: dict[str, LogLine] = {}
    """The last line of each kind of event."""
    wants_checkpoint: bool = False
    """A sender or a fit is waiting for one."""
    wants_write: bool = False
    """`changes` should not wait for the next checkpoint."""
    more: bool = False
    """A gradual command has streams left."""
    survey: dict[str, State] = {}
    """The answer to `QueryStates`."""
    statuses: dict[str, StreamStatus] = {}
    """The answer to `QueryStatus`."""
