"""Progress and tables for the commands that work on files. Users' text is never read as markup."""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TextIO

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn
from rich.table import Table
from rich.text import Text

from streamdet.escaping import printable

_SECONDS_BETWEEN_LINES = 3.0


def show(text: str = "", file: TextIO | None = None) -> None:
    """Print a part of a report. The work goes on if its reader has left, as `head` does."""
    file = file or sys.stdout
    try:
        print(text, file=file, flush=True)
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), file.fileno())


def tell(sentences: Iterable[str], prefix: str = "note: ") -> None:
    for sentence in sentences:
        show(printable(prefix + sentence), sys.stderr)


def print_table(rows: Iterable[Sequence[str]], header: Sequence[str] = ()) -> None:
    """Labels and their values; with a `header`, the values are figures and align right."""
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
        if time.monotonic() - last > _SECONDS_BETWEEN_LINES:
            last = time.monotonic()
            tell([f"{stage}: {done:.0%}"], prefix="")

    yield report
