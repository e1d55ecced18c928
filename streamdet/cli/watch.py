"""`streamdet watch`: follow what a daemon decides."""

import contextlib
import sys
from typing import Annotated

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, Key, Publish, ServerKey
from streamdet.cli._signals import end_like_ctrl_c


def command(
    streams: Annotated[
        list[str] | None,
        typer.Argument(metavar="STREAM", help="The streams to follow.", show_default="all"),
    ] = None,
    alarms: Annotated[bool, typer.Option("--alarms", help="Leave out the decisions.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="JSON Lines, even on a terminal.")] = False,
    count: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="End after N decisions, or N events of --alarms.")
    ] = None,
    duration: Annotated[
        str | None, typer.Option("--for", metavar="DURATION", help="End after this long, such as 30s.")
    ] = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
    publish: Publish = None,
    key: Key = None,
    server_key: ServerKey = None,
) -> None:
    """Follow a daemon's decisions and alarms: a live view on a terminal, JSON Lines in a pipe."""
    from streamdet.cli._board import print_events, show_events
    from streamdet.cli._terminal import say
    from streamdet.client.address import find_daemon
    from streamdet.client.board import follow
    from streamdet.signals.units import seconds

    address = find_daemon(config, ingest, publish, key, server_key)
    events = follow(address, streams, alarms, count, seconds(duration) if duration else None, say)
    end_like_ctrl_c()
    with contextlib.suppress(KeyboardInterrupt):
        (print_events if as_json or not sys.stdout.isatty() else show_events)(events)
