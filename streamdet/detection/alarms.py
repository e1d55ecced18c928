"""An alarm and its findings, as a detector reports them."""

from typing import Literal

import msgspec

from streamdet.common.decisions import AlarmKind, Severity


class Finding(msgspec.Struct, frozen=True, kw_only=True):
    """One thing that changed. `value` and `normal` are in the sensor's units where `kind` has a size."""

    channel: str
    frequency: float | None = None  # in Hz, for a tone or impacts where the sample rate is known
    text: str
    kind: str  # one of those in docs/method.md, such as "level" or "tone", or else a feature's name
    value: float
    normal: float
    order: float | None = None  # that frequency as a multiple of the shaft's speed, where the model has one
    part: str | None = None  # the one of the model's parts that the order fits


class Alarm(msgspec.Struct, frozen=True, kw_only=True):
    """A change of alarm state. Positions count the stream's samples, like `Decision.end`."""

    state: Literal["raised", "cleared"]
    kind: AlarmKind
    onset: int  # where the episode is estimated to have begun
    end: int  # the window that caused this event
    raised_at: int  # the window that first raised the episode
    channels: tuple[str, ...] = ()  # those that moved or failed, the clearest first
    views: tuple[str, ...] = ()
    label: str | None = None
    reason: str | None = None
    severity: Severity = "notice"
    health: float = 1.0  # of the window that last raised it
    findings: tuple[Finding, ...] = ()
