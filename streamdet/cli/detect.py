"""`streamdet detect`: decide on every window of a recording."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from streamdet.cli._options import flag
from streamdet.cli._reading import load_readers, read_options, reads_recordings


@reads_recordings
def command(
    model: Annotated[Path, typer.Argument(help="A model file, from `streamdet fit`.")],
    file: Annotated[
        Path, typer.Argument(help="A recording, a folder or zip of them, or - for standard input.")
    ],
    alarms: Annotated[
        bool, flag("--alarms", "Show only the windows at which an alarm is raised, worsens or clears.")
    ] = False,
    as_json: Annotated[
        bool | None, flag("--json/--table", "Choose the form, wherever the output goes.")
    ] = None,
    **options: Any,
) -> None:
    """Decide on every window of a recording: a table on a terminal, JSON Lines in a pipe."""
    load_readers()
    from streamdet.cli._decisions import detect

    detect(
        model, file, read_options(options), not sys.stdout.isatty() if as_json is None else as_json, alarms
    )
