"""What lessons cost on simulated machines: their time, and the size and speed of the model that they leave.

python -m benchmarks.lessons
"""

import numpy as np

import streamdet
from benchmarks.simulated import process, variable_machine
from benchmarks.timing import format_duration, in_turn, table

WINDOW = 100


def _machine(random, windows, is_new):
    speed = random.uniform(0.4, 1.3) if is_new else 0.8
    return variable_machine(random, np.full(WINDOW * windows, speed))


def _plant(random, windows, is_new):
    loops = [process(random, np.full(WINDOW * windows, 3 * is_new * random.normal())) for _ in range(5)]
    return np.hstack(loops)


def _rows(name, signal, baseline_windows):
    random = np.random.default_rng(0)
    baseline, healthy = signal(random, baseline_windows, False), signal(random, 1, False)
    first = model = streamdet.fit(baseline, window=WINDOW)
    for count in range(1001):
        lesson = {f"lesson {count}": signal(random, 20, True)}
        if count in (0, 100, 1000):
            before, after = first.detector(), model.detector()
            fit, refit, was, now = in_turn(
                lambda: streamdet.fit(baseline, window=WINDOW),
                lambda model=model, lesson=lesson: streamdet.refit(model, lesson),
                lambda before=before: [before.gap(), *map(before.push, [healthy] * 50)],
                lambda after=after: [after.gap(), *map(after.push, [healthy] * 50)],
                rounds=5,
            )
            took, size = f"{format_duration(refit)} ({refit / fit:.2f})", len(model.to_bytes()) / 1e3
            yield name, f"{baseline_windows:,}", f"{count:,}", took, f"{now / was:.2f}", f"{size:,.0f} kB"
        model = streamdet.refit(model, lesson)


def main():
    cases = ("3 axes", _machine, 300), ("3 axes", _machine, 3000), ("20 process channels", _plant, 300)
    header = "Signal", "Baseline's windows", "Lessons", "One more (÷ `fit`)", "A decision ÷ before", "File"
    table(
        "Lessons of 20 windows, each at a new operating point", header, (r for c in cases for r in _rows(*c))
    )


if __name__ == "__main__":
    main()
