"""Behaviours that the default model must keep, whatever its figures on the board.

python -m benchmarks.guards DATA [--only GUARD ...]
"""

import itertools
from dataclasses import replace

import numpy as np

import streamdet
from benchmarks import board
from benchmarks.board import said
from benchmarks.simulated import RACES, autoregressive, creeping_machine, duty_cycle, rotor, variable_machine
from benchmarks.timing import table
from streamdet.common.series import runs_of


def raised(detector, samples):
    return [alarm for each in detector.push(samples) for alarm in each.alarms if alarm.state == "raised"]


def _signal(path):
    return np.load(path)["x"].astype(np.float64)


def _caught_at(trials):
    """From (model, healthy, faulty) triples. An invalid window is a false alarm or a miss."""
    healthy, faulty = zip(*((said(model, a), said(model, b)) for model, a, b in trials), strict=True)
    return f"{np.mean(np.concatenate(faulty) == 'H1'):.1%} at {np.mean(np.concatenate(healthy) != 'H0'):.1%}"


def _spoilings(random, clean, fault):
    """The baseline as it is, and in each of the ways in which an ordinary recording is spoilt."""
    yield "clean", clean
    for value in (0, -9999, 32767):
        samples = clean.copy()
        samples[random.integers(len(clean))] = value
        yield f"one {value}", samples
    samples, end = clean.copy(), len(clean) // 100
    for part in (samples[:end], samples[-end:]):
        part += 10 * clean.std(axis=0) * autoregressive(random, end, 0.9, clean.shape[1])
    yield "handled ends", samples
    samples, start = clean.copy(), random.integers(len(clean) // 10, len(clean) // 2)
    samples[start : start + 2 * end] = fault[: 2 * end]
    yield "2% fault", samples


def _bearing(folder, channel):
    """A baseline, later healthy samples, and the faults at the normal mean and deviation."""
    runs = {path.name: _signal(path)[:, [channel]] for path in sorted((folder / "bearing").glob("*.npz"))}
    normal = runs.pop("1797_normal_12k.npz")
    faults = [(each[:25600] - each[:25600].mean()) / each[:25600].std() for each in runs.values()]
    return normal[:16384], normal[16384:], np.concatenate(faults) * normal.std() + normal.mean()


def _to_spoil(folder):
    """(name, baseline, window, later healthy samples, faulty samples)."""
    baseline, healthy, faulty = _bearing(folder, 0)
    yield "bearing", baseline, 256, healthy, faulty
    for name in ("bearing_1_1", "bearing_3_2"):
        captures = np.load(folder / "wearout" / f"{name}.npz")["captures"].astype(np.float64)
        # Every second capture is held out, since a bearing that runs in does not stay as it was.
        parts = captures[20:180:2], captures[21:180:2], captures[-25:]
        baseline, healthy, worn = (np.concatenate(part) for part in parts)
        yield "wearout", baseline, 2560, healthy, worn
    for seed in range(3):
        random = np.random.default_rng(seed)
        baseline, healthy = (creeping_machine(random, 10_000) for _ in range(2))
        yield "simulated", baseline, 100, healthy, creeping_machine(random, 10_000, imbalance=0.4)


def spoilt(folder):
    random, trials = np.random.default_rng(0), {}
    for name, clean, window, healthy, fault in _to_spoil(folder):
        for how, samples in _spoilings(random, clean, fault):
            trials.setdefault(name, {}).setdefault(how, []).append(
                (streamdet.fit(samples, window=window), healthy, fault)
            )
    for name, ways in trials.items():
        yield (
            f"Spoilt baselines, {name}",
            "; ".join(f"{how}: {_caught_at(each)}" for how, each in ways.items()),
        )


def varying(folder):
    """Half an hour at 100 Hz to fit on, and another to test. Only a running machine shows its imbalance."""

    def trial(seed, holding, rpm):
        random = np.random.default_rng([seed, rpm, holding])
        normal, healthy = (
            variable_machine(random, duty_cycle(random, 180_000, 100, holding), rpm=rpm) for _ in range(2)
        )
        speed = duty_cycle(random, 90_000, 100, holding).reshape(-1, 100)
        failing = variable_machine(random, speed[speed.min(axis=1) >= 0.55].ravel(), 1.4, rpm)
        return streamdet.fit(normal, window=100), healthy, failing

    for holding, rpm in itertools.product((5, 60), (False, True)):
        name = f"A speed that {'varies' if holding == 5 else 'moves in steps'}{', with rpm' * rpm}, simulated"
        yield name, f"a 1.4× imbalance: {_caught_at(trial(seed, holding, rpm) for seed in range(6))}"


def dependent(folder):
    for radius in ("auto", 0):
        rates = []
        for phi, seed in itertools.product((0, 0.5, 0.9, 0.98), range(20)):
            random = np.random.default_rng([seed, round(100 * phi)])
            model = streamdet.fit(autoregressive(random, 3000, phi), window=100, radius=radius)
            rates.append(np.mean(said(model, autoregressive(random, 20_000, phi)) != "H0"))
        worst = np.reshape(rates, (4, -1)).mean(axis=1).max()
        yield f"AR(1) up to φ = 0.98, simulated, `radius={radius!r}`", f"at most {worst:.1%} of false alarms"


def water(folder):
    """S is the mean of balanced accuracy and of the share of an attack that is left at its first H1."""
    healthy, later = (
        np.genfromtxt(folder / "water" / name, delimiter=",", skip_header=1)[:, 1:]
        for name in ("healthy_year.csv", "attacks.csv")
    )
    decisions = said(streamdet.fit(healthy[:, :-1], window=6, hop=1), later[:, :-1])
    attacked, touched = later[5:, -1] > 0, np.convolve(later[:, -1] > 0, np.ones(6), "valid") > 0
    false_alarms, caught = np.mean(decisions[~touched] != "H0"), decisions == "H1"
    attacks = runs_of(attacked)
    delay = np.mean([np.argmax([*caught[start:end], True]) / (end - start) for start, end in attacks])
    score = ((caught[attacked].mean() + 1 - false_alarms) / 2 + 1 - delay) / 2
    yield "water, with nine decimals in the baseline and two later", f"S = {score:.3f} at {false_alarms:.1%}"


def skab(folder):
    flagged, changed = [], []
    for path in sorted(path for path in (folder / "skab").glob("*.npz") if "free" not in path.name):
        flagged.extend(
            said(streamdet.fit(_signal(path)[:400], window=20, hop=1), _signal(path)[381:]) != "H0"
        )
        changed.extend(np.load(path)["label"][400:] > 0)
    flagged, changed = np.array(flagged), np.array(changed)
    score = 2 * (flagged & changed).sum() / (flagged.sum() + changed.sum())
    yield "pump, by its authors' protocol", f"F1 = {score:.3f} at {flagged[~changed].mean():.1%}"


def unseen(folder):
    """Recordings that had no say in any constant. They have no target."""
    baseline, healthy, faulty = _bearing(folder, 1)
    trial = streamdet.fit(baseline, window=256), healthy, faulty
    yield "bearing, at the fan end, with faults rescaled to normal loudness", _caught_at([trial])
    run = _signal(folder / "skab" / "anomaly-free.npz")
    parts = (run[start : start + 1200] for start in range(0, len(run) - 1200, 1200))
    flagged = [said(streamdet.fit(each[:400], window=20), each[400:]) != "H0" for each in parts]
    yield "pump, a healthy run: 800 s after each 400 s of baseline", f"{np.mean(flagged):.1%} of false alarms"


def moved_channels(case):
    """For each varying channel, moved up and down by ten times its range, the windows that stay H0."""
    model, ranges = board.fitted(case), np.ptp(np.concatenate(case.baseline), axis=0)
    cuts = (
        samples[: (labels != 0).argmax() or len(labels) * (labels[0] == 0)] for samples, labels in case.later
    )
    healthy = max([*cuts, case.baseline[-1]], key=len)[: 100 * case.window]
    shifts = (
        sign * 10 * ranges * (np.arange(len(ranges)) == c) for c in np.flatnonzero(ranges) for sign in (1, -1)
    )
    return [np.count_nonzero(said(model, healthy + shift) == "H0") for shift in shifts]


def unwatched(folder):
    counts = [
        count for cases in board.load(folder).values() for case in cases for count in moved_channels(case)
    ]
    yield (
        "One channel moved by ten times its range",
        f"{sum(counts)} windows are H0, in {len(counts):,} trials",
    )


def in_other_units(case, random):
    """Whether each window's decision stays the same when every channel has another factor and offset."""
    factors = 10 ** random.uniform(-6, 6, case.baseline[0].shape[1])
    offsets = factors * random.uniform(-100, 100, len(factors))
    first, second = (
        board.fitted(case),
        board.fitted(replace(case, baseline=[each * factors + offsets for each in case.baseline])),
    )
    return np.concatenate(
        [said(first, each) == said(second, each * factors + offsets) for each, _ in case.later]
    )


def units(folder):
    random = np.random.default_rng(0)
    same = {
        name: np.concatenate([in_other_units(case, random) for case in cases])
        for name, cases in board.load(folder).items()
    }
    differing = "".join(
        f"; {np.count_nonzero(~each)} on {name}" for name, each in same.items() if not each.all()
    )
    every = np.concatenate(list(same.values()))
    yield (
        "Channels in other units",
        f"{np.count_nonzero(~every)} of {len(every):,} decisions differ{differing}",
    )


def wearout(folder):
    for path in sorted((folder / "wearout").glob("*.npz")):
        model, captures, first = board.worn_bearing(path)
        detector, severities = model.detector(), [None] * first
        for capture in captures[first:]:
            detector.gap()
            detector.push(capture)
            severities.append(detector.alarm and detector.alarm.severity)
        when = (
            f"danger at capture {severities.index('danger') + 1} of {len(captures)}"
            if "danger" in severities
            else "no danger"
        )
        early = np.mean([each is not None for each in severities[: int(0.3 * len(captures))]])
        yield f"wearout, {path.stem}", f"{when}; an alarm is open for {early:.0%} of the first 30%"


def findings(folder):
    model = streamdet.fit(
        _signal(folder / "bearing" / "1797_normal_12k.npz")[:, :1], rate=12_000, speed=1797, parts=RACES
    )
    for name in ("or_7", "or_21", "ir_7", "ir_14", "ir_21"):
        found = raised(model.detector(), _signal(folder / "bearing" / f"1797_{name}.npz")[:, :1])[0].findings
        rates = [
            f"{each.frequency:.0f} Hz ({each.part or 'no part'})"
            for each in found[:3]
            if each.kind == "impacts"
        ]
        yield f"Findings, bearing {name}", f"impacts at {' and '.join(rates)}" if rates else "no impacts"
    baseline = np.load(folder / "plant" / "baseline.npz")
    model = streamdet.fit(baseline["x"], window=10, channels=baseline["channels"].tolist())
    for number in (1, 4, 6, 14):
        found = raised(model.detector(), _signal(folder / "plant" / f"fault_{number:02}.npz"))
        named = (list(dict.fromkeys(each.channel for each in alarm.findings))[:3] for alarm in found[:2])
        yield f"Findings, plant fault {number}", "; then ".join(map(", ".join, named))


def orders(folder):
    random, rate, order_errors, velocity_errors, named = np.random.default_rng(0), 5120, [], [], []
    sweep = 1500 + 900 * np.sin(np.arange(600 * rate) / (20 * rate))
    model = streamdet.fit(
        rotor(random, sweep, rate), rate=rate, channels=["x (m/s²)", "rpm"], speed="rpm", parts=RACES
    )
    for rpm in random.uniform(600, 2400, 25):
        for part, order in (*RACES.items(), (None, 1)):
            fault = {"defect": order} if part else {"imbalance": 3}
            found = raised(model.detector(), rotor(random, np.full(8 * rate, rpm), rate, **fault))[0].findings
            named.append(found[0].part == part)
            order_errors.append(abs((found[0].order or 0) / order - 1))
            if not part:  # Impacts add a velocity of their own, which is not known.
                velocity_errors.append(abs(found[-1].value / (rpm / 1000 * np.hypot(3, 1 / 3)) - 1))
    yield (
        "Orders, simulated, 600 to 2,400 rpm",
        f"the first finding's part is right in {sum(named)} of {len(named)}; its order is within "
        f"{max(order_errors):.1%}, and the velocity within {max(velocity_errors):.1%}",
    )


def alarms(folder):
    healthy, delays, single, windows = [], [], [], np.arange(6000) // 100
    for seed in range(10):
        random = np.random.default_rng(seed)
        model = streamdet.fit(creeping_machine(random, 30_000), window=100)
        healthy.append(len(raised(model.detector(), creeping_machine(random, 360_000))))
        found = raised(model.detector(), creeping_machine(random, 6000, imbalance=0.4 * (windows % 3 == 0)))
        delays.append(found[0].end // 100 if found else np.inf)
        single.append(
            bool(raised(model.detector(), creeping_machine(random, 6000, imbalance=29.0 * (windows == 9))))
        )
    yield "A healthy hour on ten machines, simulated", f"{sum(healthy)} alarms"
    yield "A fault in every third window, simulated", f"an alarm within {max(delays)} windows"
    yield "One window at 30 times the imbalance, simulated", f"an alarm on {sum(single)} of ten machines"


GUARDS = {
    each.__name__: each
    for each in (
        spoilt,
        varying,
        dependent,
        water,
        skab,
        unwatched,
        units,
        wearout,
        findings,
        orders,
        alarms,
        unseen,
    )
}


def main():
    parser = board.data_parser(__doc__)
    parser.add_argument("--only", nargs="+", choices=GUARDS, default=list(GUARDS))
    options = parser.parse_args()
    table("Guards", ("Guard", "Result"), (row for name in options.only for row in GUARDS[name](options.data)))


if __name__ == "__main__":
    main()
