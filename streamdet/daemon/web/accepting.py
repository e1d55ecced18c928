"""`streamdet accept` for the page's button. It fits, so it runs as a process of its own."""

import subprocess
import sys
from pathlib import Path
from typing import Annotated, Literal

import msgspec

from streamdet.errors import InputError

_TIMEOUT_SECONDS = 600


class Teaching(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    alarm: Annotated[str, msgspec.Meta(pattern=r"^[0-9a-f]+$")]
    meaning: Literal["normal", "fault"]
    name: Annotated[str, msgspec.Meta(pattern=r"^[^\x00]+$")]


def accept(folder: Path | None, teaching: Teaching) -> str:
    """What the command printed."""
    if folder is None:
        raise InputError('this daemon keeps no clips, as its state is "off"')
    options = [f"--state={folder}", f"--{teaching.meaning}={teaching.name}"]
    command = [sys.executable, "-P", "-m", "streamdet", "accept", *options, teaching.alarm]
    try:
        done = subprocess.run(
            command, stdin=subprocess.DEVNULL, capture_output=True, text=True, timeout=_TIMEOUT_SECONDS
        )
    except (subprocess.TimeoutExpired, OSError) as error:
        raise InputError(f"`streamdet accept` did not finish: {error}") from None
    if done.returncode:
        raise InputError(done.stderr.strip().rpartition("\n")[2].removeprefix("streamdet: "))
    return done.stdout
