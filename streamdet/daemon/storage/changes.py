"""What goes to the database in one transaction. It is a message, and is not itself stored."""

import msgspec

from streamdet.daemon.storage.records import Action, Checkpoint, StreamControls
from streamdet.streams.records import Excerpt
from streamdet.wire.events import AlarmEvent


class Changes(msgspec.Struct, omit_defaults=True):
    checkpoints: dict[str, Checkpoint | None] = {}
    """By stream; None for one that is gone."""
    alarms: list[AlarmEvent] = []
    clips: dict[str, Excerpt] = {}
    """By their `clip_key`."""
    baselines: list[Excerpt] = []
    sinks: list[str] | None = None
    """The sinks that take alarms, if they have changed. A new one is owed the events from now on."""
    delivered: dict[str, AlarmEvent] = {}
    """By sink, the last event that it is done with."""
    actions: list[Action] = []
    controls: dict[str, StreamControls | None] = {}
    trends: dict[str, bytes | None] = {}
    dropped_baselines: list[str] = []

    def __bool__(self) -> bool:
        return any(msgspec.structs.astuple(self)) or self.sinks is not None

    def update(self, later: "Changes") -> None:
        self.checkpoints.update(later.checkpoints)
        self.alarms += later.alarms
        self.clips.update(later.clips)
        self.baselines += later.baselines
        self.sinks = self.sinks if later.sinks is None else later.sinks
        self.delivered.update(later.delivered)
        self.actions += later.actions
        self.controls.update(later.controls)
        self.trends.update(later.trends)
        self.dropped_baselines += later.dropped_baselines
