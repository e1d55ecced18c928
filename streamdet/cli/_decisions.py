"""Replaying a recording, and printing its decisions as JSON Lines or as a table."""

import sys
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import msgspec

from streamdet.cli._terminal import DECISION_STYLES, note, progress, say, styled
from streamdet.common.escaping import printable
from streamdet.detection.alarms import Alarm
from streamdet.detection.detector import Decision
from streamdet.errors import InputError
from streamdet.model import load
from streamdet.recordings import Chunk, Reader, ReadOptions
from streamdet.recordings.replay import replay_with_times
from streamdet.recordings.stretches import ShortStretches
from streamdet.report import wording
from streamdet.signals import units

Timed = Sequence[tuple[Decision, float | None]]
"""Decisions, each with the time of its window's last sample."""


def detect(model_file: Path, file: Path, reading: ReadOptions, as_json: bool, only_alarms: bool) -> None:
    model = load(model_file)
    detector, short = model.detector(), ShortStretches(model.shortest)
    counts, raised = Counter[str](), 0
    # A bar would be torn by the rows that scroll past it.
    with (
        progress(bar=not sys.stdout.isatty() and str(file) != "-") as report,
        Reader(file, reading, model, lambda done: report(f"reading {file.name}", done)) as reader,
    ):
        rate = reader.layout.rate or model.rate
        decimals = 0 if rate and model.hop >= rate else 2
        write = _write_json if as_json else _Table(model.threshold, decimals, reader.layout.zone).write
        for chunk in reader:
            decisions, times = replay_with_times(detector, chunk)
            shown = zip(decisions, times, strict=True)
            write([(d, time) for d, time in shown if d.alarms] if only_alarms else list(shown), chunk)
            counts.update([each.decision for each in decisions])
            raised += sum(alarm.end == alarm.raised_at for each in decisions for alarm in each.alarms)
            short.add(chunk)
    note([*reader.notes, *(short.notes() if counts else ())])
    read = units.format_samples(reader.samples, rate, reader.gaps + 1)
    if not counts and model.cycles:
        raise InputError(f"{file}: {read} hold no whole cycle: check that the trigger's level is passed")
    if not counts:
        for_pauses = "if those pauses are normal, give a longer --gap"
        remedy = for_pauses if reader.gaps else "give a longer recording"
        raise InputError(f"{file}: {read} hold no whole window of {model.window:,}: {remedy}")
    read += f", {detector.missing:,} missing" if detector.missing else ""
    outcome = ", ".join(f"{count:,} {decision}" for decision, count in sorted(counts.items()))
    say(f"{read}: {outcome}; alarms raised: {raised:,}")


class _Line(msgspec.Struct, omit_defaults=True, gc=False):
    decision: str
    statistic: float
    threshold: float
    end: int
    time: float | None = None
    file: str | None = None
    reason: str | None = None
    label: str | None = None
    health: float | None = None
    alarms: tuple[Alarm, ...] = ()
    cycle: tuple[int, int] | None = None
    cycle_number: str | None = None


def _write_json(decisions: Timed, chunk: Chunk) -> None:
    lines = []
    for d, time in decisions:
        health = None if d.decision == "invalid" else d.health
        details = d.reason, d.label, health, d.alarms, d.cycle, chunk.cycle
        lines.append(_Line(d.decision, d.statistic, d.threshold, d.end, time, chunk.file, *details))
    sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(lines))
    sys.stdout.buffer.flush()


class _Table:
    """Its header comes with the first row. Times have so many `decimals`, and dates are in `zone`."""

    def __init__(self, threshold: float, decimals: int, zone: str | None) -> None:
        self._threshold, self._decimals, self._zone = f"{threshold:10.4g}", decimals, zone
        # Styling each row anew would take many times as long as deciding it.
        self._words = {word: styled(f"{word:8}", style) for word, style in DECISION_STYLES.items()}
        self._origin: float | None = None
        self._clock_title: str | None = None  # It is empty if there is no such column.

    def write(self, decisions: Timed, chunk: Chunk) -> None:
        if self._origin is None:
            self._origin = chunk.start
        if decisions and self._clock_title is None:
            self._clock_title = self._title_of_clock(chunk)
            place = "file" if chunk.file else chunk.cycle and "cycle"
            titles = f"{'end':>11}", self._clock_title, "decision   statistic   threshold  health", place
            print(styled("  ".join(filter(None, titles)), "bold"))
        title = f"  {printable(chunk.title)}" if chunk.title else ""
        print("".join([self._row(d, time, title) for d, time in decisions]), end="", flush=True)

    def _title_of_clock(self, chunk: Chunk) -> str:
        if self._origin is not None and units.is_date(self._origin):
            return "time".rjust(len(units.format_time(self._origin, self._decimals)))
        # Each file or cycle may count from its own start, so those seconds would mislead.
        return "seconds".rjust(13) if self._origin is not None and chunk.title is None else ""

    def _clock(self, time: float | None) -> str:
        if self._origin is None or not self._clock_title:
            return ""
        if time is None:
            text = "–"
        elif units.is_date(self._origin):
            text = units.format_time(time, self._decimals, self._zone)
        else:
            text = f"{time - self._origin:,.2f}"
        return text.rjust(len(self._clock_title)) + "  "

    def _row(self, d: Decision, time: float | None, title: str) -> str:
        if d.decision == "invalid":
            figures = f"{'–':>10}  {self._threshold}  {'–':>6}"
        else:
            figures = f"{d.statistic:10.4g}  {self._threshold}  {d.health:6.3g}"
        row = f"{d.end:11,}  {self._clock(time)}{self._words[d.decision]}  {figures}{title}"
        if remark := d.reason or d.label:
            row += f"  {printable(remark)}"
        for alarm in d.alarms:
            text = wording.step(alarm)
            if alarm.state == "raised":
                text += f": {'; '.join(wording.causes(alarm)[:2])} ({alarm.severity})"
            row += f"  {styled(printable(text), 'bold')}"
        return row + "\n"
