"""`streamdet accept`: teach a model what an alarm was."""

from pathlib import Path
from typing import Annotated

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, StateFolder


def command(
    alarms: Annotated[
        list[str] | None,
        typer.Argument(
            metavar="ALARM", help="The ids of alarms of one kind, or their starts, from `events`."
        ),
    ] = None,
    normal: Annotated[
        str | None, typer.Option(metavar="NAME", help="The machine was healthy, in a mode to be called this.")
    ] = None,
    fault: Annotated[
        str | None, typer.Option(metavar="NAME", help="It was this fault: later alarms like it get the name.")
    ] = None,
    export: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Only write the alarm's clip as CSV, to look at it.")
    ] = None,
    undo: Annotated[
        Path | None,
        typer.Option(metavar="MODEL", help="Restore this model as it was before the last change."),
    ] = None,
    state: StateFolder = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
) -> None:
    """Accept an alarm's clip as normal, or name it as a fault; refit the model, and reload the daemon.

    The model before the change is kept beside it.
    """
    from streamdet.cli._terminal import print_table, progress
    from streamdet.client import teaching
    from streamdet.client.reloading import reload_daemon
    from streamdet.daemon.journal import load_clip
    from streamdet.daemon.storage.folder import find_state
    from streamdet.errors import InputError

    if sum(option is not None for option in (normal, fault, export, undo)) != 1 or bool(alarms) == bool(undo):
        raise InputError(
            "give an alarm's id with --normal NAME, --fault NAME or --export FILE; or --undo MODEL"
        )
    folder = find_state(state, config, ingest)
    clips = list({clip.alarm.id: clip for clip in (load_clip(folder, one) for one in alarms or ())}.values())
    if export:
        print_table(teaching.export(clips, export))
        return
    with progress() as report:
        name = fault or normal or ""
        lines = teaching.undo(undo) if undo else teaching.teach(clips, name, fault is not None, report)
    try:
        lines.append(("daemon", reload_daemon(folder)))
    finally:
        print_table(lines)
