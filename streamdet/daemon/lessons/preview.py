"""What a lesson would do: to the stream's past alarms, and to what the model catches."""

from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np

from streamdet.daemon.journal import Clip, read_alarm, read_events
from streamdet.daemon.lessons import past
from streamdet.daemon.lessons.book import Book
from streamdet.daemon.lessons.examples import decisions_on, examples_of
from streamdet.daemon.lessons.gathering import Selection
from streamdet.daemon.lessons.past import Episode
from streamdet.daemon.lessons.wishes import Draft, Lines
from streamdet.daemon.storage.lessons import Lesson, Material
from streamdet.detection.detector import Decision
from streamdet.engine.alarm_rule import DANGER, WARNING
from streamdet.fitting.describing import Columns
from streamdet.fitting.teaching.judging import Judge
from streamdet.fitting.teaching.lessons import teach
from streamdet.model import Model
from streamdet.report.summary import catches
from streamdet.report.wording import is_teachable
from streamdet.signals.names import counted
from streamdet.streams.summaries import Block, row_type

_MOST_ALARMS = 500


def _decisions(clips: list[Clip], model: Model) -> list[Decision]:
    usable = (own for each in clips if (own := each.as_taken_by(model)))
    return decisions_on((stretch for clip in usable for stretch in clip.stretches()), model)


def _test_of_alarms(model: Model, history: Block | None) -> Callable[[Episode, list[Clip]], bool]:
    """A function that tells whether `model` would raise a past alarm again, in its clips or its summaries."""
    spec, rows, is_changed = model.contents.spec, np.empty(0, row_type(0)), np.zeros(0, bool)
    if history and history.kind == model.summary_kind:
        rows = history.rows()
        rows = rows[rows["changed"] > 0]
        judge = Judge(spec, Columns(spec.frames, spec.window, spec.response))
        is_changed = judge(rows["means"].astype(np.float64), rows["spreads"].astype(np.float64)) > 1

    def raises(episode: Episode, clips: list[Clip]) -> bool:
        if any(is_teachable(alarm) for each in _decisions(clips, model) for alarm in each.alarms):
            return True
        # Two abnormal summaries in a row count as an alarm, and so do more than half of them.
        still = is_changed[episode.holds(rows)]
        return bool((still[1:] & still[:-1]).any() or 2 * still.sum() > len(still))

    return raises


def _ended(
    alarms: list[tuple[Episode, list[Clip]]], history: Block | None, before: Model, after: Model
) -> tuple[list[Episode], int]:
    """The alarms that only the earlier model raises, and how many it does not raise either."""
    by_before, by_after = _test_of_alarms(before, history), _test_of_alarms(after, history)
    raised = [each for each in alarms if by_before(*each)]
    return [episode for episode, clips in raised if not by_after(episode, clips)], len(alarms) - len(raised)


def _open_elsewhere(folder: Path, lesson: Lesson) -> list[tuple[Episode, list[Clip]]]:
    """The open alarms of the other streams that a lesson for all would reach."""
    others = (each for each in read_events(folder, only_open=True) if each.stream != lesson.stream)
    latest = list(filter(is_teachable, others))[-_MOST_ALARMS:]
    episodes = (Episode(read_alarm(folder, each.id)) for each in latest)
    found = ((each, each.clips(folder)) for each in episodes)
    return [(episode, clips) for episode, clips in found if clips and str(clips[0].model) == lesson.path]


def _catching(before: Model, after: Model) -> Iterator[tuple[str, str]]:
    if lessons := after.report.get("lessons"):
        yield "catches", f"in the taught running, {catches(lessons[-1]['sensitivity'])}"
    earlier = before.report["sensitivity"]
    for number, found in enumerate(after.report["sensitivity"], 1):
        was = earlier[number - 1] if number <= len(earlier) else found
        change = "" if was == found else f". It was {catches(was)}"
        yield "catches", f"in regime {number}, {catches(found)}{change}"


def _amount(material: Material, model: Model) -> str:
    stretches = [each.samples() for each in material.stretches]
    summaries = len(material.past.rows()) if material.past else 0
    if model.cycles:
        return counted(summaries + len(decisions_on(stretches, model)), "cycle")
    return counted(summaries + sum(len(each) // model.window for each in stretches), "window")


def _warning(health: float, ended: list[Episode]) -> str:
    grave = [each.shown for each in ended if each.shown.severity != "notice"]
    if health >= WARNING:
        severity = "danger" if health >= DANGER else "warning"
        return f"This calls a {severity} normal, so the same signal will raise no alarm again."
    if grave:
        last = grave[-1]
        return f"This would also have ended alarm {last.id[:8]} of {last.stream}, a {last.severity}."
    return ""


def preview(folder: Path, lesson: Lesson, material: Material, selection: Selection) -> Draft:
    before = Book(folder).model(selection.model, lesson.stream)
    after = teach(before, [examples_of(lesson, material, selection.model)])
    alarms = [(each, each.clips(folder)) for each in past.episodes(folder, lesson.stream)[-_MOST_ALARMS:]]
    of_all = f"of the stream's {counted(len(alarms), 'past alarm')}"
    source = counted(lesson.alarms, "alarm") if lesson.alarms else "a span"
    origin = f"{_amount(material, before)} of {source} of {lesson.stream}, {lesson.span}"
    lines: Lines = [("lesson", lesson.meaning), ("from", origin)]
    if not lesson.normal:
        named = sum(any(one.label == lesson.name for one in _decisions(clips, after)) for _, clips in alarms)
        lines.append(("names", f"{named:,} {of_all}. The model catches what it caught before"))
        return Draft(lesson, material, lines, "")
    ended, unraised = _ended(alarms, selection.history, before, after)
    others = f", and the model no longer raises {unraised:,} of the others" * bool(unraised)
    lines.append(("ends", f"{len(ended):,} {of_all}{others}"))
    if lesson.for_all and (elsewhere := _open_elsewhere(folder, lesson)):
        also = _ended(elsewhere, None, selection.model, after)[0]
        lines.append(("ends", f"{len(also):,} of the other streams' {counted(len(elsewhere), 'open alarm')}"))
        ended += also
    lines += _catching(before, after)
    return Draft(lesson, material, lines, _warning(selection.health, ended))
