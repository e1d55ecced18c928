"""`streamdet record`: capture live streams as recordings."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, Key, Publish, ServerKey
from streamdet.cli._signals import stop_request


def command(
    output: Annotated[
        Path,
        typer.Option(
            "--output", "-o", metavar="PATH", help="A .csv file for one stream, or a folder for a file each."
        ),
    ],
    streams: Annotated[
        list[str] | None,
        typer.Argument(metavar="STREAM", help="The streams to record.", show_default="all"),
    ] = None,
    duration: Annotated[
        str | None,
        typer.Option("--for", metavar="DURATION", help="End this long after the first sample: 10min."),
    ] = None,
    samples: Annotated[
        int | None, typer.Option(metavar="N", min=1, help="End when each stream has N.")
    ] = None,
    channels: Annotated[
        str | None, typer.Option(metavar="A,B,...", help="The channels' names.", show_default="the model's")
    ] = None,
    rate: Annotated[
        float | None,
        typer.Option(metavar="HZ", min=1e-9, max=1e9, help="Samples a second.", show_default="the model's"),
    ] = None,
    window: Annotated[str, typer.Option(metavar="N", help="The window to check the baseline for.")] = "100",
    config: ConfigFile = None,
    ingest: Ingest = None,
    publish: Publish = None,
    key: Key = None,
    server_key: ServerKey = None,
) -> None:
    """Record live streams to CSV until Ctrl-C, and check whether they would make a good baseline.

    It listens to the daemon if one is running, and otherwise takes the samples at its endpoints.
    """
    from streamdet.cli._terminal import note, print_table, progress, say
    from streamdet.client.address import find_daemon
    from streamdet.client.recorder import Recorder, RecordOptions
    from streamdet.signals.units import seconds

    address = find_daemon(config, ingest, publish, key, server_key)
    recorder = Recorder(
        RecordOptions(
            output=output,
            streams=tuple(dict.fromkeys(streams or ())),
            seconds=seconds(duration) if duration else None,
            samples=samples,
            channels=tuple(map(str.strip, channels.split(","))) if channels else None,
            rate=rate,
            window=window,
        )
    )
    stopped = stop_request()
    with progress() as report:
        # Without an end, lines of progress would only fill a log.
        shown = report if duration or samples or sys.stderr.isatty() else lambda *_: None
        recorder.run(address, say, stopped.is_set, shown)
    note(recorder.tally.sentences())
    print_table(recorder.summary())
