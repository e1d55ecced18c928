"""`streamdet demo`: the whole product, on simulated pumps."""

import contextlib
import itertools
import secrets
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamdet.cli._options import option
from streamdet.cli._signals import end_like_ctrl_c

if TYPE_CHECKING:
    from streamdet.wire import Event


def command(
    seconds: Annotated[float, option("N", "How long to take over 20 s of signal.", min=0.1, max=3600)] = 20,
    stay: Annotated[
        bool | None,
        typer.Option(
            help="Keep the pumps and the live page going until Ctrl-C.", show_default="on a terminal"
        ),
    ] = None,
    write: Annotated[
        Path | None, option("DIR", "Only write simulated recordings, to try the commands on.")
    ] = None,
) -> None:
    """Watch a real daemon catch a fault in a simulated pump. It needs no files, and leaves none."""
    from streamdet.cli._board import alarm_line, show_events
    from streamdet.cli._terminal import print_table
    from streamdet.client.board import Board
    from streamdet.client.demo import ROUND_SECONDS, STORY, serving
    from streamdet.client.simulation import write_examples
    from streamdet.wire import AlarmEvent

    if write:
        print_table(write_examples(write))
        return
    say = partial(print, flush=True)
    end_like_ctrl_c()
    token, is_terminal, board = secrets.token_hex(16), sys.stdout.isatty(), Board()

    def show(events: "Iterable[Event | None]") -> None:
        if is_terminal:
            show_events(events, board)
            return
        for event in events:
            if isinstance(event, AlarmEvent):
                say(alarm_line(event))

    with serving(token, say) as demo, contextlib.suppress(KeyboardInterrupt):
        page = f"{demo.http}/#token={token}"
        say(f"\nLive page  {page}\nMetrics    {demo.http}/metrics\n\n{STORY}\n")
        try:
            show(demo.play(seconds))
        finally:
            say("\nSummary")
            print_table(demo.summary())
            say("\nOn your own recording:")
            say("  streamdet fit healthy.csv -o pump.sdm && streamdet serve pump.sdm")
        if is_terminal if stay is None else stay:
            say(f"\nThe pumps go on until Ctrl-C. Try silencing one at {page}\n")
            show(event for _ in itertools.count() for event in demo.play(ROUND_SECONDS))
