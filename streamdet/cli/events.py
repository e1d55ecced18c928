"""`streamdet events`: read the alarm journal."""

import heapq
import itertools
import sys
import time
from collections.abc import Iterable
from typing import TYPE_CHECKING, Annotated

from streamdet.cli._connecting import ConfigFile, Ingest, StateFolder
from streamdet.cli._options import flag, option

if TYPE_CHECKING:
    from streamdet.daemon.storage.records import Action
    from streamdet.wire import AlarmEvent

_LINES_AT_ONCE = 32  # Standard output may be unbuffered.


def command(
    state: StateFolder = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
    stream: Annotated[str, option("PATTERN", "Only these streams, such as 'pump*'.")] = "*",
    since: Annotated[str | None, option("DURATION", "Only this far back, such as 2h or 7d.")] = None,
    last: Annotated[int | None, option("N", "Only the latest N events.", min=1)] = None,
    only_open: Annotated[bool, flag("--open", "Only alarms that are not cleared.")] = False,
    only_actions: Annotated[bool, flag("--actions", "Only what operators did, such as silencing.")] = False,
    as_json: Annotated[bool, flag("--json", "JSON Lines, even on a terminal.")] = False,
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
        for batch in itertools.batched(entries, _LINES_AT_ONCE, strict=False):
            sys.stdout.buffer.write(msgspec.json.Encoder().encode_lines(batch))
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
            subject = entry.alarm or entry.lesson or ""
            rows.append((moment, entry.stream, entry.summary, "", subject, "", printable(entry.note)))
    line = "  ".join(f"%-{max(map(len, column))}s" for column in zip(*rows, strict=True))
    for batch in itertools.batched(rows, _LINES_AT_ONCE, strict=False):
        print("\n".join((line % row).rstrip() for row in batch) if len(rows) > 1 else if_none)
