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

from streamdet.cli._signals import end_like_ctrl_c

if TYPE_CHECKING:
    from streamdet.wire import Event


def command(
    seconds: Annotated[
        float, typer.Option(metavar="N", min=0.1, max=3600, help="How long to take over 20 s of signal.")
    ] = 20,
    stay: Annotated[
        bool | None,
        typer.Option(
            help="Keep the pumps and the live page going until Ctrl-C.", show_default="on a terminal"
        ),
    ] = None,
    write: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Only write simulated recordings, to try the commands on."),
    ] = None,
) -> None:
    """Watch a real daemon catch a fault in a simulated pump. It needs no files, and leaves none."""
    from streamdet.cli._board import print_alarms, showing
    from streamdet.cli._terminal import print_table
    from streamdet.client.demo import ROUND_SECONDS, STORY, connected, serving
    from streamdet.client.simulation import write_examples

    if write:
        print_table((str(path), text) for path, text in write_examples(write))
        return
    say = partial(print, flush=True)
    end_like_ctrl_c()
    token, is_terminal = secrets.token_hex(16), sys.stdout.isatty()
    with serving(token, say) as daemon, connected(daemon) as demo, contextlib.suppress(KeyboardInterrupt):
        page = f"{daemon.http}/#token={token}"
        say(f"\nLive page  {page}\nMetrics    {daemon.http}/metrics\n")
        say(f"Three simulated pumps:\n{STORY}.")
        say("H0 is a window like those recorded, and H1 one that has changed.\n")

        def show(events: "Iterable[Event | None]") -> None:
            if is_terminal:
                with showing(demo.board) as redraw:
                    for _ in events:
                        redraw()
            else:
                print_alarms(events)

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
