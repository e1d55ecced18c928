"""`streamdet relearn`: have a stream take a new baseline."""

from typing import Annotated

from streamdet.cli._connecting import ConfigFile, Ingest, StateFolder
from streamdet.cli._controls import Note, Stream, control
from streamdet.cli._options import flag


def command(
    stream: Stream,
    after_silence: Annotated[
        bool, flag("--after-silence", "Begin when its silence ends, and not now.")
    ] = False,
    undo: Annotated[
        bool, flag("--undo", "Cancel a relearn that waits, or else bring back the earlier model.")
    ] = False,
    note: Note = "",
    state: StateFolder = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
) -> None:
    """Have a stream under a `learn` rule take its next samples as normal, as after a repair."""
    request = {"target": stream, "after_silence": after_silence, "undo": undo, "note": note}
    control(state, config, ingest, action="relearn", **request)
