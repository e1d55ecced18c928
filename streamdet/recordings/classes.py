"""Sorting recordings into normal modes and faults, by the file that they came in or by their labels."""

from collections.abc import Sequence

import msgspec

from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.labels import canonical, runs, usual_normal
from streamdet.recordings.types import Recording
from streamdet.signals.names import listed

Named = tuple[str | None, Recording]
Groups = dict[str | None, list[Floats]]


class SortedRecordings(msgspec.Struct, frozen=True):
    """Unbroken stretches under the name of their mode or fault; None where they were given no name."""

    normal: Groups
    fault: Groups
    notes: list[str]


def sort_classes(
    normal: Sequence[Named],
    fault: Sequence[Named] = (),
    normal_labels: Sequence[str] = (),
    fault_labels: Sequence[str] = (),
) -> SortedRecordings:
    """Rows with the given labels go to that class, from whichever file, and take the label as their name.

    Where no labels are given, a file's rows go to the class it was given for; but if some of them are marked
    healthy (0, normal, ok) and some not, only those that suit the class.
    """
    wanted = dict(zip(("normal", "fault"), given_labels(normal_labels, fault_labels), strict=True))
    groups: dict[str, Groups] = {"normal": {}, "fault": {}}
    notes, seen = [], set()
    for side, (name, recording) in [*(("normal", n) for n in normal), *(("fault", f) for f in fault)]:
        stretches = list(runs(recording.pieces))
        labels = {label for label, _ in stretches}
        seen |= labels
        chosen = {label: kind for kind in wanted for label in wanted[kind] if recording.layout.label}
        own = set() if side in chosen.values() else _labels_for(side, labels - chosen.keys())
        note = _note_left_out(stretches, own | chosen.keys())
        if own == labels:
            stretches = [(min(labels, default=""), samples) for samples in recording.arrays]
            if side == "normal" and len(labels) > 1:
                note = f"rows labelled {listed(sorted(labels))} were all taken as normal"
        for label, samples in stretches:
            if kind := chosen.get(label):
                label_name = label if kind == "fault" or len(wanted[kind]) > 1 else None
                given_name = name if kind == side else None
                groups[kind].setdefault(given_name or label_name or None, []).append(samples)
            elif label in own:
                groups[side].setdefault(name, []).append(samples)
        if note:
            notes.append(f"{recording.layout.source}: {note}; choose with --normal-label and --fault-label")
    require_labels([*wanted["normal"], *wanted["fault"]], seen)
    if not groups["normal"]:
        raise InputError("no rows are left for the normal class: give --normal-label")
    return SortedRecordings(groups["normal"], groups["fault"], notes)


def rows_of_class(recording: Recording, normal: bool) -> tuple[list[Floats], list[str]]:
    """The stretches of one recording that suit its class, and a note if others were left out."""
    stretches = list(runs(recording.pieces))
    labels = {label for label, _ in stretches}
    own = _labels_for("normal" if normal else "fault", labels)
    if own == labels:
        return recording.arrays, []
    return [samples for label, samples in stretches if label in own], [_note_left_out(stretches, own)]


def _note_left_out(stretches: list[tuple[str, Floats]], taken: set[str]) -> str:
    count = sum(len(samples) for label, samples in stretches if label not in taken)
    labels = listed(sorted({label for label, _ in stretches} - taken))
    return f"{count:,} rows labelled {labels or 'nothing'} were left out" if count else ""


def given_labels(normal: Sequence[str], fault: Sequence[str]) -> tuple[list[str], list[str]]:
    """The labels of --normal-label and --fault-label, spelt as those of a recording are."""
    normal, fault = [*map(canonical, normal)], [*map(canonical, fault)]
    if both := set(normal) & set(fault):
        raise InputError(f"label {listed(sorted(both))} is given as both normal and fault: choose one")
    return normal, fault


def require_labels(wanted: Sequence[str], seen: set[str]) -> None:
    """A misspelt label must not pass for an empty class."""
    if absent := [label for label in wanted if label not in seen]:
        known = f"there are {listed(sorted(seen))}" if any(seen) else "name the label column with --label"
        raise InputError(f"no row is labelled {absent[0]!r}: {known}")


def _labels_for(side: str, labels: set[str]) -> set[str]:
    healthy = usual_normal(labels)
    if not healthy or healthy == labels:
        return labels
    return healthy if side == "normal" else labels - healthy - {""}
