"""Decisions as `detect` prints them."""

import sys
from collections import Counter
from collections.abc import Sequence

import msgspec
from rich.console import Console
from rich.text import Text

from streamdet.alarms import Alarm
from streamdet.detector import Decision
from streamdet.escaping import printable

_STYLES = {"H0": "green", "H1": "bold red", "invalid": "yellow"}


class _Line(msgspec.Struct, omit_defaults=True):
    decision: str
    statistic: float
    threshold: float
    end: int
    time: float | None = None
    reason: str | None = None
    label: str | None = None
    alarms: tuple[Alarm, ...] = ()


class Printer:
    """Writes each batch of decisions at once, as JSON Lines or as rows of a table, and counts them."""

    def __init__(self, as_json: bool, only_alarms: bool) -> None:
        self._as_json = as_json
        self._only_alarms = only_alarms
        self._encoder = msgspec.json.Encoder()
        self._console = Console(highlight=False, soft_wrap=True)
        self._origin: float | None = None
        self._headed = False
        self.counts: Counter[str] = Counter()
        self.alarms = 0

    def print(
        self, decisions: Sequence[Decision], times: Sequence[float | None], start: float | None
    ) -> None:
        """`times` are those of each window's last sample, and `start` that of the chunk's first."""
        self.counts.update(decision.decision for decision in decisions)
        self.alarms += sum(alarm.state == "raised" for d in decisions for alarm in d.alarms)
        if self._origin is None:
            self._origin = start
        shown = [
            (d, time) for d, time in zip(decisions, times, strict=True) if d.alarms or not self._only_alarms
        ]
        if self._as_json:
            lines = [
                _Line(d.decision, d.statistic, d.threshold, d.end, time, d.reason, d.label, d.alarms)
                for d, time in shown
            ]
            sys.stdout.buffer.write(self._encoder.encode_lines(lines))
            sys.stdout.buffer.flush()
        elif shown:
            if not self._headed:
                self._headed = True
                clock = "" if self._origin is None else f"{'seconds':>11}"
                self._console.print(Text(f"{'end':>11}{clock}  decision  statistic  threshold", "bold"))
            self._console.print(Text("\n").join(self._row(d, time) for d, time in shown))

    def _row(self, decision: Decision, time: float | None) -> Text:
        clock = "" if self._origin is None else " " * 11 if time is None else f"{time - self._origin:11,.2f}"
        statistic = "–" if decision.decision == "invalid" else f"{decision.statistic:.4g}"
        return Text.assemble(
            f"{decision.end:11,}{clock}  ",
            (f"{decision.decision:8}", _STYLES[decision.decision]),
            f"  {statistic:>9}  {decision.threshold:9.4g}",
            printable(f"  {remark}") if (remark := decision.reason or decision.label) else "",
            *((f"  {printable(_announcement(alarm))}", "bold") for alarm in decision.alarms),
        )


def _announcement(alarm: Alarm) -> str:
    name = "sensor alarm" if alarm.kind == "sensor" else "alarm"
    if alarm.state == "cleared":
        return f"{name} cleared"
    causes = ", ".join(alarm.channels) + (f" ({', '.join(alarm.views)})" if alarm.views else "")
    return f"{name} raised{': ' if causes else ''}{causes}"
