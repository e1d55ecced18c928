"""What goes to the database in one transaction. It is a message, and is not itself stored."""

import msgspec

from streamdet.daemon.storage.records import Checkpoint
from streamdet.streams.records import Excerpt
from streamdet.wire.events import AlarmEvent


class Changes(msgspec.Struct, omit_defaults=True):
    checkpoints: dict[str, Checkpoint | None] = {}
    """By stream; None for one that is gone."""
    alarms: list[AlarmEvent] = []
    clips: dict[str, Excerpt] = {}
    """By the id of their alarm."""
    baselines: list[Excerpt] = []

    def __bool__(self) -> bool:
        return bool(self.checkpoints or self.alarms or self.clips or self.baselines)

    def update(self, later: "Changes") -> None:
        self.checkpoints.update(later.checkpoints)
        self.alarms += later.alarms
        self.clips.update(later.clips)
        self.baselines += later.baselines
