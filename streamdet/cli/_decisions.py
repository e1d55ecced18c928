"""Decisions as `detect` prints them."""

import sys
from collections import Counter
from collections.abc import Sequence

import msgspec

from streamdet.cli._terminal import DECISION_STYLES, styled
from streamdet.common.escaping import printable
from streamdet.detection.alarms import Alarm
from streamdet.detection.detector import Decision
from streamdet.recordings import Chunk
from streamdet.report import wording
from streamdet.signals import units


class _Line(msgspec.Struct, omit_defaults=True):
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


class Printer:
    """Writes each batch of decisions at once, as JSON Lines or as rows of a table, and counts them."""

    def __init__(
        self, as_json: bool, only_alarms: bool, seconds_apart: float | None, zone: str | None
    ) -> None:
        self._zone = zone
        self._decimals = 0 if seconds_apart and seconds_apart >= 1 else 2
        self._as_json = as_json
        self._only_alarms = only_alarms
        self._encoder = msgspec.json.Encoder()
        # Styling each row anew would take many times as long as deciding it.
        self._words = (
            {} if as_json else {word: styled(f"{word:8}", style) for word, style in DECISION_STYLES.items()}
        )
        self._origin: float | None = None
        self._clock_title = ""
        self._headed = False
        self.counts: Counter[str] = Counter()
        self.alarms = 0

    def print(self, decisions: Sequence[Decision], times: Sequence[float | None], chunk: Chunk) -> None:
        """`times` are those of each window's last sample, which is in `chunk`."""
        self.counts.update(decision.decision for decision in decisions)
        self.alarms += sum(
            alarm.state == "raised" and alarm.end == alarm.raised_at for d in decisions for alarm in d.alarms
        )
        if self._origin is None:
            self._origin = chunk.start
        shown = [
            (d, time) for d, time in zip(decisions, times, strict=True) if d.alarms or not self._only_alarms
        ]
        if self._as_json:
            lines = [
                _Line(
                    d.decision,
                    d.statistic,
                    d.threshold,
                    d.end,
                    time,
                    chunk.file,
                    d.reason,
                    d.label,
                    None if d.decision == "invalid" else d.health,
                    d.alarms,
                    d.cycle,
                    chunk.cycle,
                )
                for d, time in shown
            ]
            sys.stdout.buffer.write(self._encoder.encode_lines(lines))
            sys.stdout.buffer.flush()
        elif shown:
            if not self._headed:
                self._print_header(chunk)
            print("\n".join(self._row(d, time, chunk.title) for d, time in shown), flush=True)

    def _print_header(self, chunk: Chunk) -> None:
        self._headed = True
        if self._origin is not None and units.is_date(self._origin):
            self._clock_title = "time".rjust(len(units.format_time(self._origin, self._decimals)))
        # Each file or cycle may count from its own start, so those seconds would mislead.
        elif self._origin is not None and chunk.title is None:
            self._clock_title = "seconds".rjust(13)
        titles = [
            "end".rjust(11),
            self._clock_title,
            "decision",
            " statistic",
            " threshold",
            "health",
            "file" if chunk.file else chunk.cycle and "cycle",
        ]
        print(styled("  ".join(filter(None, titles)), "bold"))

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

    def _row(self, decision: Decision, time: float | None, title: str | None) -> str:
        statistic = "–" if decision.decision == "invalid" else f"{decision.statistic:.4g}"
        health = "–" if decision.decision == "invalid" else f"{decision.health:.3g}"
        figures = f"{statistic:>10}  {decision.threshold:10.4g}  {health:>6}"
        cells = [f"{decision.end:11,}  {self._clock(time)}{self._words[decision.decision]}", figures]
        cells += map(printable, filter(None, (title, decision.reason or decision.label)))
        cells += [styled(printable(_announcement(alarm)), "bold") for alarm in decision.alarms]
        return "  ".join(cells)


def _announcement(alarm: Alarm) -> str:
    if alarm.state == "cleared":
        return wording.step(alarm)
    return f"{wording.step(alarm)}: {'; '.join(wording.causes(alarm)[:2])} ({alarm.severity})"
