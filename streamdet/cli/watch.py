"""`streamdet watch`: follow what a daemon decides."""

import contextlib
import sys
from typing import Annotated

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, Key, Publish, ServerKey
from streamdet.cli._options import flag, option
from streamdet.cli._signals import end_like_ctrl_c


def command(
    streams: Annotated[
        list[str] | None,
        typer.Argument(metavar="STREAM", help="The streams to follow.", show_default="all"),
    ] = None,
    alarms: Annotated[bool, flag("--alarms", "Leave out the decisions.")] = False,
    as_json: Annotated[bool, flag("--json", "JSON Lines, even on a terminal.")] = False,
    count: Annotated[
        int | None, option("N", "End after N decisions, or N events of --alarms.", min=1)
    ] = None,
    duration: Annotated[str | None, option("DURATION", "End after this long, such as 30s.", "--for")] = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
    publish: Publish = None,
    key: Key = None,
    server_key: ServerKey = None,
) -> None:
    """Follow a daemon's decisions and alarms: a live view on a terminal, JSON Lines in a pipe."""
    from streamdet.cli._terminal import say
    from streamdet.client.address import find_daemon
    from streamdet.client.board import Board, follow
    from streamdet.signals.units import seconds
    from streamdet.wire.events import encode_with_topic

    address = find_daemon(config, ingest, publish, key, server_key)
    events = follow(address, streams, alarms, count, seconds(duration) if duration else None, say)
    end_like_ctrl_c()
    with contextlib.suppress(KeyboardInterrupt):
        if as_json or not sys.stdout.isatty():
            for event in filter(None, events):
                sys.stdout.buffer.write(encode_with_topic(event) + b"\n")
                sys.stdout.buffer.flush()
        else:
            from streamdet.cli._board import show_events

            show_events(events, Board())
