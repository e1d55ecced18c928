"""Inputs and the calendar: what they catch on a real turbine and a simulated chiller, and what they cost.

python -m benchmarks.inputs DATA [quality | speed]
"""

import itertools
from functools import partial

import numpy as np

import streamdet
from benchmarks import board
from benchmarks.board import said
from benchmarks.simulated import CHILLER, chiller, duty_cycle, shifts, variable_machine, year
from benchmarks.timing import format_duration, in_turn, run_parts, table
from streamdet.recordings import ReadOptions, read
from streamdet.signals.plant_clock import with_times

ZONE, SEEDS, TIMES = "Europe/Berlin", range(5), year()
HOURLY = {"channels": CHILLER, "rate": 1 / 3600}
WINTER, SUMMER = slice(0, 91 * 24), slice(152 * 24, 244 * 24)
# By their physics: what the plant is given, and does not itself control.
BOARD_INPUTS = {
    "air_handler": ("the outdoor temperature and occupancy", [1, 14]),
    "flow_loop": ("the feeds of air and water", [7, 8]),
}


def turbine(folder, **options):
    """The shares of later windy windows that are flagged as they are, and H1 with a fifth less power."""
    columns = ("power", "wind")
    baseline = read(folder / "turbine.csv", ReadOptions(columns=columns, until="2018-07-01"))
    model = streamdet.fit(baseline.arrays, window=72, channels=columns, rate=baseline.layout.rate, **options)
    later = np.concatenate(
        read(folder / "turbine.csv", ReadOptions(columns=columns, since="2018-07-01")).arrays
    )
    is_windy = later[: len(later) // 72 * 72, 1].reshape(-1, 72).mean(axis=1) > 6
    as_they_are, with_loss = (said(model, later * [factor, 1])[is_windy] for factor in (1, 0.8))
    return np.mean(as_they_are != "H0"), np.mean(with_loss == "H1")


def _chiller(seed, inputs):
    random = np.random.default_rng(seed)
    baseline, healthy, worn = (chiller(random, TIMES, loss=loss) for loss in (0, 0, 0.05))
    whole, winter = (streamdet.fit(each, inputs=inputs, **HOURLY) for each in (baseline, baseline[WINTER]))
    summer = said(winter, healthy[SUMMER])
    taught = streamdet.refit(winter, normal={"summer": baseline[SUMMER]})
    five, seven = shifts(TIMES, ZONE), shifts(TIMES, ZONE, days=7)
    working, usual, busy = (chiller(random, TIMES, running) for running in (five, five, seven))
    if inputs:
        weekly = streamdet.fit(with_times(working, TIMES), inputs=inputs, calendar=ZONE, **HOURLY)
    else:
        weekly = streamdet.fit(working, **HOURLY)
    hours = np.repeat(said(weekly, busy, TIMES[0]), weekly.window)
    return {
        "Fitted on a year: healthy windows flagged": np.mean(said(whole, healthy) != "H0"),
        "A 5% loss of efficiency is H1": np.mean(said(whole, worn) == "H1"),
        "Fitted on January to March: a healthy summer is H1": np.mean(summer == "H1"),
        "That summer is unfamiliar": np.mean(summer == "invalid"),
        "Twice the power is H1 in that summer": np.mean(said(winter, healthy[SUMMER] * [1, 1, 2]) == "H1"),
        "After a lesson of another summer: flagged": np.mean(said(taught, healthy[SUMMER]) != "H0"),
        "After that lesson: a 5% loss is H1": np.mean(said(taught, worn[SUMMER]) == "H1"),
        "Working in shifts, with a calendar: flagged": np.mean(said(weekly, usual, TIMES[0]) != "H0"),
        "Hours of running on a weekend are H1": np.mean(hours[(seven & ~five)[: len(hours)]] == "H1"),
    }


def quality(folder):
    rows = (
        [name, *(f"{each:.1%}" for each in turbine(folder, inputs=given))]
        for name, given in (("wind", ["wind"]), ("none", None))
    )
    table(
        "The turbine's windy windows",
        ("Inputs", "Flagged as they are", "H1 with a fifth of the power gone"),
        rows,
    )
    given, none = ([_chiller(seed, inputs) for seed in SEEDS] for inputs in (CHILLER[:2], None))
    rows = (
        [name, *(f"{np.mean([each[name] for each in runs]):.1%}" for runs in (given, none))]
        for name in given[0]
    )
    table(f"A simulated chiller, over {len(SEEDS)} seeds", ("", "With inputs", "Without"), rows)
    rows = []
    for name, cases in board.load(folder, BOARD_INPUTS).items():
        for what, inputs in (BOARD_INPUTS[name], ("none", None)):
            alarms, caught, area = board.measure(partial(board.given_window, inputs=inputs), {name: cases})[0]
            rows.append([f"`{name}`", what, f"{alarms:.1%}", f"{caught:.1%}", f"{area:.2f}"])
    table("The board", ("Set", "Inputs", "False alarms", "Caught", "Area"), rows)


def _pusher(model, samples, times):
    detector, starts = model.detector(), range(0, len(samples) - model.hop, model.hop)
    chunks = [(np.ascontiguousarray(samples[at : at + model.hop]), float(times[at])) for at in starts]
    chunks = itertools.cycle(chunks[:: max(1, len(chunks) // 2000)] if model.hop == model.window else chunks)
    return lambda: [detector.push(*next(chunks)) for _ in range(100)]


def _cases(random):
    times, speeds = year(600), duty_cycle(random, 400_000, 100)
    plant = [chiller(random, times, shifts(times, ZONE)) for _ in range(2)]
    wide = [np.column_stack([each, each[:, 2:] * random.normal(1, 0.02, (len(each), 17))]) for each in plant]
    both = {"inputs": [0, 1], "calendar": ZONE}
    yield "chiller, 2 inputs", plant, times, 36, 36, {"inputs": [0, 1]}
    for window, hop in ((6, 6), (36, 36), (144, 144), (36, 1)):
        yield "chiller, 2 inputs and a calendar", plant, times, window, hop, both
    yield "chiller, a calendar alone", plant, times, 36, 36, {"calendar": ZONE}
    powers = [each[:, 2:] for each in plant]
    for window in (6, 36, 144, 1008):
        yield "its power, a calendar alone", powers, times, window, window, {"calendar": ZONE}
    yield "20 channels, 2 inputs and a calendar", wide, times, 36, 36, both
    machine = [variable_machine(random, speeds, rpm=True) for _ in range(2)]
    for window in (256, 2048):
        yield (
            "3 axes, with rpm as input",
            machine,
            times[0] + np.arange(len(speeds)) / 100,
            window,
            window,
            {"inputs": [3]},
        )
    hours = times[: 4 * 1008 : 6]
    captures = [variable_machine(random, np.repeat(shifts(hours, ZONE), 512) * 1.0) for _ in range(2)]
    stamps = np.add.outer(hours, np.arange(512) / 100).ravel()
    yield "3 axes, a calendar alone", captures, stamps, 512, 512, {"calendar": ZONE}


def _speed_row(name, signals, times, window, hop, options):
    baseline, later = signals
    shape, dated = (
        {"window": window, "hop": hop},
        with_times(baseline, times) if "calendar" in options else baseline,
    )
    fits = lambda: streamdet.fit(dated, **shape, **options), lambda: streamdet.fit(baseline, **shape)
    ours, plain = in_turn(*(_pusher(fit(), later, times) for fit in fits), rounds=15)
    fitting, plain_fitting = in_turn(*fits, rounds=1)
    took = f"{format_duration(fitting)} against {format_duration(plain_fitting)}"
    return name, f"{window} and {hop}", format_duration(ours / 100), f"{ours / plain:.2f}", took


def speed(_):
    header = "Simulated signal", "Window and hop", "A decision", "÷ without the options", "`fit`"
    table("The cost of a decision", header, (_speed_row(*each) for each in _cases(np.random.default_rng(0))))


if __name__ == "__main__":
    run_parts(__doc__, quality, speed)
