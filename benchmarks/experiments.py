"""The experiments of the two papers, as plots.

python -m benchmarks.experiments DATA [--out FOLDER]
"""

import argparse
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure

import streamdet
from benchmarks.board import load
from streamdet.kernels import mmd

RAW = {"features": "raw", "scale": "none"}
PUBLISHED = {**RAW, "threshold": "bound"}
WINDOWS = (1, 10, 25, 50, 100, 200)


def rejected(model, samples):
    return np.mean([decision.decision != "H0" for decision in model.detector().push(samples)])


def error(model, normal, fault):
    return (rejected(model, normal) + 1 - rejected(model, fault)) / 2


def bayesian(random):
    """d = 20, N(0, I) against N(0.22, I), 50 training points each, θ = D/4, over 20 draws."""
    curves = {}
    for _ in range(20):
        normal, fault, *tested = (
            random.normal(mean, size=(n, 20)) for n in (50, 10_000) for mean in (0, 0.22)
        )
        for bandwidth in (1.0, 6.3):
            options = {
                "bandwidth": bandwidth,
                "radius": mmd(normal, fault, bandwidth=bandwidth) / 4,
                **PUBLISHED,
            }
            for test in ("direct", "smoothing"):
                models = (streamdet.fit(normal, fault, n, test=test, **options) for n in WINDOWS)
                curves.setdefault(f"{test}, σ = {bandwidth:g}", []).append(
                    [error(m, *tested) for m in models]
                )
    return WINDOWS, curves


def neyman_pearson(random):
    """d = 4, 50 training points at mean 0, θ = 0.12, α = 0.1, σ = 1, tested at means 0.1 and 0.4.

    Fifty points cannot calibrate a window of 200, so the calibrated test gets 20 windows of training data.
    """
    curves = {}
    for _ in range(10):
        normal, near, far = (random.normal(mean, size=(10_000, 4)) for mean in (0, 0.1, 0.4))
        options = {"alpha": 0.1, "bandwidth": 1.0}
        rules = {
            "published": [
                streamdet.fit(normal[:50], None, n, radius=0.12, **options, **PUBLISHED) for n in WINDOWS[1:]
            ],
            # The radius covers the MMD of N(0.1, I) from N(0, I), which is 0.038.
            "calibrated": [
                streamdet.fit(normal[: 20 * n], None, n, radius=0.04, **options, **RAW) for n in WINDOWS[1:]
            ],
        }
        for rule, models in rules.items():
            curves.setdefault(f"{rule}, type I", []).append([rejected(model, near) for model in models])
            curves.setdefault(f"{rule}, type II", []).append([1 - rejected(model, far) for model in models])
    return WINDOWS[1:], curves


def _phone(data, name):
    return np.load(data / "wisdm685" / f"{name}.npz")["x"].astype(np.float64)


def _split(random, samples):
    """Fifty training points, and the rest shuffled: the papers treat samples as independent."""
    return np.split(random.permutation(samples), [50])


def real_bayesian(random, data):
    """Subject 1679 walking against 685 jogging, θ = 0.03, σ = 5."""
    curves, sizes = {}, (1, 2, 3, 5, 10, 25)
    for _ in range(10):
        (normal, walking), (fault, jogging) = (
            _split(random, _phone(data, n)) for n in ("u1679_walking", "u685_jogging")
        )
        for test in ("direct", "smoothing"):
            models = (
                streamdet.fit(normal, fault, n, test=test, bandwidth=5.0, radius=0.03, **PUBLISHED)
                for n in sizes
            )
            curves.setdefault(test, []).append([error(model, walking, jogging) for model in models])
    return sizes, curves


def real_neyman_pearson(random, data):
    """Subject 685 walking against 1679 walking, θ = 0.1, α = 0.1, σ = 5."""
    curves, sizes, other = {}, (5, 10, 15, 25, 50, 100), random.permutation(_phone(data, "u1679_walking"))
    for _ in range(10):
        normal, rest = _split(random, _phone(data, "u685_walking"))
        models = [
            streamdet.fit(normal, None, n, alpha=0.1, bandwidth=5.0, radius=0.1, **PUBLISHED) for n in sizes
        ]
        curves.setdefault("type I", []).append([rejected(model, rest) for model in models])
        curves.setdefault("type II", []).append([1 - rejected(model, other) for model in models])
    return sizes, curves


