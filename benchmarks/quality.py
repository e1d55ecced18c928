"""Detection quality under default settings, beside a z-score, river's ADWIN and alibi-detect.

python -m benchmarks.quality DATA [--alibi PYTHON]
"""

import argparse
import collections
from pathlib import Path

import numpy as np

import streamdet
from benchmarks import peers
from benchmarks.protocols import PROTOCOLS
from streamdet.evaluation.baseline import fit_zscore

ALIBI_WINDOWS = 20  # per figure: a window takes it about a second


def _replayed(model, case):
    return [np.array([d.decision != "H0" for d in model.detector().push(x)]) for _, x, _ in case.tests]


def ours(case):
    return _replayed(streamdet.fit(case.normal, case.fault, case.window, case.hop, 0.01), case)


def zscore(case):
    return _replayed(fit_zscore([case.normal], case.window, case.hop), case)


def adwin(case):
    """One ADWIN per channel, warmed on the baseline. A window is H1 when one fires within it.

    ADWIN forgets, so on a recording that is changed throughout, every window after it fires counts as caught.
    """
    import copy

    from river.drift import ADWIN

    warm = [ADWIN() for _ in case.normal.T]
    for detector, line in zip(warm, case.normal.T.tolist(), strict=True):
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


def pooled(cases, decide):
    """For each figure, the decisions and truths of all its windows."""
    figures = collections.defaultdict(list)
    for case in cases:
        for (figure, _, truth), said in zip(case.tests, decide(case), strict=True):
            columns = np.broadcast_arrays(said, truth, case.confirming)
            figures[case.protocol, figure].append(np.array(columns, bool))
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
    request = [{"normal": case.normal[-1200:].tolist(), "windows": [w.tolist()]} for _, case, w, _ in chosen]
    figures = collections.defaultdict(list)
    for (key, case, _, changed), said in zip(
        chosen, peers.run(python, "alibi_decisions", request), strict=True
    ):
        figures[key].append((said[0], changed, case.confirming))
    return {key: np.array(rows, bool).T for key, rows in figures.items()}


def figure_text(figure, said, truth):
    if not len(said):
        return ""
    if figure == "F1":
        return f"{2 * (said & truth).sum() / (said.sum() + truth.sum()):.3f} at {said[~truth].mean():.1%}"
    return f"{(said != truth if figure == 'error' else said).mean():.1%}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder with wrist/, bearing/ and skab/")
    parser.add_argument("--alibi", metavar="PYTHON", help="an interpreter that has alibi-detect and torch")
    parser.add_argument("--only", nargs="+", choices=PROTOCOLS, default=list(PROTOCOLS))
    parser.add_argument(
        "--choosing", action="store_true", help="only streamdet, without the confirming cases"
    )
    options = parser.parse_args()
    cases = [case for name in options.only for case in PROTOCOLS[name](options.data)]
    cases = [case for case in cases if not (options.choosing and case.confirming)]
    others = {} if options.choosing else {"z-score": pooled(cases, zscore), "ADWIN": pooled(cases, adwin)}
    if options.alibi:
        others["alibi-detect"] = alibi(cases, options.alibi)
    header = ["Set", "Figure", "Windows", "streamdet", "choosing half", "confirming half", *others]
    print("|", " | ".join(header), "|\n" + "|---" * len(header) + "|")
    for key, (said, truth, confirming) in pooled(cases, ours).items():
        cells = [(said[part], truth[part]) for part in (slice(None), ~confirming, confirming)]
        cells += [figures[key][:2] for figures in others.values()]
        print("|", " | ".join([*key, f"{len(said):,}", *(figure_text(key[1], *cell) for cell in cells)]), "|")


if __name__ == "__main__":
    main()
