"""Streams as /status and /metrics show them."""

import math

import msgspec

from streamdet.common.decisions import SEVERITIES, DecisionName
from streamdet.daemon.workers.explanations import EXPLANATIONS
from streamdet.report.outlook import Outlook
from streamdet.streams.state import StreamState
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
    alarm: AlarmEvent | None = None
    statistic: float | None = None
    threshold: float | None = None
    reason: str | None = None
    label: str | None = None
    model: str | None = None
    samples: int = 0
    seen: float = 0
    decisions: dict[DecisionName, int] = {}
    gaps: int = 0
    learned: float | None = None
    history: list[float | None] = []
    explanation: str | None = None
    stale_after: float | None = None
    health: float | None = None
    alarms: tuple[AlarmEvent, ...] = ()
    learns: bool = False
    velocities: dict[str, float] = {}
    outlook: Outlook | None = None
    """The main process fills this in, as it has the trends."""


def stalled_status(name: str, alarms: list[AlarmEvent]) -> StreamStatus:
    """A stream of a worker that does not answer. It is not being judged, and only its alarms are known."""
    last, why = alarms[-1] if alarms else None, EXPLANATIONS["worker_stalled"]
    return StreamStatus(name, "stale", last, reason="worker_stalled", explanation=why, alarms=tuple(alarms))


def status_of(state: StreamState, with_history: bool) -> StreamStatus:
    stream, activity = state.stream, state.activity
    as_published = msgspec.structs.asdict(state.state_event())
    meter = None if activity.stale else stream.meter  # The last figure would read as the present one.
    recent = state.recent if with_history else ()
    return StreamStatus(
        seen=as_published.pop("time"),
        **as_published,
        label=stream.last_decision.label if stream.last_decision else None,
        decisions=activity.decisions.copy(),
        gaps=activity.gaps,
        learned=state.baseline.share if state.baseline else 1.0 if state.held else None,
        history=[float(f"{value:.5g}") if math.isfinite(value) else None for value in recent],
        explanation=EXPLANATIONS[activity.stale] if activity.stale else None,
        stale_after=activity.timeouts(stream)[1],
        learns=state.route.baseline_samples > 0,
        velocities=meter.latest if meter else {},
    )
