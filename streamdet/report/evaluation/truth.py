"""What is known of each sample: that it is healthy or faulty, or nothing."""

from collections.abc import Sequence
from typing import Literal

import msgspec

from streamdet.errors import InputError
from streamdet.model import Model
from streamdet.recordings.labels import canonical, usual_normal
from streamdet.signals.names import listed

Truth = Literal["healthy", "fault", "lead", "unknown"]
"""In the lead before a fault an alarm is welcome, but is not required."""


class LabelledSpan(msgspec.Struct, frozen=True):
    """Samples `start` up to `stop` of a file, all with one label."""

    start: int
    stop: int
    label: str
    truth: Truth


class Fault(msgspec.Struct, frozen=True):
    """A run of one fault label, or an event of a list. One after the recording's end has no samples."""

    start: int
    stop: int
    label: str
    is_event: bool = False
    times: tuple[float, float] | None = None  # of an event, as listed, where the recording has a clock
    lead_start: int | None = None  # the sample from which an alarm warns of it, if a lead was given

    @property
    def is_moment(self) -> bool:
        """Whether a list gives only one time for it."""
        return self.times[0] == self.times[1] if self.times else self.is_event and self.stop - self.start <= 1


def labelled_faults(spans: Sequence[LabelledSpan]) -> list[Fault]:
    return [Fault(span.start, span.stop, span.label) for span in spans if span.truth == "fault"]


def label_truths(labels: set[str], normal: set[str], faulty: set[str], model: Model) -> dict[str, Truth]:
    """What each label means. Rows left unlabelled are healthy only where just the faults are marked."""
    named = [each for each in model.report["classes"] if each["name"]]
    modes = {canonical(each["name"]) for each in named if each["normal"]}
    faults = {canonical(each["name"]) for each in named if not each["normal"]} | {"1", "true"}
    if not normal:
        normal = (usual_normal(labels) | (labels & modes)) - faulty
    if not normal and any(labels):
        normal = labels - faulty if faulty else labels & {""}
    if not normal and not faulty and labels - faults - {""}:
        raise InputError(f"which of the labels {listed(sorted(labels))} are healthy? Give --normal-label")
    faulty = faulty or labels - normal - {""}
    return {
        label: "healthy" if label in normal else "fault" if label in faulty else "unknown" for label in labels
    }
