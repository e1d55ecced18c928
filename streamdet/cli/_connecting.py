"""The options with which a command finds a daemon, and the ways that it is asked to stop."""

import signal
import threading
from pathlib import Path
from typing import Annotated, Any

import typer

from streamdet.addresses import INGEST


def _option(metavar: str, text: str, default: str | bool = False) -> Any:
    return typer.Option(metavar=metavar, help=text, show_default=default, rich_help_panel="The daemon")


ConfigFile = Annotated[Path | None, _option("FILE", "Its config, for its endpoints and state folder.")]
StateFolder = Annotated[Path | None, _option("DIR", "Its state folder.")]
Ingest = Annotated[str | None, _option("ENDPOINT", "Where it takes samples.", INGEST)]
Publish = Annotated[str | None, _option("ENDPOINT", "Where it publishes.", "the port after --ingest")]
Key = Annotated[Path | None, _option("FILE", "This client's secret key, from `streamdet keygen`.")]
ServerKey = Annotated[Path | None, _option("FILE", "The daemon's public key.")]


def end_like_ctrl_c() -> None:
    """Have SIGTERM and a closed terminal raise KeyboardInterrupt, so that the command can finish in order."""
    for number in _ending_signals():
        signal.signal(number, signal.default_int_handler)


def stop_request() -> threading.Event:
    """An event that those signals and Ctrl-C set, for a command that must not be cut short in mid-write."""
    asked = threading.Event()
    for number in (signal.SIGINT, *_ending_signals()):
        signal.signal(number, lambda *_: asked.set())
    return asked


def _ending_signals() -> list[signal.Signals]:
    """Under nohup, SIGHUP stays ignored."""
    return [
        number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN
    ]
