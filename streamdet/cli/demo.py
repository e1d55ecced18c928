"""`streamdet demo`: the whole product, on simulated pumps."""

import contextlib
import signal
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from streamdet.cli._connecting import end_like_ctrl_c


def command(
    seconds: Annotated[
        float, typer.Option(metavar="N", min=0.1, max=3600, help="How long to take over 20 s of signal.")
    ] = 20,
    stay: Annotated[
        bool, typer.Option("--stay", help="Keep the daemon and its live page up afterwards, until Ctrl-C.")
    ] = False,
    write: Annotated[
        Path | None,
        typer.Option(metavar="DIR", help="Only write simulated recordings, to try the commands on."),
    ] = None,
) -> None:
    """Watch a real daemon catch a fault in a simulated pump. It needs no files, and leaves none."""
    from streamdet.cli._board import print_alarms, showing
    from streamdet.cli._terminal import print_table
    from streamdet.client.demo import STORY, Demo, serving
    from streamdet.client.simulation import write_examples

    if write:
        print_table((str(path), text) for path, text in write_examples(write))
        return
    say = partial(print, flush=True)
    end_like_ctrl_c()
    with serving(say) as daemon:
        say(f"\nLive page  {daemon.http}/\nMetrics    {daemon.http}/metrics\n")
        say(f"Three simulated pumps:\n{STORY}.")
        say("H0 is a window like those recorded, and H1 one that has changed.\n")
        demo = Demo(daemon)
        with contextlib.suppress(KeyboardInterrupt):
            if sys.stdout.isatty():
                with showing(demo.board) as redraw:
                    for _ in demo.play(seconds):
                        redraw()
            else:
                print_alarms(demo.play(seconds))
        say("\nSummary")
        print_table(demo.summary())
        say("\nOn your own recording:\n  streamdet fit healthy.csv -o pump.sdm && streamdet serve pump.sdm")
        if stay:
            with contextlib.suppress(KeyboardInterrupt):
                say(f"The live page stays at {daemon.http}/ until Ctrl-C.")
                signal.pause()
