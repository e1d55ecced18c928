"""The detection-quality protocols: what is fitted, what is tested, and the truth.

Cases with `confirming` set are every second subject, file or seed. docs/quality.md says how they were used.
"""

from dataclasses import dataclass

import numpy as np

from benchmarks.simulated import autoregressive, creeping_machine


@dataclass
class Case:
    protocol: str
    confirming: bool
    normal: np.ndarray
    window: int
    hop: int
    tests: list  # (figure, samples, truth): whether the windows are changed, as one value or one per window
    fault: np.ndarray | None = None


def _signal(path):
    return np.load(path)["x"].astype(np.float64)


def wrist(folder):
    changes = ("jogging", "sitting", "stairs")
    walks = sorted((folder / "wrist").glob("*_walking.npz"))
    people = [
        {each: walk.with_name(walk.name.replace("walking", each)) for each in ("walking", *changes)}
        for walk in walks
    ]
    complete = [files for files in people if all(path.exists() for path in files.values())]
    for index, files in enumerate(complete):
        x = {activity: _signal(path) for activity, path in files.items()}
        walking, odd = x["walking"], index % 2 == 1
        tests = [
            ("false alarms", walking[1400:], False),
            *((each, x[each][200:1400], True) for each in changes),
        ]
        yield Case("wrist", odd, walking[200:1400], 100, 100, tests)
        tests = [("error", walking[1400:], False), ("error", x["stairs"][1400:], True)]
        yield Case("wrist, two classes", odd, walking[200:1400], 100, 100, tests, x["stairs"][200:1400])


def bearing(folder, channel=0):
    files = sorted((folder / "bearing").glob("*.npz"))
    normal = next(_signal(path)[:, [channel]] for path in files if "normal" in path.name)
    tests = [("false alarms", normal[16384:], False)]
    for fault in (_signal(path)[:25600, [channel]] for path in files if "normal" not in path.name):
        rescaled = (fault - fault.mean()) / fault.std() * normal.std() + normal.mean()
        tests += [("as recorded", fault, True), ("rescaled", rescaled, True)]
    yield Case("bearing, fan end" if channel else "bearing", channel > 0, normal[:16384], 256, 256, tests)


def unseen(folder):
    """Recordings that decided no choice of design."""
    yield from bearing(folder, channel=1)
    for walk in sorted((folder / "wrist").glob("*_walking.npz")):
        others = [
            (each, walk.with_name(walk.name.replace("walking", each))) for each in ("standing", "kicking")
        ]
        tests = [(each, _signal(path)[200:1400], True) for each, path in others]
        yield Case("wrist, other activities", True, _signal(walk)[200:1400], 100, 100, tests)
    steady = _signal(folder / "skab" / "anomaly-free.npz")
    for start in range(0, len(steady) - 1200, 1200):
        run = steady[start : start + 1200]
        yield Case("skab, anomaly-free", True, run[:400], 20, 1, [("false alarms", run[381:], False)])


def skab(folder):
    files = sorted(path for path in (folder / "skab").glob("*.npz") if "free" not in path.name)
    for index, path in enumerate(files):
        x, changed = _signal(path), np.load(path)["label"][400:] > 0
        yield Case("skab", index % 2 == 1, x[:400], 20, 1, [("F1", x[381:], changed)])


def dependent(folder):
    for phi in (0, 0.5, 0.9, 0.98):
        for seed in range(20):
            random = np.random.default_rng([seed, round(100 * phi)])
            normal = autoregressive(random, 3000, phi)
            tests = [(f"false alarms, φ = {phi}", autoregressive(random, 20_000, phi), False)]
            if phi == 0:
                tests.append(("0.5σ shift, φ = 0", autoregressive(random, 5000, phi) + 0.5, True))
            yield Case("AR(1)", seed % 2 == 1, normal, 100, 100, tests)


def drift(folder):
    """Each machine creeps at its own random rates. The imbalance comes halfway through the rest."""
    for seed in range(20):
        random = np.random.default_rng(seed)
        rates = dict(
            zip(
                ("speed", "level", "offset", "noise"),
                random.uniform([0, 0, 0, 0.1], [0.1, 0.3, 1, 0.5]),
                strict=True,
            )
        )
        healthy = creeping_machine(random, 18_000, **rates)
        failing = creeping_machine(random, 18_000, **rates, imbalance=0.8)[12_000:]
        tests = [("false alarms", healthy[6000:], False), ("imbalance", failing, True)]
        yield Case("drift", seed % 2 == 1, healthy[:6000], 100, 100, tests)


PROTOCOLS = {each.__name__: each for each in (wrist, bearing, skab, dependent, drift, unseen)}
