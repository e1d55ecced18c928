"""Notes, tables and progress for the commands. Users' text is never read as markup.

rich is slow to import, so it is left until it is needed.
"""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

import msgspec

from streamdet.common.escaping import printable

DECISION_STYLES = {"H0": "green", "H1": "bold red", "invalid": "yellow"}
_SECONDS_BETWEEN_LINES = 3.0


def show(text: str = "", file: TextIO | None = None) -> None:
    """Print a part of a report. The work goes on if its reader has left, as `head` does."""
    file = file or sys.stdout
    try:
        print(text, file=file, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())


def say(sentence: str) -> None:
    """Print on standard error, which leaves standard output to the results."""
    show(printable(sentence), sys.stderr)


def note(sentences: Iterable[str]) -> None:
    for sentence in sentences:
        say(f"note: {sentence}")


def styled(text: str, style: str) -> str:
    """`text` with the codes for `style`, if standard output shows them."""
    from rich.console import Console
    from rich.text import Text

    console = Console(soft_wrap=True)
    with console.capture() as captured:
        console.print(Text(text, style), end="")
    return captured.get()


def print_json(value: object) -> None:
    print(msgspec.json.format(msgspec.json.encode(value)).decode())


def print_table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    """Labels and their values; with a `header`, the values are figures and align right."""
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, show_header=bool(header), pad_edge=False)
    for place, title in enumerate(header or ("", "")):
        table.add_column(Text(printable(title)), style="" if place else "bold", overflow="fold")
        if header and place:
            table.columns[-1].justify = "right"
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    console = Console(width=None if sys.stdout.isatty() else 10_000)
    with console.capture() as captured:
        console.print(table)
    show("\n".join(line.rstrip() for line in captured.get().splitlines()))


@contextlib.contextmanager
def progress(bar: bool = True) -> Iterator[Callable[[str, float], None]]:
    """Yields `report(stage, share done)`: a bar on a terminal, else a line on stderr every few seconds."""
    if bar and sys.stderr.isatty():
        from rich.console import Console
        from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

        stage_column = TextColumn("{task.description}", markup=False)
        columns = (stage_column, BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
        console = Console(stderr=True)
        with Progress(*columns, console=console, transient=True, redirect_stdout=False) as shown:
            task = shown.add_task("starting", total=None)
            # A task that reaches its total stops its clock, though another stage may follow.
            yield lambda stage, done: shown.update(
                task, description=printable(stage), completed=done, total=1.001
            )
        return
    last = time.monotonic()

    def report(stage: str, done: float) -> None:
        nonlocal last
        if done < 1 and time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            say(f"{stage}: {done:.0%}")

    yield report
