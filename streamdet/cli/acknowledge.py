"""`streamdet acknowledge`: say that someone is dealing with an alarm."""

from typing import Annotated

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, StateFolder
from streamdet.cli._controls import Note, control
from streamdet.cli._options import flag


def command(
    alarm: Annotated[str, typer.Argument(metavar="ID", help="Its id, or the start of that, from `events`.")],
    undo: Annotated[bool, flag("--undo", "Take the acknowledgement back.")] = False,
    note: Note = "",
    state: StateFolder = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
) -> None:
    """Say that someone is dealing with an alarm. It stays open, and needs attention again if it worsens."""
    control(state, config, ingest, action="acknowledge", target=alarm, undo=undo, note=note)
