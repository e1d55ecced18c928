"""`streamdet events`: read the alarm journal."""

import sys
import time
from datetime import datetime
from typing import TYPE_CHECKING, Annotated

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, StateFolder

if TYPE_CHECKING:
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
    as_json: Annotated[bool, typer.Option("--json", help="JSON Lines, even on a terminal.")] = False,
) -> None:
    """List the alarms in a daemon's journal, oldest first: a table on a terminal, JSON Lines in a pipe.

    The daemon need not be running.
    """
    import msgspec

    from streamdet import units
    from streamdet.daemon.journal import read_events
    from streamdet.daemon.storage.folder import find_state

    start = time.time() - units.seconds(since) if since else 0
    events = read_events(find_state(state, config, ingest), stream, start, only_open, last)
    if as_json or not sys.stdout.isatty():
        sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(events))
    elif events:
        _print_table(events)
    else:
        print("No alarms.")


def _print_table(events: "list[AlarmEvent]") -> None:
    """Padded by hand, as a full journal would keep a table library busy for a minute."""
    rows = [("time", "stream", "alarm", "id", "sample", "about")]
    for event in events:
        about = ", ".join(filter(None, (event.reason, event.label, *event.channels)))
        rows.append(
            (
                f"{datetime.fromtimestamp(event.time):%Y-%m-%d %H:%M:%S}",
                event.stream,
                f"{event.kind} {event.state}",
                event.id,
                f"{event.end:,}",
                about if about.isprintable() else repr(about),
            )
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print("  ".join(map(str.ljust, row, widths)).rstrip())
