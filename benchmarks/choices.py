"""How well the tuned constants carry over to a data set that had no say in them.

Each constant is tried at a lower and a higher value. For each data set in turn, the value is chosen on all
the other sets, and scored on that one. The score is the share of faults caught, less five times any false
alarms beyond 2%; SKAB's F1 has its own allowance.

python -m benchmarks.choices DATA
"""

import argparse
from pathlib import Path
from unittest import mock

import numpy as np

from benchmarks.protocols import PROTOCOLS
from benchmarks.quality import measured, ours, pooled
from benchmarks.timing import table
from streamdet.fitting import constants

# Of each set, every so many cases are used. The steps are odd where a set's protocols take turns.
SETS = {"phone": 1, "wrist": 1, "skab": 1, "plant": 1, "water": 2, "varying": 7, "drift": 4, "setpoints": 3}
TRIED = {
    "INCIDENT_FACTOR": (2.0, 3.5),
    "LINK": (1.5, 2.0),
    "NEIGHBOURS": (3, 8),
    "AS_GOOD": (0.25, 1.0),
    "FOLDS": (6, 16),
    "CREEP": (1.0, 2.0),
    "WANDER": (50.0, 400.0),
    "UNSETTLED": (2.0, 4.0),
    "SKEWNESS": (0.3, 0.6),
    "ODD": (3.5, 6.0),
}


def score(cases):
    caught, excess = [], [0.0]
    for (protocol, figure), windows in pooled(cases, ours).items():
        value, false_alarms = measured(figure, *windows)
        if value is not None:
            caught.append(value)
        if false_alarms is not None and "sitting" not in figure:
            excess.append(false_alarms - {"skab": 0.135, "skab, anomaly-free": 0.05}.get(protocol, 0.02))
    return 100 * (np.mean(caught) - 5 * max(excess))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/quality.md describes")
    folder = parser.parse_args().data
    sets = [[c for c in PROTOCOLS[name](folder) if c.fault is None][::step] for name, step in SETS.items()]
    shipped = [score(cases) for cases in sets]

    def row(name):
        values, scores = [getattr(constants, name), *TRIED[name]], [shipped]
        for value in TRIED[name]:
            with mock.patch.object(constants, name, value):
                scores.append([score(cases) for cases in sets])
        scores = np.array(scores)
        chosen = (scores.sum(axis=1, keepdims=True) - scores).argmax(axis=0)
        lost = scores[0] - scores[chosen, np.arange(len(sets))]
        worst = f"{lost.max():.1f} ({list(SETS)[lost.argmax()]})" if lost.max() > 0 else "0"
        return f"`{name}`", values[0], f"{(chosen == 0).sum()} of {len(sets)}", f"{lost.mean():.1f}", worst

    header = "Constant", "Value", "Chosen without a set", "Mean points lost on that set", "Most"
    table("Leaving one data set out", header, map(row, TRIED))


if __name__ == "__main__":
    main()
