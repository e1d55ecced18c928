"""One decision for each cycle: what it catches on real and simulated machines, and what it costs.

python -m benchmarks.cycles DATA [quality | speed]
"""

import itertools
from functools import partial

import numpy as np

import streamdet
from benchmarks import board
from benchmarks.cyclic_machines import MOVE_FAULTS, SHOT_FAULTS, STROKE_FAULTS, move, press, shot, stroke
from benchmarks.timing import format_duration, in_turn, run_parts, table

SEEDS, BASELINE, TRIGGER = range(5), 300, (1, 2.0)
MACHINES = {
    "A press": (stroke, STROKE_FAULTS, None),
    "That press, with a trigger": (stroke, STROKE_FAULTS, TRIGGER),
    "A press whose parts vary by 2.5%": (partial(stroke, scatter=0.025), STROKE_FAULTS, None),
    "A moulding machine": (shot, SHOT_FAULTS, None),
    "A robot": (move, MOVE_FAULTS, None),
}


def flagged(seed, cycle, faults, trigger):
    """The shares of healthy cycles that are not H0, and of each fault's that are H1."""
    random = np.random.default_rng(seed)

    def made(count, **fault):
        cycles = [cycle(random, product, **fault) for product in random.integers(3, size=count)]
        return [press(random, cycles)] if trigger else cycles

    def decisions(count, **fault):
        detector = model.detector()
        return np.array(
            [each.decision for samples in made(count, **fault) for each in detector.push(samples)]
        )

    model = streamdet.fit(made(BASELINE), window="cycle", trigger=trigger)
    return np.mean(decisions(1000) != "H0"), *(np.mean(decisions(200, **f) == "H1") for f in faults.values())


def _simulated_row(name, cycle, faults, trigger):
    false, *caught = np.mean([flagged(seed, cycle, faults, trigger) for seed in SEEDS], axis=0)
    return name, f"{false:.1%}", ", ".join(f"{a} {b:.0%}" for a, b in zip(faults, caught, strict=True))


def _board_figures(case):
    """Each recording is a cycle. A single long one is cut at every window."""
    baseline, later = case.baseline, case.later
    if len(baseline) == 1:
        baseline, *later = (np.split(each, len(each) // case.window) for each in (*baseline, *later[0]))
        later = list(zip(*later, strict=True))
    detector = streamdet.fit(baseline, window="cycle").detector()
    scores = board.scores_of([detector.push_cycle(samples) for samples, _ in later])
    return board.rates(scores, np.array([labels[:1] for _, labels in later]))


def quality(folder):
    rows = (
        (f"`{name}`", board.cell(np.mean([_board_figures(case) for case in cases], axis=0)))
        for name, cases in board.load(folder, protocol="cycles").items()
    )
    table("The board", ("Set", "False alarms, faults caught, area"), rows)
    rows = (_simulated_row(name, *each) for name, each in MACHINES.items())
    table(f"Simulated machines, over {len(SEEDS)} seeds", ("Machine", "False alarms", "Caught"), rows)


def _pusher(model, pieces):
    push, pieces = model.detector().push, itertools.cycle(pieces)
    return lambda: [push(next(pieces)) for _ in range(100)]


def _speed_row(random, length, channels):
    """Strokes of one product, whose channels repeat. The window gets the same samples, in equal parts."""
    rate, rest = length // 2, np.zeros((length // 10, 2))
    strokes = [np.tile(np.vstack([stroke(random, 0, rate), rest]), channels // 2) for _ in range(BASELINE)]
    strokes = [each + random.normal(0, 0.05, each.shape) for each in strokes]
    stream, window = np.concatenate(strokes), length + len(rest)
    windows = np.split(stream[: len(stream) // window * window], len(stream) // window)
    fits = (
        lambda: streamdet.fit(strokes, window="cycle"),
        lambda: streamdet.fit(stream, trigger=TRIGGER),
        lambda: streamdet.fit(stream, window=window),
    )
    pushers = (_pusher(fit(), each) for fit, each in zip(fits, (strokes, strokes, windows), strict=True))
    *ours, plain = (each / 100 for each in in_turn(*pushers, rounds=15))
    costs = (f"{format_duration(each)} ({each / plain:.2f})" for each in ours)
    fitting, _, plain_fitting = map(format_duration, in_turn(*fits, rounds=1))
    return f"{window:,} × {channels}", *costs, format_duration(plain), f"{fitting} against {plain_fitting}"


def speed(_):
    random = np.random.default_rng(0)
    sizes = (40, 2), (200, 2), (200, 16), (2000, 2), (2000, 16), (20_000, 4)
    header = "Samples × channels", "A cycle (÷ a window)", "With a trigger", "A window", "`fit` of 300"
    table("The cost of a decision", header, (_speed_row(random, *each) for each in sizes))


if __name__ == "__main__":
    run_parts(__doc__, quality, speed)
