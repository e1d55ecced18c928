"""Streams as /status and /metrics show them."""

from collections import Counter

import msgspec

from streamdet.common.decisions import SEVERITIES, DecisionName
from streamdet.daemon.workers.explanations import EXPLANATIONS
from streamdet.report.outlook import Outlook
from streamdet.wire.events import AlarmEvent, State, severity_level

BLIND_STATES = ("stale", "invalid")
"""Those in which a stream should be judged, and is not."""


class Brief(msgspec.Struct, frozen=True, gc=False):
    """Enough of a stream to count, filter and sort it."""

    stream: str
    state: State
    alarms: list[AlarmEvent]
    place: int
    """How many of its worker's streams are older."""

    @property
    def marks(self) -> list[str]:
        """What it is counted under: its worst severity or else its state, and a blind state in any case."""
        if not self.alarms:
            return [self.state]
        worst = SEVERITIES[severity_level(self.alarms) - 1]
        return [worst, self.state] if self.state in BLIND_STATES else [worst]


class StreamStatus(msgspec.Struct, gc=False):
    """An entry of /status, whose keys docs/metrics.md describes."""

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
    decisions: dict[DecisionName, int]
    gaps: int
    learned: float | None
    history: list[float | None]
    explanation: str | None = None
    stale_after: float | None = None
    health: float | None = None
    alarms: tuple[AlarmEvent, ...] = ()
    learns: bool = False
    velocities: dict[str, float] = {}
    outlook: Outlook | None = None
    """The main process fills this in, as it has the trends."""


class Overview(msgspec.Struct):
    """Counts over all streams, and the details of some."""

    states: dict[str, int]
    open_alarms: dict[str, int]
    streams: list[StreamStatus]


def overview_of(briefs: list[Brief], streams: list[StreamStatus]) -> Overview:
    kinds = Counter[str](alarm.kind for brief in briefs for alarm in brief.alarms)
    return Overview(Counter(brief.state for brief in briefs), kinds, streams)


def stalled_status(name: str, alarms: list[AlarmEvent]) -> StreamStatus:
    """A stream of a worker that does not answer. It is not being judged, and only its alarms are known."""
    return StreamStatus(
        stream=name,
        state="stale",
        alarm=alarms[-1] if alarms else None,
        statistic=None,
        threshold=None,
        reason="worker_stalled",
        label=None,
        model=None,
        samples=0,
        seen=0,
        decisions={},
        gaps=0,
        learned=None,
        history=[],
        explanation=EXPLANATIONS["worker_stalled"],
        alarms=tuple(alarms),
    )
