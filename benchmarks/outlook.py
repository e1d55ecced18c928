"""The back-test of the outlook: how often a range of dates is shown, and how often it holds.

python -m benchmarks.outlook DATA
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

import streamdet
from benchmarks import board
from benchmarks.simulated import autoregressive, creeping_machine, process
from benchmarks.timing import table
from streamdet.common.series import runs_of
from streamdet.report import trend
from streamdet.report.outlook import outlook

MOMENTS = 200  # at which each life is asked, at most
MACHINES = 40  # of each simulated kind
HOUR = 3600  # between simulated windows
WINDOW = 100  # samples in each of them


@dataclass
class Life:
    times: np.ndarray  # of its windows, up to its end or its first alarm of danger
    healths: np.ndarray
    danger: float | None  # the time of that alarm


def replay(model, recordings, seconds):
    """The life that these recordings show, with a gap after each and a window every so many seconds."""
    detector, healths, is_danger = model.detector(), [], False
    for samples in recordings:
        detector.gap()
        for decision in detector.push(samples):
            healths.append(decision.health)
            if is_danger := any(alarm.severity == "danger" for alarm in decision.alarms):
                break
        if is_danger:
            break
    times = seconds * np.arange(len(healths), dtype=float)
    return Life(times, np.array(healths), times[-1] if is_danger else None)


def forecasts(life):
    """(now, outlook or None) at regular moments before danger, from a trend that holds only the past."""
    points, count = np.zeros(0, trend.POINT), len(life.times) - (life.danger is not None)
    if not count:
        return
    for new in np.array_split(np.arange(count), min(count, MOMENTS)):
        points = trend.thin(np.concatenate([points, trend.window_points(life.times[new], life.healths[new])]))
        yield life.times[new[-1]], outlook(points)


def verdict(life, shown):
    """Without an alarm of danger, a range has failed if the life outlasts it, and is unknown otherwise."""
    if life.danger is None:
        return "later" if shown.latest < life.times[-1] else "unknown"
    if life.danger < shown.earliest:
        return "earlier"
    return "held" if life.danger <= shown.latest else "later"


def bearing(path):
    model, captures, first = board.worn_bearing(path)
    return replay(model, captures[first:], 30)


def engines(folder):
    """The board's fifty whole lives, judged by its model of fifty other engines.

    The board's windows of ten flights would leave some twenty to a life, so here one ends at every flight.
    """
    case = board.load(folder, ["turbofan"])["turbofan"][0]
    model = board.fitted(case, hop=1)
    return [replay(model, [samples], HOUR) for samples, _ in case.later]


def healthy_runs(folder):
    """For each case of the board, all that is labelled healthy, end to end."""
    for cases in board.load(folder).values():
        for case in cases:
            stretches = (
                samples[first:stop] for samples, labels in case.later for first, stop in runs_of(labels == 0)
            )
            yield replay(board.fitted(case), stretches, HOUR)


# Each of these gives the damage in each hour. It is 0 on a healthy machine, and about 1 at danger.


def _age(random, hours):
    """0 until wear begins, and 1 at a random time in the later part of the record."""
    onset, end = random.uniform(0.1, 0.4) * hours, random.uniform(0.6, 0.8) * hours
    return np.maximum(0, np.arange(hours) - onset) / (end - onset)


def linear(random, hours):
    return _age(random, hours)


def exponential(random, hours):
    growth = random.uniform(2, 6)
    return np.expm1(growth * np.minimum(2, _age(random, hours))) / np.expm1(growth)


def knee(random, hours):
    """Slow wear that turns five to twenty times as fast, with no sign beforehand."""
    age, bend = _age(random, hours), random.uniform(0.1, 0.7)
    return bend * np.maximum(age, 1 + random.uniform(5, 20) * (age - 1))


def jerky(random, hours):
    """A gamma process: wear that comes in jumps, most of them small."""
    return np.cumsum(random.gamma(30 * np.diff(_age(random, hours), prepend=0), 1 / 30))


def shifts(random, hours):
    """Linear wear on a machine whose fault shows only in the 14 hours of a day for which it works."""
    return linear(random, hours) * (np.arange(hours) % 24 < 14)


def levelling(random, hours):
    return random.uniform(0.3, 0.7) * -np.expm1(-4 * _age(random, hours))


def step(random, hours):
    return random.uniform(0.2, 0.7) * (_age(random, hours) > 0)


def cycle(random, hours):
    """A period of 144 windows also stands for a day with a window every ten minutes."""
    return random.uniform(0.3, 0.7) * np.sin(np.pi * np.arange(hours) / random.choice([24, 72, 144])) ** 2


def wander(random, hours):
    return 0.25 * np.abs(autoregressive(random, hours, 0.995, 1)[:, 0])


def _vibration(random, damage):
    return creeping_machine(random, len(damage), imbalance=3.5 * damage)


def _temperature(random, damage):
    return process(random, 50 + 65 * damage)


def simulated(damage_of, seed):
    """Even seeds vibrate more, and odd ones run warmer. A changing load scatters the damage that shows."""
    random = np.random.default_rng([seed, *damage_of.__name__.encode()])
    signal, hours = partial((_vibration, _temperature)[seed % 2], random), random.integers(500, 2000)
    load = 1 + random.uniform(0, 0.1) * autoregressive(random, hours, random.uniform(0, 0.9), 1)[:, 0]
    model = streamdet.fit(signal(np.zeros(100 * WINDOW)), window=WINDOW)
    return replay(model, [signal(np.repeat(load * damage_of(random, hours), WINDOW))], HOUR)


SIMULATED = {
    "steady wear": linear,
    "exponential wear": exponential,
    "a sudden knee": knee,
    "wear in jumps": jerky,
    "steady wear, at rest each night": shifts,
    "a rise that levels off": levelling,
    "a step": step,
    "a cycle": cycle,
    "slow wander": wander,
}
VERDICTS = ("held", "earlier", "later", "unknown")
HEADER = (
    *("Set", "Machines", "Reached danger", "Got a range", "Moments with a range"),
    *(each.capitalize() for each in VERDICTS),
    *("Width", "Lead"),
)


def _median(values, style):
    return format(np.median(values), style) if values else "–"


def cells(lives):
    """The width is in units of the time that was truly left, and the lead is a share of the watched life."""
    moments, warned, verdicts, widths, leads = 0, 0, [], [], []
    for life in lives:
        asked = list(forecasts(life))
        ranges = [(now, shown) for now, shown in asked if shown]
        moments, warned = moments + len(asked), warned + bool(ranges)
        verdicts += [verdict(life, shown) for _, shown in ranges]
        if ranges and life.danger is not None:
            widths += [(shown.latest - shown.earliest) / (life.danger - now) for now, shown in ranges]
            leads.append(1 - ranges[0][0] / life.danger)
    return (
        len(lives),
        sum(life.danger is not None for life in lives),
        warned,
        f"{len(verdicts):,} of {moments:,} ({len(verdicts) / moments:.1%})",
        *(f"{verdicts.count(each) / len(verdicts):.0%}" if verdicts else "–" for each in VERDICTS),
        _median(widths, ".1f"),
        _median(leads, ".0%"),
    )


def _sets(folder):
    for name, pattern in (("used in design", "*_1.npz"), ("held out", "*_2.npz")):
        yield f"wearout, {name}", [bearing(path) for path in sorted((folder / "wearout").glob(pattern))]
    yield "turbofan (simulated), held out", engines(folder)
    yield "The board's healthy runs", list(healthy_runs(folder))
    for name, damage_of in SIMULATED.items():
        # The method was chosen on seeds from 1000 on.
        yield f"Simulated: {name}", [simulated(damage_of, seed) for seed in range(MACHINES)]


def main():
    sets = _sets(board.data_parser(__doc__).parse_args().data)
    table("Ranges of dates for danger", HEADER, ((name, *cells(lives)) for name, lives in sets))


if __name__ == "__main__":
    main()
