"""What goes to the database in one transaction. It is a message, and is not itself stored."""

import msgspec

from streamdet.daemon.storage.records import Action, StreamControls
from streamdet.streams.records import Checkpoint, Excerpt
from streamdet.streams.summaries import Block
from streamdet.wire.events import AlarmEvent


class SinkPlace(msgspec.Struct, frozen=True):
    """A sink that takes alarms."""

    digest: str
    """It stands for the sink's receiver."""
    heir_of: str | None
    """The sink whose place in the journal it takes over. With none, it is owed the events from now on."""


class Changes(msgspec.Struct, omit_defaults=True):
    checkpoints: dict[str, Checkpoint | None] = {}
    """By stream; None for one that is gone."""
    alarms: list[AlarmEvent] = []
    clips: dict[str, Excerpt] = {}
    """By their `clip_key`."""
    baselines: list[Excerpt] = []
    sinks: dict[str, SinkPlace] | None = None
    """By name, if they have changed."""
    delivered: dict[str, AlarmEvent] = {}
    """By sink, the last event that it is done with."""
    actions: list[Action] = []
    controls: dict[str, StreamControls | None] = {}
    trends: dict[str, bytes | None] = {}
    dropped_baselines: list[str] = []
    facts: dict[str, str] = {}
    history: list[Block] = []

    def __bool__(self) -> bool:
        return any(msgspec.structs.astuple(self)) or self.sinks is not None

    def update(self, later: "Changes") -> None:
        self.checkpoints.update(later.checkpoints)
        self.alarms += later.alarms
        self.clips.update(later.clips)
        self.baselines += later.baselines
        if later.sinks is not None:
            self.sinks, self.delivered = _after(self.sinks, later.sinks), {}
        self.delivered.update(later.delivered)
        self.actions += later.actions
        self.controls.update(later.controls)
        self.trends.update(later.trends)
        self.dropped_baselines += later.dropped_baselines
        self.facts.update(later.facts)
        self.history += later.history


def _after(unwritten: dict[str, SinkPlace] | None, sinks: dict[str, SinkPlace]) -> dict[str, SinkPlace]:
    """`sinks` as heirs of those that are stored, where they are heirs of some that are not yet."""
    if unwritten is None:
        return sinks
    return {
        name: SinkPlace(place.digest, place.heir_of and unwritten[place.heir_of].heir_of)
        for name, place in sinks.items()
    }
