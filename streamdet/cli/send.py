"""`streamdet send`: play a recording, or a live pipe, to a daemon."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, Key, Publish, ServerKey
from streamdet.cli._options import flag, option
from streamdet.cli._reading import load_readers, read_options, reads_recordings
from streamdet.cli._signals import end_like_ctrl_c


@reads_recordings
def command(
    file: Annotated[
        Path, typer.Argument(help="A recording, a folder, a serial port, or - for standard input.")
    ],
    stream: Annotated[str | None, option("NAME", "The stream's name.", default="the file's")] = None,
    realtime: Annotated[
        bool, flag("--realtime", "Send at the recording's own rate, and not flat out.")
    ] = False,
    speed: Annotated[
        float | None, option("TIMES", "Send at this multiple of that rate.", min=1e-3, max=1e9)
    ] = None,
    baud: Annotated[
        int | None, option("RATE", "Read a serial port at this baud rate, and reconnect.", min=1, max=10**8)
    ] = None,
    model: Annotated[
        Path | None, option("FILE", "The stream's model, to read the file just as detect does.")
    ] = None,
    wait: Annotated[str, option("DURATION", "Give up when the daemon is silent for this long.")] = "1min",
    dry_run: Annotated[
        bool, flag("--dry-run", "Send nothing, and show how a source understands this payload or line.")
    ] = False,
    topic: Annotated[
        str | None, option("TOPIC", "With --dry-run: the payload's MQTT topic.", "--topic")
    ] = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
    publish: Publish = None,
    key: Key = None,
    server_key: ServerKey = None,
    **options: Any,
) -> None:
    """Send a recording, a serial port or standard input to a daemon, and wait until it has every sample.

    Channels go in the order of the daemon's model, by name. Gaps in the file stay gaps.
    """
    reading = read_options(options)
    if dry_run or topic:
        from streamdet.cli._dry_run import explain

        explain(file, config, topic, stream, reading)
        return
    load_readers()
    from streamdet.cli._terminal import note, progress, say
    from streamdet.client.address import find_daemon
    from streamdet.client.playback import Playback, stream_name
    from streamdet.signals.units import seconds

    address = find_daemon(config, ingest, publish, key, server_key)
    end_like_ctrl_c()
    is_live = str(file) == "-" or baud is not None
    with progress(bar=not is_live) as report:
        name = stream_name(file) if stream is None else stream
        # A pipe has no end to measure progress against, and may feed a service's log for months.
        playback = Playback(address, name, seconds(wait), say, (lambda *_: None) if is_live else report)
        notes = playback.play(file, reading, model, speed or (1.0 if realtime else None), baud)
    note(notes)
    say(playback.outcome())
    if playback.interrupted:
        raise typer.Exit(130)
