"""What a message did to its stream."""

from typing import Literal

import msgspec

from streamdet.common.arrays import Floats
from streamdet.wire.codec import Message, MessageError, Samples
from streamdet.wire.events import AlarmEvent, DecisionEvent

Events = list[DecisionEvent | AlarmEvent]
Disposition = Literal["accepted", "duplicate", "set_aside", "probe"]
"""What becomes of a message that is not refused. One that is set aside must be resent after earlier ones."""


class MessageOutcome(msgspec.Struct, gc=False):
    disposition: Literal[Disposition, "refused"]
    samples: Samples | None = None
    """Those that the stream has gone on with, if there are any."""
    times: Floats | None = None
    """Theirs, if they were made of readings or a calendar needs them."""
    events: Events = []
    gap: bool = False
    """No window spans the start of this message."""
    lost: int = 0
    """Messages that never came."""
    missing: int = 0
    """Samples with a missing value."""
    restart: bool = False
    """The sender began again."""
    resend_from: int | None = None
    """The `seq` from which the sender should send again."""
    error: MessageError | None = None
    arranged: Message | None = None
    """The same message with the samples that the stream made of it, if it names its channels or waits."""
    unused: int = 0
    """Values of readings that are in no sample."""
    moves_clock: bool = False
    """It is a reading for `hold` that is later than all before, so samples are on their way."""
    waited: bool = False
    """It has waited for its turn, and was counted when it came."""
    late: int = 0
    """Samples or readings that were too late for the stream's own windows."""
    signal: Samples | None = None
    """Those of them that show the change, if they have raised an alarm."""
