"""One step of a lesson for the live page, in a process of its own, as the daemon must not load fitting."""

import os
import subprocess
import sys
from pathlib import Path
from typing import cast

import msgspec

from streamdet.daemon.lessons.wishes import Draft, Lines, Wish
from streamdet.errors import InputError, StreamdetError

Step = Wish | Draft | str
"""A wish to draft, a draft to take, or the id of a lesson to undo."""
_TIMEOUT_SECONDS = 600


def run_step[Result](folder: Path | None, step: Step, result: type[Result]) -> Result:
    if folder is None:
        raise InputError('this daemon keeps nothing to learn from, as its state is "off"')
    command, job = [sys.executable, "-P", "-m", __name__, str(folder)], msgspec.msgpack.encode(step)
    try:
        answer = subprocess.check_output(command, input=job, timeout=_TIMEOUT_SECONDS)
    except (subprocess.SubprocessError, OSError) as error:
        raise InputError(f"the lesson did not finish: {error}") from None
    if isinstance(outcome := msgspec.msgpack.decode(answer, type=result | str), str):
        raise InputError(outcome)
    return cast(Result, outcome)


def _run_here(folder: Path, step: Step) -> Draft | Lines | str:
    """Text is an error."""
    from streamdet.daemon.lessons import steps

    try:
        if isinstance(step, Wish):
            return steps.draft(folder, step)
        if isinstance(step, Draft):
            return steps.take(folder, step, "page")
        return steps.undo(folder, step, "page")
    except (StreamdetError, OSError) as error:
        return str(error)


if __name__ == "__main__":
    os.nice(10)
    given = msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Step)
    sys.stdout.buffer.write(msgspec.msgpack.encode(_run_here(Path(sys.argv[1]), given)))
