"""How well the tuned constants carry over to a data set that had no say in them.

Each constant is tried at a lower and a higher value. For each set of the board in turn, every value is chosen
on the other sets alone, and the set is then scored with all those choices together.

python -m benchmarks.choices DATA
"""

from unittest import mock

import numpy as np

from benchmarks import board
from benchmarks.timing import table
from streamdet.fitting import constants

TRIED = {
    "ENERGY_CHANGE": (0.25, 0.5),
    "PART_CHANGE": (0.7, 1.4),
    "CORRELATION_CHANGE": (0.05, 0.12),
    "LEVEL_CHANGE": (0.13, 0.3),
    "LEVEL_DRIFT": (8.0, 18.0),
    "OTHER_DRIFT": (1.0, 3.0),
    "MARGIN": (1.15, 1.45),
    "NEIGHBOURS": (32, 128),
    "FOLDS": (6, 12),
    "USUAL_STEPS": (0.5, 0.75),
    "FAR": (3.0, 6.0),
    "BRIEF": (0.03, 0.08),
    "STUCK_FACTOR": (5, 20),
    "PROCESS_WINDOW": (24, 54),
    "ENOUGH_WINDOWS": (8, 20),
}
OF_THE_WINDOW = ("PROCESS_WINDOW", "ENOUGH_WINDOWS")
POINTS = np.array([-300, 100, 0])  # A percent of false alarms costs as much as three percent of the faults.


def measured(method, sets, **values):
    with mock.patch.multiple(constants, **values):
        return board.measure(method, sets)


def main():
    sets = board.load(board.data_parser(__doc__).parse_args().data)
    shipped = {method: board.measure(method, sets) for method in (board.given_window, board.automatic_window)}
    rows, choices = [], {name: {} for name in sets}
    for name, others in TRIED.items():
        method = board.automatic_window if name in OF_THE_WINDOW else board.given_window
        values = getattr(constants, name), *others
        scores = np.array([shipped[method], *(measured(method, sets, **{name: v}) for v in others)]) @ POINTS
        chosen = (scores.sum(axis=1, keepdims=True) - scores).argmax(axis=0)
        for own, place in zip(choices.values(), chosen, strict=True):
            own[name] = values[place]
        counts = ", ".join(f"{values[at]:g}: {np.count_nonzero(chosen == at)}" for at in np.argsort(values))
        means = ", ".join(f"{scores[at].mean():.1f}" for at in np.argsort(values))
        rows.append((f"`{name}`", values[0], counts, means))
    table("Leaving one set out", ("Constant", "Value", "Times chosen", "Mean points"), rows)
    found = np.concatenate([measured(board.given_window, {n: sets[n]}, **choices[n]) for n in sets])
    table(
        "Each set, with the values that the others chose",
        ("Over sets", "False alarms, faults caught, area"),
        (("Mean", board.cell(found.mean(axis=0))), ("Median", board.cell(np.median(found, axis=0)))),
    )


if __name__ == "__main__":
    main()
