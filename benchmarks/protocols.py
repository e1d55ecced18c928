"""The detection-quality protocols: what is fitted, what is tested, and the truth.

docs/quality.md describes each of them.
"""

import itertools
from dataclasses import dataclass

import numpy as np

from benchmarks.simulated import autoregressive, creeping_machine, duty_cycle, process, variable_machine

FALSE_ALARMS = "false alarms"


@dataclass
class Case:
    protocol: str
    normal: list  # separate recordings
    window: int
    hop: int
    tests: list  # (figure, samples, truth): whether the windows are changed, as one value or one per window
    fault: np.ndarray | None = None


def _signal(path):
    return np.load(path)["x"].astype(np.float64)


def _bouts(path, activities):
    x = _signal(path)
    return [x[start:end] for activity, start, end in np.load(path)["bouts"] if activity in activities]


def phone(folder):
    walking, stairs, resting = 1, (2, 3), (4, 5, 6)
    for _, files in itertools.groupby(sorted((folder / "phone").glob("*.npz")), lambda path: path.name[:3]):
        sittings = list(files)
        for name, activities in (("phone", (walking,)), ("phone, mixed", (walking, *resting))):
            bouts = [
                (activity, _signal(path)[start:end])
                for path in sittings
                for activity, start, end in np.load(path)["bouts"]
                if activity in activities
            ]
            last = {activity: index for index, (activity, _) in enumerate(bouts)}.values()
            tests = [(FALSE_ALARMS, bouts[index][1], False) for index in last]
            tests += [("stairs", bout, True) for bout in _bouts(sittings[-1], stairs)]
            yield Case(name, [x for index, (_, x) in enumerate(bouts) if index not in last], 128, 128, tests)


def wrist(folder):
    changes = ("jogging", "sitting", "stairs")
    for walk in sorted((folder / "wrist").glob("*_walking.npz")):
        files = {each: walk.with_name(walk.name.replace("walking", each)) for each in ("walking", *changes)}
        if not all(path.exists() for path in files.values()):
            continue
        x = {activity: _signal(path) for activity, path in files.items()}
        early = {activity: samples[200:1400] for activity, samples in x.items()}
        healthy = (FALSE_ALARMS, x["walking"][1400:], False)
        tests = [healthy, *((each, early[each], True) for each in changes)]
        yield Case("wrist", [early["walking"]], 100, 100, tests)
        tests = [healthy, *((each, early[each], True) for each in ("jogging", "stairs"))]
        tests.append((f"{FALSE_ALARMS}, sitting", x["sitting"][1400:], False))
        yield Case("wrist, mixed", [np.concatenate([early["walking"], early["sitting"]])], 100, 100, tests)
        tests = [("error", x["walking"][1400:], False), ("error", x["stairs"][1400:], True)]
        yield Case("wrist, two classes", [early["walking"]], 100, 100, tests, early["stairs"])


def bearing(folder, channel=0):
    files = sorted((folder / "bearing").glob("*.npz"))
    normal = next(_signal(path)[:, [channel]] for path in files if "normal" in path.name)
    tests = [(FALSE_ALARMS, normal[16384:], False)]
    for fault in (_signal(path)[:25600, [channel]] for path in files if "normal" not in path.name):
        rescaled = (fault - fault.mean()) / fault.std() * normal.std() + normal.mean()
        tests += [("as recorded", fault, True), ("rescaled", rescaled, True)]
    yield Case("bearing, fan end" if channel else "bearing", [normal[:16384]], 256, 256, tests)


def skab(folder):
    for path in sorted(path for path in (folder / "skab").glob("*.npz") if "free" not in path.name):
        x, changed = _signal(path), np.load(path)["label"][400:] > 0
        yield Case("skab", [x[:400]], 20, 1, [("F1", x[381:], changed)])
    steady = _signal(folder / "skab" / "anomaly-free.npz")
    for start in range(0, len(steady) - 1200, 1200):
        run = steady[start : start + 1200]
        yield Case("skab, anomaly-free", [run[:400]], 20, 1, [(FALSE_ALARMS, run[381:], False)])


def plant(folder):
    """Faults 3, 9 and 15 leave no trace in the measurements."""
    runs = {path.stem: _signal(path) for path in (folder / "plant").glob("*.npz")}
    faults = [runs[f"fault_{number:02}"] for number in range(1, 22) if number not in (3, 9, 15)]
    tests = [(FALSE_ALARMS, runs["normal"], False), *(("faults", run, True) for run in faults)]
    for window in (1, 10):
        yield Case(f"plant, window {window}", [runs["baseline"]], window, 1, tests)


