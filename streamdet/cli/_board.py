"""Live streams as `watch` and `demo` show them. Names are never read as markup."""

import time
from collections.abc import Iterable
from datetime import datetime

from rich.console import Console, Group, RenderableType
from rich.live import Live
from rich.table import Table
from rich.text import Text

from streamdet.cli._terminal import DECISION_STYLES
from streamdet.client.board import Board, Row
from streamdet.common.decisions import SEVERITIES
from streamdet.common.escaping import printable
from streamdet.report import wording
from streamdet.wire import AlarmEvent, DecisionEvent, Event
from streamdet.wire.events import severity_level

_STYLES = DECISION_STYLES | {"stale": "magenta"}
_BARS = "▁▂▃▄▅▆▇█"
_REDRAW_SECONDS = 0.15
_SILENT_SECONDS = 5


def alarm_line(alarm: AlarmEvent) -> str:
    moment = f"{datetime.fromtimestamp(alarm.time):%H:%M:%S}"
    what = f"{'change ' if alarm.kind == 'change' else ''}{wording.step(alarm)}: {wording.cause(alarm)}"
    return printable(f"{moment}  {alarm.id[:8]}  {alarm.severity:7}  {alarm.stream}: {what}")


def _bar(decision: DecisionEvent) -> tuple[str, str]:
    """Half height at the threshold, whatever the test's scale."""
    if decision.statistic is None:
        return "·", _STYLES["invalid"]
    excess = (decision.statistic - decision.threshold) / (abs(decision.threshold) or 1)
    height = 4 + (4 * excess if excess < 0 else excess)
    return _BARS[int(min(7, max(0, height)))], _STYLES[decision.decision]


def _cells(name: str, row: Row, bars: int) -> list[Text]:
    level = severity_level(row.alarms.values())
    return [
        Text(printable(name)),
        Text(row.state, _STYLES.get(row.state, "dim")),
        Text.assemble(*map(_bar, list(row.history)[-bars:])),
        Text("     –" if row.health is None else f"{row.health:6.3g}"),
        Text(f"{row.counts['H1']:,}/{row.counts.total():,}"),
        Text.assemble(
            (f"ALARM {SEVERITIES[level - 1]} " if level else "", "bold red"), printable(row.remark or "")
        ),
    ]


def _picture(board: Board, console: Console) -> RenderableType:
    shown = board.ranked()[: max(1, console.height - len(board.alarms) - 6)]
    longest = min(24, max((len(name) for name, _ in shown), default=0))
    bars = max(8, min(60, console.width - max(6, longest) - 55))
    table = Table(box=None, pad_edge=False)
    for title, width in (("stream", max(6, longest)), ("state", 8), ("windows", bars)):
        table.add_column(title, width=width, no_wrap=True)
    for title in ("health", "H1", ""):
        table.add_column(title, no_wrap=True, max_width=max(21, console.width // 6))
    for name, row in shown:
        table.add_row(*_cells(name, row, bars))
    lines = [Text("No streams yet.", "dim")] if not shown else []
    if hidden := len(board.rows) - len(shown):
        lines.append(Text(f"and {hidden:,} more streams", "dim"))
    if board.heard and (silence := time.monotonic() - board.heard) > _SILENT_SECONDS:
        lines.append(Text(f"Nothing from the daemon for {silence:,.0f} s.", "yellow"))
    if board.alarms:
        lines.append(Text())
    for alarm in board.alarms:
        style = "red" if alarm.state == "raised" else "green"
        lines.append(Text(alarm_line(alarm), style, no_wrap=True, overflow="ellipsis"))
    return Group(table, *lines)


def show_events(events: Iterable[Event | None], board: Board) -> None:
    """Put `events` on `board`, and redraw it a few times a second."""
    drawn = 0.0
    with Live(console=Console(), auto_refresh=False) as live:
        try:
            for event in events:
                if event:
                    board.add(event)
                if time.monotonic() - drawn > _REDRAW_SECONDS:
                    live.update(_picture(board, live.console), refresh=True)
                    drawn = time.monotonic()
        finally:
            if drawn:
                live.update(_picture(board, live.console))
