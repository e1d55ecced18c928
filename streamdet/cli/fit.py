"""`streamdet fit`: recordings in, a model file out."""

from pathlib import Path
from typing import Annotated, Any

import typer

from streamdet.cli._options import option, with_options
from streamdet.cli._reading import load_readers, read_options, reads_recordings

_MAIN = {
    "fault": (list[str], "FILE", "A recording of a known fault, or NAME=FILE."),
    "normal_label": (list[str], "VALUE", "Rows with this label are a normal mode."),
    "fault_label": (list[str], "VALUE", "Rows with this label are a known fault."),
    "exclude": (Path, "FILE", "A table of spans to leave out, such as failures and maintenance."),
    "inputs": (list[str], "A,B,...", "Channels that drive the machine, such as load and weather."),
    "calendar": (str, "ZONE", "The hour and weekday in this zone are inputs: Europe/Berlin, say."),
    "speed": (str, "RPM|CHANNEL", "The shaft's speed, so that findings give orders."),
    "parts": (list[str], "NAME=ORDER,...", "Multiples of that speed, such as 'outer race=3.585'."),
    "acceleration": (str, "UNIT", "The unit of vibrating channels whose names give none: g or m/s2."),
    "window": (str, "N", "Samples per decision, a duration such as 2s, capture, cycle or auto.", "auto"),
    "trigger": (str, "CHANNEL>LEVEL", "Cut cycles out of a stream, as by 'ram>2' or 'ram<80'."),
    "hop": (str, "N", "From one decision to the next.", None, "the window"),
    "alpha": (float, "A", "The false-alarm probability per window.", 0.01),
    "false_alarm_every": (str, "DURATION", "The mean time between false alarms, such as 1d."),
    "cusum": (bool, "", "Raise alarms from a running sum, to catch small lasting changes.", False),
}
_METHOD = {
    "test": (str, "NAME", "auto, np, direct, smoothing, finite or wasserstein.", "auto"),
    "features": (str, "A,B,...", "auto, raw, or other features by name.", "auto"),
    "scale": (str, "HOW", "auto or none.", "auto"),
    "kernel": (str, "NAME", "gaussian, laplacian, or a plugin's.", "gaussian"),
    "bandwidth": (str, "SIGMA", "auto, or the kernel's width.", "auto"),
    "radius": (str, "THETA", "auto, 0 for the sharpest test, one radius, or NORMAL,FAULT.", "auto"),
    "threshold": (str, "HOW", "calibrated, bound, or a number.", "calibrated"),
    "max_reference": (int, "N", "The most reference points kept."),
    "support": (str, "N|FILE", "The least favourable pair's points, or how many random ones to add."),
    "loss": (str, "NAME", "The loss of the Wasserstein test.", "exp"),
    "prior": (float, "P", "The probability of the fault class.", 0.5),
    "seed": (int, "N", "Equal data and seed give an equal model.", 0),
}


@reads_recordings
@with_options(_METHOD, "Method")
@with_options(_MAIN)
def command(
    normal: Annotated[
        list[str],
        typer.Argument(
            metavar="NORMAL",
            help="Recordings of healthy running: files, folders, or - for standard input. "
            "Write NAME=FILE for each mode of a machine that has several.",
        ),
    ],
    output: Annotated[Path, option("MODEL", "The model file to write.", "--output", "-o")],
    **options: Any,
) -> None:
    """Learn what healthy running looks like, and write a model file."""
    load_readers()
    from streamdet.cli._fitting import fit_files

    reading = read_options(options)
    fit_files(normal, output, reading, **options)
