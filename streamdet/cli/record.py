"""`streamdet record`: capture live streams as recordings."""

import sys
from pathlib import Path
from typing import Annotated

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, Key, Publish, ServerKey
from streamdet.cli._options import option
from streamdet.cli._signals import stop_request


def command(
    output: Annotated[
        Path, option("PATH", "A .csv file for one stream, or a folder for a file each.", "--output", "-o")
    ],
    streams: Annotated[
        list[str] | None,
        typer.Argument(metavar="STREAM", help="The streams to record.", show_default="all"),
    ] = None,
    duration: Annotated[
        str | None, option("DURATION", "End this long after the first sample: 10min.", "--for")
    ] = None,
    samples: Annotated[int | None, option("N", "End when each stream has N.", min=1)] = None,
    channels: Annotated[str | None, option("A,B,...", "The channels' names.", default="the model's")] = None,
    rate: Annotated[
        float | None, option("HZ", "Samples a second.", default="the model's", min=1e-9, max=1e9)
    ] = None,
    window: Annotated[str, option("N", "The window to check the baseline for.")] = "100",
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
    from streamdet.client.recorder import Recorder
    from streamdet.signals.units import seconds

    address = find_daemon(config, ingest, publish, key, server_key)
    names = tuple(map(str.strip, channels.split(","))) if channels else None
    length = seconds(duration) if duration else None
    recorder = Recorder(output, tuple(dict.fromkeys(streams or ())), length, samples, names, rate, window)
    stopped = stop_request()
    with progress() as report:
        # Without an end, lines of progress would only fill a log.
        shown = report if duration or samples or sys.stderr.isatty() else lambda *_: None
        recorder.run(address, say, stopped.is_set, shown)
    note(recorder.tally.sentences())
    print_table(recorder.summary())
