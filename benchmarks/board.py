"""The board: one protocol on fourteen real and public machines, beside a textbook detector.

python -m benchmarks.board DATA [SET ...]
"""

import argparse
import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from scipy.stats import rankdata

import streamdet
from benchmarks.textbook import Mahalanobis
from benchmarks.timing import table

REVIEW = 20  # windows between an operator's looks


@dataclass
class Case:
    baseline: list  # separate recordings
    later: list  # (samples, labels), where a sample's label is 0 if healthy, 1 if faulty and −1 if unscored
    window: int
    rate: float | None


def load(folder, names=(), protocol="alone"):
    """The cases of each set."""
    sets = {}
    for name, entries in json.loads((folder / "board" / "cases.json").read_text()).items():
        entries = [entry for entry in entries if protocol in entry["protocols"]]
        if not entries or (names and name not in names):
            continue
        with np.load(folder / "board" / f"{name}.npz") as stored:
            cuts, rate = stored["ends"][:-1], float(stored["rate"]) if "rate" in stored else None
            samples, labels = np.split(stored["x"].astype(np.float64), cuts), np.split(stored["label"], cuts)
        sets[name] = [
            Case(
                [samples[at] for first, stop in entry["train"] for at in range(first, stop)],
                [(samples[at], labels[at]) for first, stop in entry["test"] for at in range(first, stop)],
                entry["window"],
                rate,
            )
            for entry in entries
        ]
    return sets


def fitted(case, **options):
    return streamdet.fit(
        [each for each in case.baseline if len(each) >= case.window], window=case.window, **options
    )


def worn_bearing(path):
    """A model of the first tenth of a bearing's life, all its captures, and how many the model has seen."""
    captures = np.load(path)["captures"] * 0.002
    first = max(20, len(captures) // 10)
    return streamdet.fit(captures[:first], window=2560, rate=25_600), captures, first


def said(model, samples, time=None):
    return np.array([each.decision for each in model.detector().push(samples, time)], str)


def scores_of(decisions):
    """They pass 1 just where the decision is not H0, so an invalid window counts as flagged."""
    ratios = np.nan_to_num([each.statistic / each.threshold for each in decisions])
    return np.where([each.decision == "H0" for each in decisions], ratios.clip(max=1), ratios.clip(min=1.001))


def _scorer(model):
    return model.window, lambda samples: scores_of(model.detector().push(samples))


def given_window(case, **options):
    return _scorer(fitted(case, **options))


def automatic_window(case):
    return _scorer(streamdet.fit(case.baseline, rate=case.rate))


def textbook(case):
    return case.window, Mahalanobis(case.baseline, case.window).scores


def rates(scores, labels):
    """The shares of healthy and of faulty windows that are flagged, and the area under the ROC curve.

    `labels` are windows × samples. A window is healthy if all its samples are, and faulty if half are.
    """
    healthy, faulty = scores[(labels == 0).all(axis=1)], scores[(labels == 1).mean(axis=1) >= 0.5]
    wins = rankdata([*faulty, *healthy])[: len(faulty)].sum() - len(faulty) * (len(faulty) + 1) / 2
    return np.mean(healthy > 1), np.mean(faulty > 1), wins / len(faulty) / len(healthy)


def _window_labels(case, window):
    return np.concatenate(
        [labels[: len(labels) // window * window].reshape(-1, window) for _, labels in case.later]
    )


def figures(method, case):
    window, scorer = method(case)
    scores = [scorer(samples) for samples, _ in case.later if len(samples) >= window]
    return rates(np.concatenate(scores), _window_labels(case, window))


def taught(case):
    """The figures and the lessons, when each healthy stretch with three or more flagged windows is taught."""
    model, window, scores, lessons = fitted(case), case.window, [], 0
    for samples, labels in case.later:
        detector, whole = model.detector(), len(samples) // window * window
        for first in range(0, whole, REVIEW * window):
            stretch = slice(first, min(whole, first + REVIEW * window))
            scores.append(scores_of(detector.push(samples[stretch])))
            if (scores[-1] > 1).sum() >= 3 and not labels[stretch].any():
                lessons += 1
                model = streamdet.refit(model, normal={f"lesson {lessons}": samples[stretch]})
                detector = model.detector()
    return *rates(np.concatenate(scores), _window_labels(case, window)), lessons


def measure(method, sets):
    """Sets × the three figures. A set's figure is the mean over its cases."""
    return np.array([np.mean([figures(method, case) for case in cases], axis=0) for cases in sets.values()])


def cell(figures):
    false_alarms, caught, area = figures
    return f"{100 * false_alarms:.1f}%, {100 * caught:.1f}%, {area:.3f}"


def data_parser(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder that docs/quality.md describes")
    return parser


def main():
    parser = data_parser(__doc__)
    parser.add_argument("sets", nargs="*")
    options = parser.parse_args()
    sets = load(options.data, options.sets)
    methods = {"streamdet": given_window, 'With `window="auto"`': automatic_window, "Textbook": textbook}
    found = np.stack([measure(method, sets) for method in methods.values()], axis=1)
    rows = {
        **dict(zip(sets, found, strict=True)),
        "**Mean**": found.mean(axis=0),
        "**Median**": np.median(found, axis=0),
    }
    table(
        "False alarms, faults caught, area",
        ("Set", *methods),
        ((name, *map(cell, row)) for name, row in rows.items()),
    )
    if sets := load(options.data, options.sets, "taught"):
        rows = {
            name: np.mean([(*figures(given_window, case), *taught(case)) for case in cases], axis=0)
            for name, cases in sets.items()
        }
        rows["**Mean**"] = np.mean(list(rows.values()), axis=0)
        cells = ((name, cell(row[:3]), cell(row[3:6]), f"{row[6]:.1f}") for name, row in rows.items())
        table("With lessons", ("Set", "Left alone", "Taught", "Lessons"), cells)


if __name__ == "__main__":
    main()
