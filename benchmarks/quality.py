"""Detection quality under default settings, beside a z-score, river's ADWIN, PCA and alibi-detect.

python -m benchmarks.quality DATA [--alibi PYTHON]
"""

import argparse
import collections
from pathlib import Path

import numpy as np
from scipy import stats

import streamdet
from benchmarks import peers
from benchmarks.protocols import PROTOCOLS
from streamdet.evaluation.baseline import fit_zscore

ALIBI_WINDOWS = 20  # per figure: a window takes it about a second


def _replayed(model, case):
    """For each window, whether it is flagged. An invalid one is a false alarm if healthy, and else a miss."""
    flagged = []
    for _, samples, truth in case.tests:
        said = np.array([each.decision for each in model.detector().push(samples)], str)
        flagged.append(np.where(np.equal(truth, 1), said == "H1", said != "H0"))
    return flagged


def ours(case):
    return _replayed(streamdet.fit(case.normal, case.fault, case.window, case.hop, 0.01), case)


def zscore(case):
    return _replayed(fit_zscore(case.normal, case.window, case.hop), case)


def adwin(case):
    """One ADWIN per channel, warmed on the baseline. A window is H1 when one fires within it.

    ADWIN forgets, so on a recording that is changed throughout, every window after it fires counts as caught.
    """
    import copy

    from river.drift import ADWIN

    normal = np.concatenate(case.normal)
    warm = [ADWIN() for _ in normal.T]
    for detector, line in zip(warm, normal.T.tolist(), strict=True):
        for value in line:
            detector.update(value)
    decisions = []
    for _, samples, truth in case.tests:
        fired = np.zeros(len(samples) + 1, int)
        for detector, line in zip(copy.deepcopy(warm), samples.T.tolist(), strict=True):
            for at, value in enumerate(line, 1):
                detector.update(value)
                fired[at] += detector.drift_detected
        total, ends = np.cumsum(fired), np.arange(case.window, len(samples) + 1, case.hop)
        decisions.append(total[ends] > (0 if truth is True else total[ends - case.window]))
    return decisions


def pca(case):
    """Hotelling's T² and Q of each window's mean, on the components that hold 90% of the variance.

    T² has the limit of its F distribution, and Q the scaled χ² with the baseline's moments.
    """

    def means(samples):
        sums = np.cumsum(np.vstack([np.zeros_like(samples[:1]), samples]), axis=0)
        return (sums[case.window :] - sums[: -case.window]) / case.window

    normal = means(np.concatenate(case.normal))
    centre, unit = normal.mean(axis=0), np.where(normal.std(axis=0) > 1e-9, normal.std(axis=0), 1)
    variances, axes = np.linalg.eigh(np.cov(((normal - centre) / unit).T))
    kept = np.cumsum(variances) > 0.1 * variances.sum()

    def figures(rows):
        scores = (rows - centre) / unit @ axes
        return (scores[:, kept] ** 2 / variances[kept]).sum(axis=1), (scores[:, ~kept] ** 2).sum(axis=1)

    count, size, q = len(normal) / case.window, kept.sum(), figures(normal)[1]
    t_limit = size * (count**2 - 1) / (count * (count - size)) * stats.f.isf(0.005, size, count - size)
    q_limit = q.var() / (2 * q.mean()) * stats.chi2.isf(0.005, 2 * q.mean() ** 2 / q.var())
    tested = (figures(means(samples)[:: case.hop]) for _, samples, _ in case.tests)
    return [(t > t_limit) | (q > q_limit) for t, q in tested]


def pooled(cases, decide):
    """For each figure, the decisions and truths of all its windows."""
    figures = collections.defaultdict(list)
    for case in cases:
        for (figure, _, truth), said in zip(case.tests, decide(case), strict=True):
            figures[case.protocol, figure].append(np.array(np.broadcast_arrays(said, truth), int))
    return {key: np.concatenate(parts, axis=1) for key, parts in figures.items()}


def alibi(cases, python):
    """Like `pooled`, on a seeded sample of each figure's windows, against 1,200 baseline samples."""
    windows = collections.defaultdict(list)
    for case in cases:
        for figure, samples, truth in case.tests:
            starts = np.arange(0, len(samples) - case.window + 1, case.hop)
            for start, changed in zip(starts, np.broadcast_to(truth, len(starts)), strict=True):
                windows[case.protocol, figure].append((case, samples[start : start + case.window], changed))
    random = np.random.default_rng(0)
    chosen = [
        (key, *each[i])
        for key, each in windows.items()
        for i in random.permutation(len(each))[:ALIBI_WINDOWS]
    ]
    request = [
        {"normal": np.concatenate(case.normal)[-1200:].tolist(), "windows": [w.tolist()]}
        for _, case, w, _ in chosen
    ]
    figures = collections.defaultdict(list)
    for (key, _, _, changed), said in zip(chosen, peers.run(python, "alibi_decisions", request), strict=True):
        figures[key].append((said[0], changed))
    return {key: np.array(rows, int).T for key, rows in figures.items() if key[1] != "S"}


def _attack_score(said, attacked, false_alarms):
    """The mean of balanced accuracy and of 1 − the mean share of an attack that passes unnoticed."""
    attacks = np.flatnonzero(np.diff([False, *attacked, False])).reshape(-1, 2)
    delays = [np.argmax([*said[start:end], True]) / (end - start) for start, end in attacks]
    return ((said[attacked].mean() + 1 - false_alarms) / 2 + 1 - np.mean(delays)) / 2


def measured(figure, said, truth):
    """(the figure, the false-alarm rate), each None where these windows do not give it."""
    said, changed = said > 0, truth == 1
    false_alarms = said[truth == 0].mean() if (truth == 0).any() else None
    if figure == "F1":
        return 2 * (said & changed).sum() / (said.sum() + changed.sum()), false_alarms
    if figure == "S":
        return _attack_score(said, changed, false_alarms), false_alarms
    if figure == "error":
        return (said != changed).mean(), None
    return said.mean() if changed.any() else None, false_alarms


def figure_text(figure, said, truth):
    value, false_alarms = measured(figure, said, truth)
    if value is None or false_alarms is None:
        return f"{false_alarms if value is None else value:.1%}"
    return f"{value:.3f} at {false_alarms:.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that docs/quality.md describes")
    parser.add_argument("--alibi", metavar="PYTHON", help="an interpreter that has alibi-detect and torch")
    parser.add_argument("--only", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument("--alone", action="store_true", help="without the rivals")
    options = parser.parse_args()
    cases = [case for name in options.only for case in PROTOCOLS[name](options.data)]
    columns = {"streamdet": pooled(cases, ours)}
    if not options.alone:
        plants = [case for case in cases if case.protocol.startswith(("plant", "water"))]
        columns |= {
            "z-score": pooled(cases, zscore),
            "ADWIN": pooled(cases, adwin),
            "PCA": pooled(plants, pca),
        }
    if options.alibi:
        columns["alibi-detect"] = alibi(cases, options.alibi)
    header = ["Set", "Figure", "Windows", *columns]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for key, (said, _) in columns["streamdet"].items():
        cells = [figure_text(key[1], *figures[key]) if key in figures else "" for figures in columns.values()]
        print("|", " | ".join([*key, f"{len(said):,}", *cells]), "|")


if __name__ == "__main__":
    main()
