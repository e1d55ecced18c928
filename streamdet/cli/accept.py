"""`streamdet accept`: teach a stream's model what an alarm or a span of its past was."""

import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, StateFolder
from streamdet.cli._options import flag, option
from streamdet.cli._terminal import print_table, show
from streamdet.errors import InputError


def _span(metavar: str, text: str) -> Any:
    return option(metavar, text, rich_help_panel="A span, in place of alarms")


def command(
    alarms: Annotated[
        list[str] | None,
        typer.Argument(metavar="ALARM", help="Ids of one stream's alarms, or their starts, from `events`."),
    ] = None,
    normal: Annotated[
        str | None, option("NAME", "The machine was healthy, in a mode to be called this.")
    ] = None,
    fault: Annotated[
        str | None, option("NAME", "It was this fault: later alarms like it get the name.")
    ] = None,
    stream: Annotated[str, _span("NAME", "The stream.")] = "",
    since: Annotated[
        str | None, _span("TIME", "A local date such as '2027-01-31 14:00', or how long ago, such as 2d.")
    ] = None,
    until: Annotated[str | None, _span("TIME", "The same for its end, which is otherwise now.")] = None,
    for_all: Annotated[
        bool, flag("--all", "Teach every stream that shares the model, and not this one alone.")
    ] = False,
    preview: Annotated[bool, flag("--preview", "Only show what the lesson would do.")] = False,
    yes: Annotated[
        bool,
        typer.Option("--yes", "-y", help="Ask nothing, even before a warning or a danger is called normal."),
    ] = False,
    export: Annotated[
        Path | None, option("FILE", "Only write the alarm's clip as CSV, to look at it.")
    ] = None,
    listing: Annotated[bool, flag("--list", "List the lessons that have been taken.")] = False,
    undo: Annotated[
        str | None, option("LESSON", "Undo the lesson with this id, or a model file's latest.")
    ] = None,
    state: StateFolder = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
) -> None:
    """Teach a stream that alarms or a span of its past were normal, or name them as a fault.

    It first shows what the lesson would do. Lessons are kept in the daemon's state folder.
    """
    from streamdet.daemon.storage.folder import find_state
    from streamdet.signals import units

    wishes = [option is not None for option in (normal, fault, export, undo)]
    if sum([*wishes, listing]) != 1 or (export and not alarms) or (alarms and (listing or undo is not None)):
        raise InputError(
            "give alarms or a span with --normal NAME or --fault NAME; an alarm with --export FILE; "
            "--list; or --undo LESSON"
        )
    folder = find_state(state, config, ingest)
    if listing:
        _list(folder, stream)
        return
    if export:
        from streamdet.client import exporting

        print_table([("wrote", exporting.export(folder, alarms or [], export))])
        return
    from streamdet.daemon.lessons import steps
    from streamdet.daemon.lessons.wishes import Wish

    if undo is not None:
        print_table(steps.undo(folder, undo, "command"))
        return
    wish = Wish(
        name=fault or normal or "",
        meaning="normal" if fault is None else "fault",
        alarms=tuple(alarms or ()),
        stream=stream,
        since=None if since is None else units.local_time("--since", since, or_ago=True),
        until=None if until is None else units.local_time("--until", until, or_ago=True),
        for_all=for_all,
    )
    draft = steps.draft(folder, wish)
    print_table([*draft.lines, *[("warning", draft.warning)] * bool(draft.warning)])
    if not preview:
        if not yes:
            _confirm(bool(draft.warning))
        print_table(steps.take(folder, draft, "command"))


def _confirm(is_grave: bool) -> None:
    """A person at a terminal is always asked. A program is asked only about a warning or a danger."""
    questions = ["Take this lesson?"] * (sys.stdin.isatty() and sys.stdout.isatty())
    for question in questions + ["Was the machine really healthy?"] * is_grave:
        print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
        if (answer := sys.stdin.readline()).strip().lower() not in ("y", "yes"):
            print(file=sys.stderr, end="" if answer.endswith("\n") else "\n")
            raise InputError("the lesson was not taken: answer y, or give --yes")


def _list(folder: Path, stream: str) -> None:
    from streamdet.daemon.storage.lessons import read_index

    lessons = [each for each in read_index(folder).lessons if each.for_all or stream in ("", each.stream)]
    if lessons:
        print_table((each.id, f"{each.stream}, {each.story}") for each in lessons)
    else:
        show(f"No lessons in {folder}.")
