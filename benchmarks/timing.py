"""Timing rivals in turn, so that both meet the same state of the machine."""

import argparse
import time
from pathlib import Path


def in_turn(*functions, rounds=7, seconds=0.02):
    """Each function's best time for one call, over rounds that each give it about `seconds`."""
    counts = []
    for function in functions:
        function()
        start = time.perf_counter()
        function()
        counts.append(max(1, round(seconds / (time.perf_counter() - start))))
    best = [float("inf")] * len(functions)
    for _ in range(rounds):
        for index, (function, count) in enumerate(zip(functions, counts, strict=True)):
            start = time.perf_counter()
            for _ in range(count):
                function()
            best[index] = min(best[index], (time.perf_counter() - start) / count)
    return best


def table(title, header, rows):
    """Print a Markdown table, each row as soon as it is measured."""
    print(f"\n{title}\n\n| {' | '.join(header)} |\n{'|---' * len(header)}|", flush=True)
    for row in rows:
        print(f"| {' | '.join(map(str, row))} |", flush=True)


def run_parts(description, *parts):
    """A command that runs all of `parts` on a folder of data, or the one that is named."""
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", nargs="?", choices=[part.__name__ for part in parts])
    arguments = parser.parse_args()
    for part in parts:
        if arguments.part in (None, part.__name__):
            part(arguments.folder)


def format_duration(seconds):
    unit, factor = next(
        each for each in (("s", 1), ("ms", 1e3), ("µs", 1e6), ("ns", 1e9)) if seconds * each[1] >= 1
    )
    return f"{seconds * factor:.3g} {unit}"
