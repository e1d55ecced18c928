"""`streamdet detect`: decide on every window of a recording."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamdet.cli._reading import reads_recordings

if TYPE_CHECKING:
    from streamdet.recordings import ReadOptions


@reads_recordings
def command(
    model: Annotated[Path, typer.Argument(help="A model file, from `streamdet fit`.")],
    file: Annotated[
        Path, typer.Argument(help="A recording, a folder or zip of them, or - for standard input.")
    ],
    alarms: Annotated[
        bool,
        typer.Option(
            "--alarms", help="Show only the windows at which an alarm is raised, worsens or clears."
        ),
    ] = False,
    as_json: Annotated[
        bool | None, typer.Option("--json/--table", help="Choose the form, wherever the output goes.")
    ] = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Decide on every window of a recording: a table on a terminal, JSON Lines in a pipe."""
    import streamdet
    from streamdet.cli._decisions import Printer
    from streamdet.cli._terminal import note, progress, say
    from streamdet.errors import InputError
    from streamdet.recordings import Reader
    from streamdet.recordings.replay import replay_with_times
    from streamdet.recordings.stretches import ShortStretches
    from streamdet.signals.units import format_samples

    fitted = streamdet.load(model)
    as_json = not sys.stdout.isatty() if as_json is None else as_json
    short = ShortStretches(1 if fitted.cycles else fitted.window)
    # A bar would be torn by the rows that scroll past it.
    with (
        progress(bar=not sys.stdout.isatty() and str(file) != "-") as report,
        Reader(file, reading, fitted, lambda done: report(f"reading {file.name}", done)) as reader,
    ):
        detector = fitted.detector()
        rate = reader.layout.rate or fitted.rate
        printer = Printer(as_json, alarms, fitted.hop / rate if rate else None, reader.layout.zone)
        for chunk in reader:
            printer.print(*replay_with_times(detector, chunk), chunk)
            short.add(chunk)
    note([*reader.notes, *(short.notes() if printer.counts else ())])
    read = format_samples(reader.samples, rate)
    read += f" in {reader.gaps + 1:,} stretches" if reader.gaps else ""
    if not printer.counts and fitted.cycles:
        raise InputError(f"{file}: {read} hold no whole cycle: check that the trigger's level is passed")
    if not printer.counts:
        remedy = (
            "if those pauses are normal, give a longer --gap" if reader.gaps else "give a longer recording"
        )
        raise InputError(f"{file}: {read} hold no whole window of {fitted.window:,}: {remedy}")
    read += f", {detector.missing:,} missing" if detector.missing else ""
    counts = ", ".join(f"{count:,} {decision}" for decision, count in sorted(printer.counts.items()))
    say(f"{read}: {counts}; alarms raised: {printer.alarms:,}")