def water(folder):
    healthy, later = (
        np.genfromtxt(folder / "water" / name, delimiter=",", skip_header=1)[:, 1:]
        for name in ("healthy_year.csv", "attacks.csv")
    )
    for window in (6, 24):
        attacked = later[:, -1] > 0
        touched = np.convolve(attacked, np.ones(window), "valid") > 0
        # 1 for a window that ends in an attack, and 2 for one that only touches it.
        truth = np.where(attacked[window - 1 :], 1, 2 * touched)
        yield Case(f"water, window {window}", [healthy[:, :-1]], window, 1, [("S", later[:, :-1], truth)])


def dependent(folder):
    for phi in (0, 0.5, 0.9, 0.98):
        for seed in range(20):
            random = np.random.default_rng([seed, round(100 * phi)])
            normal = autoregressive(random, 3000, phi)
            tests = [(f"{FALSE_ALARMS}, φ = {phi}", autoregressive(random, 20_000, phi), False)]
            if phi == 0:
                tests.append(("0.5σ shift, φ = 0", autoregressive(random, 5000, phi) + 0.5, True))
            yield Case("AR(1)", [normal], 100, 100, tests)


def drift(folder):
    """Each machine creeps at its own random rates. The imbalance comes halfway through the rest."""
    for seed in range(20):
        random = np.random.default_rng(seed)
        drawn = random.uniform([0, 0, 0, 0.1], [0.1, 0.3, 1, 0.5])
        rates = dict(zip(("speed", "level", "offset", "noise"), drawn, strict=True))
        healthy = creeping_machine(random, 18_000, **rates)
        failing = creeping_machine(random, 18_000, **rates, imbalance=0.8)[12_000:]
        tests = [(FALSE_ALARMS, healthy[6000:], False), ("imbalance", failing, True)]
        yield Case("drift", [healthy[:6000]], 100, 100, tests)


def varying(folder):
    """Half an hour at 100 Hz to fit on, and another to test. Only a running machine shows its imbalance."""
    for holding, rpm, seed in itertools.product((5, 60), (False, True), range(6)):
        random = np.random.default_rng([seed, rpm, holding])
        normal, healthy = (
            variable_machine(random, duty_cycle(random, 180_000, 100, holding), rpm=rpm) for _ in range(2)
        )
        speed = duty_cycle(random, 90_000, 100, holding).reshape(-1, 100)
        failing = variable_machine(random, speed[speed.min(axis=1) >= 0.55].ravel(), 1.4, rpm)
        tests = [(FALSE_ALARMS, healthy, False), ("1.4× imbalance", failing, True)]
        name = ("varying in steps" if holding > 5 else "varying") + (", with rpm" if rpm else "")
        yield Case(name, [normal], 100, 100, tests)


def setpoints(folder):
    """A process that is run at each of a few setpoints, once or several times."""
    for points, visits, window in itertools.product((2, 5), (1, 4), (10, 60)):
        random = np.random.default_rng([points, visits, window])
        values = random.permutation(np.linspace(40, 100, points))
        normal = process(random, np.tile(np.repeat(values, 60 * window // visits), visits))
        later = [process(random, np.full(60 * window, value)) for value in values]
        tests = [(FALSE_ALARMS, samples, False) for samples in later]
        tests += [("5σ shift", samples + np.array([0, 0, 5, 0]), True) for samples in later]
        yield Case("setpoints", [normal], window, window, tests)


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


def _to_spoil(folder):
    """(name, baseline, window, later healthy samples, faulty samples)."""
    (case,) = bearing(folder)
    rescaled = [samples for figure, samples, _ in case.tests if figure == "rescaled"]
    yield "bearing", case.normal[0], 256, case.tests[0][1], np.concatenate(rescaled)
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
    random = np.random.default_rng(0)
    for name, clean, window, healthy, fault in _to_spoil(folder):
        for how, samples in _spoilings(random, clean, fault):
            tests = [(FALSE_ALARMS, healthy, False), ("caught", fault, True)]
            yield Case(f"spoilt {name}, {how}", [samples], window, window, tests)


def others(folder):
    """Recordings that have no target."""
    yield from bearing(folder, channel=1)
    for walk in sorted((folder / "wrist").glob("*_walking.npz")):
        files = {each: walk.with_name(walk.name.replace("walking", each)) for each in ("standing", "kicking")}
        tests = [(each, _signal(path)[200:1400], True) for each, path in files.items()]
        yield Case("wrist, other activities", [_signal(walk)[200:1400]], 100, 100, tests)


PROTOCOLS = {
    each.__name__: each
    for each in (
        phone,
        wrist,
        spoilt,
        varying,
        setpoints,
        plant,
        water,
        bearing,
        skab,
        dependent,
        drift,
        others,
    )
}