def _cusum_alarms(scores, limit):
    """Where S ← max(0, S + score) passes `limit`, starting afresh each time."""
    total, alarms = 0.0, []
    for at, score in enumerate(scores):
        total = max(0.0, total + score)
        if total > limit:
            total = 0.0
            alarms.append(at)
    return np.array(alarms, int)


def _hotelling_alarms(normal, stream, limits, size=10):
    """For each limit, where T² of the last `size` samples passes it; an alarm empties the window."""
    means = np.lib.stride_tricks.sliding_window_view(stream - normal.mean(axis=0), size, axis=0).mean(axis=2)
    squares = size * np.einsum("ij,jk,ik->i", means, np.linalg.inv(np.cov(normal.T)), means)
    found = []
    for limit in limits:
        alarms = [-size]
        for at in np.flatnonzero(squares > limit) + size - 1:
            if at >= alarms[-1] + size:
                alarms.append(at)
        found.append(np.array(alarms[1:], int))
    return found


def sequential(data):
    """Per subject, 1,000 held-out walking samples and then jogging. Each method's limit is swept."""
    found = {}
    for case in load(data, ["wrist"])["wrist"]:
        (baseline,), walking, jogging = case.baseline, case.later[0][0], case.later[1][0]
        stream = np.concatenate([walking, jogging[600:]])
        for name, features in (
            ("Wasserstein CUSUM, raw", "raw"),
            ("Wasserstein CUSUM, differences", "differences"),
        ):
            options = {
                "test": "wasserstein",
                "features": features,
                "threshold": "bound",
                "max_reference": 100,
            }
            model = streamdet.fit(baseline, jogging[:600], 1 + (features != "raw"), 1, **options)
            scores = [0.0] * (model.window - 1) + [d.statistic for d in model.detector().push(stream)]
            found.setdefault(name, []).append([_cusum_alarms(scores, h) for h in np.geomspace(0.5, 100, 16)])
        found.setdefault("Hotelling's T²", []).append(
            _hotelling_alarms(baseline, stream, np.geomspace(5, 3000, 16))
        )
    curves = {}
    for name, subjects in found.items():
        by_limit = list(zip(*subjects, strict=True))
        false = [np.mean([(alarms < 1000).sum() for alarms in each]) for each in by_limit]
        delay = [
            np.mean([min([*alarms[alarms >= 1000], 1600]) - 999 for alarms in each]) for each in by_limit
        ]
        curves[name] = false, delay
    return curves


def _draw(axes, title, sizes, curves):
    print(f"\n{title}; windows {sizes}")
    for name, draws in curves.items():
        mean = np.mean(draws, axis=0)
        print(f"  {name}: {np.round(mean, 3).tolist()}")
        axes.plot(sizes, mean, "o--" if name.endswith("type I") else "o-", label=name, markersize=4)
    top = 1.45 * axes.get_ylim()[1] if axes.get_ylim()[1] < 0.6 else None  # room for the legend
    axes.set(title=title, xlabel="window length (samples)", ylabel="error", ylim=(-0.03, top))
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with wisdm685/ and board/")
    parser.add_argument("--out", type=Path, default=Path("docs/images"))
    options, random = parser.parse_args(), np.random.default_rng(0)
    options.out.mkdir(parents=True, exist_ok=True)

    figure = Figure(figsize=(11, 7.5), layout="constrained")
    panels = figure.subplots(2, 2).ravel()
    _draw(panels[0], "Bayesian, simulated, d = 20", *bayesian(random))
    _draw(panels[1], "Neyman–Pearson, simulated, d = 4", *neyman_pearson(random))
    _draw(panels[2], "Bayesian, walking against jogging", *real_bayesian(random, options.data))
    _draw(panels[3], "Neyman–Pearson, one walker against another", *real_neyman_pearson(random, options.data))
    figure.savefig(options.out / "error-against-window.png", dpi=80)

    figure = Figure(figsize=(7, 4.2), layout="constrained")
    axes = figure.subplots()
    for name, (false, delay) in sequential(options.data).items():
        print(f"\n{name}: (false alarms, delay) {np.round([false, delay], 2).T.tolist()}")
        axes.plot(false, delay, "o-", label=name, markersize=4)
    axes.set_xscale("symlog", linthresh=0.1)
    axes.set(yscale="log", xlim=(-0.01, 30), title="Walking to jogging, at the wrist")
    axes.set(xlabel="false alarms per 1,000 samples", ylabel="mean delay (samples)")
    axes.legend(frameon=False)
    axes.grid(alpha=0.3)
    figure.savefig(options.out / "cusum-delay.png", dpi=80)


if __name__ == "__main__":
    main()
