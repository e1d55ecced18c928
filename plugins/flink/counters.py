"""The daemon's counters, as Flink metrics."""

from typing import Any

from streamdet.daemon.stream import Events, Outcome
from streamdet.wire.events import DecisionEvent

_PLAIN: tuple[str, ...] = (
    "received",
    "samples",
    "missing_samples",
    "gaps",
    "lost_messages",
    "sender_restarts",
)
_PLAIN += ("evictions", "restores", "damaged_snapshots")
_LABELLED = {
    ("messages", "outcome"): ("accepted", "duplicate", "set_aside", "probe"),
    ("rejected", "reason"): (
        *("size", "encoding", "fields", "name", "shape"),
        *("channels", "work", "no_model", "internal"),
    ),
    ("decisions", "decision"): ("H0", "H1", "invalid"),
    ("alarms", "kind"): ("change", "sensor"),
}


class Counters:
    """Every series exists from the start, at 0: a rate misses the first step of one that appears later."""

    def __init__(self, metrics: Any) -> None:
        group = metrics.add_group("streamdet")
        self._counters = {(name, ""): group.counter(name) for name in _PLAIN}
        for (name, label), values in _LABELLED.items():
            for value in values:
                self._counters[name, value] = group.add_group(label, value).counter(name)

    def add(self, name: str, label: str = "", count: int = 1) -> None:
        if count:
            self._counters[name, label].inc(count)

    def add_outcome(self, outcome: Outcome, samples: int) -> None:
        if outcome.fate != "refused":
            self.add("messages", outcome.fate)
        if outcome.fate == "accepted":
            self.add("samples", count=samples)
        self.add("missing_samples", count=outcome.missing)
        self.add("gaps", count=int(outcome.gap))
        self.add("sender_restarts", count=int(outcome.restart))
        # One wild `seq` must not overflow the counter.
        self.add("lost_messages", count=min(outcome.lost, 2**32))

    def add_events(self, events: Events) -> None:
        decisions: dict[str, int] = {}
        for event in events:
            if isinstance(event, DecisionEvent):
                decisions[event.decision] = decisions.get(event.decision, 0) + 1
            elif event.state == "raised":
                self.add("alarms", event.kind)
        for decision, count in decisions.items():
            self.add("decisions", decision, count)
