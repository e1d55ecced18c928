"""One step of a lesson for the live page, as a process of its own: a `Job` in, an `Outcome` out."""

import os
import sys
from pathlib import Path

import msgspec

from streamdet.daemon.lessons.wishes import Draft, Lines, Wish
from streamdet.errors import StreamdetError


class Job(msgspec.Struct, frozen=True):
    """It has one of the last three."""

    folder: str
    wish: Wish | None = None
    take: Draft | None = None
    undo: str = ""


class Outcome(msgspec.Struct, frozen=True):
    lines: Lines = []
    draft: Draft | None = None
    error: str = ""


def _run(job: Job) -> Outcome:
    from streamdet.daemon.lessons import steps  # The daemon imports this module, and must not load fitting.

    folder = Path(job.folder)
    try:
        if job.wish:
            return Outcome((draft := steps.draft(folder, job.wish)).lines, draft)
        return Outcome(
            steps.take(folder, job.take, "page") if job.take else steps.undo(folder, job.undo, "page")
        )
    except (StreamdetError, OSError) as error:
        return Outcome(error=str(error))


if __name__ == "__main__":
    os.nice(10)
    outcome = _run(msgspec.msgpack.decode(sys.stdin.buffer.read(), type=Job))
    sys.stdout.buffer.write(msgspec.msgpack.encode(outcome))
