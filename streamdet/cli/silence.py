"""`streamdet silence`: hold back a stream's alarms for a time."""

from typing import Annotated

from streamdet.cli._connecting import ConfigFile, Ingest, StateFolder
from streamdet.cli._controls import Note, Stream, control
from streamdet.cli._options import flag, option
from streamdet.errors import InputError


def command(
    stream: Stream,
    duration: Annotated[str, option("DURATION", "How long, such as 2h.", "--for")] = "",
    undo: Annotated[bool, flag("--undo", "End the silence now.")] = False,
    note: Note = "",
    state: StateFolder = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
) -> None:
    """Hold back the alarms of a stream for a time, as during maintenance.

    They are still journalled. One that is open when the silence ends is sent on then.
    """
    if bool(duration) == undo:
        raise InputError("give either --for with a duration, such as 2h, or --undo")
    control(state, config, ingest, action="silence", target=stream, duration=duration, undo=undo, note=note)
