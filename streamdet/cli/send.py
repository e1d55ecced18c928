"""`streamdet send`: play a recording, or a live pipe, to a daemon."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from streamdet.cli._connecting import ConfigFile, Ingest, Key, Publish, ServerKey
from streamdet.cli._reading import reads_recordings
from streamdet.cli._signals import end_like_ctrl_c

if TYPE_CHECKING:
    from streamdet.recordings import ReadOptions


@reads_recordings
def command(
    file: Annotated[
        Path, typer.Argument(help="A recording, a folder, a serial port, or - for standard input.")
    ],
    stream: Annotated[
        str | None, typer.Option(metavar="NAME", help="The stream's name.", show_default="the file's")
    ] = None,
    realtime: Annotated[
        bool, typer.Option("--realtime", help="Send at the recording's own rate, and not flat out.")
    ] = False,
    speed: Annotated[
        float | None,
        typer.Option(metavar="TIMES", min=1e-3, max=1e9, help="Send at this multiple of that rate."),
    ] = None,
    baud: Annotated[
        int | None,
        typer.Option(
            metavar="RATE", min=1, max=10**8, help="Read a serial port at this baud rate, and reconnect."
        ),
    ] = None,
    model: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="The stream's model, to read the file just as detect does."),
    ] = None,
    wait: Annotated[
        str, typer.Option(metavar="DURATION", help="Give up when the daemon is silent for this long.")
    ] = "1min",
    dry_run: Annotated[
        bool,
        typer.Option(
            "--dry-run", help="Send nothing, and show how a source understands this payload or line."
        ),
    ] = False,
    topic: Annotated[
        str | None, typer.Option("--topic", metavar="TOPIC", help="With --dry-run: the payload's MQTT topic.")
    ] = None,
    config: ConfigFile = None,
    ingest: Ingest = None,
    publish: Publish = None,
    key: Key = None,
    server_key: ServerKey = None,
    *,
    reading: "ReadOptions",
) -> None:
    """Send a recording, a serial port or standard input to a daemon, and wait until it has every sample.

    Channels go in the order of the daemon's model, by name. Gaps in the file stay gaps.
    """
    from msgspec.structs import replace

    from streamdet.cli._terminal import note, progress, say
    from streamdet.client.address import find_daemon
    from streamdet.client.playback import Playback, model_for, stream_name
    from streamdet.signals.units import format_samples, seconds
    from streamdet.wire.codec import check_name

    if dry_run or topic:
        from streamdet.cli._dry_run import explain

        return explain(file, config, topic, stream, reading)
    address, timeout = find_daemon(config, ingest, publish, key, server_key), seconds(wait)
    name = stream_name(file) if stream is None else stream
    check_name(name)
    fitted = model_for(name, model, address)
    rule = address.config.rule_for(name)
    if calendar := fitted.calendar if fitted else rule and rule.fit.calendar:
        reading = replace(reading, zone=reading.zone or calendar)
    if fitted.takes_whole_cycles if fitted else rule and rule.sends_whole_cycles:
        reading = replace(reading, cycle=reading.cycle or "auto")
    end_like_ctrl_c()
    is_live = str(file) == "-" or baud is not None
    with progress(bar=not is_live) as report:
        # A pipe has no end to measure progress against, and may feed a service's log for months.
        playback = Playback(address, name, timeout, say, (lambda *_: None) if is_live else report)
        sent = playback.play(file, reading, fitted, speed or (1.0 if realtime else None), baud)
    note(sent.notes)
    stretches = f" in {sent.gaps + 1:,} stretches" if sent.gaps else ""
    outcome = "all acknowledged"
    if sent.unsaved:
        outcome = (
            f"but the daemon could not store {sent.unsaved:,} of them, so a restart would lose their alarms: "
            "its disk is full or failing, or its state is off"
        )
    say(f"sent {format_samples(sent.samples, sent.rate)}{stretches} as {name}, {outcome}")
    if sent.interrupted:
        raise typer.Exit(130)
    return None
