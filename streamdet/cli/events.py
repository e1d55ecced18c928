"""`streamdet events`: read the alarm journal."""

import heapq
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, StateFolder

if TYPE_CHECKING:
    from streamdet.daemon.storage.records import Action
    from streamdet.wire import AlarmEvent


def command(
    state: StateFolder = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
    stream: Annotated[
        str, typer.Option(metavar="PATTERN", help="Only these streams, such as 'pump*'.")
    ] = "*",
    since: Annotated[
        str | None, typer.Option(metavar="DURATION", help="Only this far back, such as 2h or 7d.")
    ] = None,
    last: Annotated[int | None, typer.Option(metavar="N", min=1, help="Only the latest N events.")] = None,
    only_open: Annotated[bool, typer.Option("--open", help="Only alarms that are not cleared.")] = False,
    only_actions: Annotated[
        bool, typer.Option("--actions", help="Only what operators did, such as silencing.")
    ] = False,
    as_json: Annotated[bool, typer.Option("--json", help="JSON Lines, even on a terminal.")] = False,
) -> None:
    """List the alarms in a daemon's journal, oldest first: a table on a terminal, JSON Lines in a pipe.

    The table also has what operators did. The daemon need not be running.
    """
    import msgspec

    from streamdet.daemon.journal import iter_events, read_actions, read_events
    from streamdet.daemon.storage.folder import find_state
    from streamdet.signals import units

    start = time.time() - units.seconds(since) if since else 0
    folder, as_json = find_state(state, config, ingest), as_json or not sys.stdout.isatty()
    entries: Iterable[AlarmEvent | Action] = ()
    if not only_actions:
        chosen = folder, stream, start, only_open
        entries = read_events(*chosen, last) if last else iter_events(*chosen)
    if only_actions or not (as_json or only_open):
        actions = read_actions(folder, stream, start, last)
        entries = heapq.merge(entries, actions, key=lambda entry: entry.time)
    if last:
        entries = list(entries)[-last:]
    if as_json:
        sys.stdout.buffer.writelines(msgspec.json.encode(entry) + b"\n" for entry in entries)
    else:
        _print_table(entries, "No actions." if only_actions else "No alarms.")


def _print_table(entries: "Iterable[AlarmEvent | Action]", if_none: str) -> None:
    """Padded by hand, as a full journal would keep a table library busy for a minute."""
    from streamdet.common.escaping import printable
    from streamdet.report import wording
    from streamdet.signals import units
    from streamdet.wire import AlarmEvent

    rows = [("time", "stream", "event", "severity", "id", "sample", "about")]
    for entry in entries:
        moment = units.format_local_time(entry.time)
        if isinstance(entry, AlarmEvent):
            step = wording.step(entry) + (" (silenced)" if entry.silenced else "")
            step += " (sent on)" if entry.after_silence else ""
            about = printable(wording.cause(entry))
            rows.append((moment, entry.stream, step, entry.severity, entry.id, f"{entry.end:,}", about))
        else:
            rows.append(
                (
                    moment,
                    entry.stream,
                    entry.summary,
                    "",
                    entry.alarm or entry.lesson or "",
                    "",
                    printable(entry.note),
                )
            )
    if len(rows) == 1:
        print(if_none)
        return
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
