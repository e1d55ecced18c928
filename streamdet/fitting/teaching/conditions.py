"""Lessons for a model with inputs. Their new ranges get a second tree, and the baseline's stays as it is."""

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.engine.response import Sheet
from streamdet.engine.spec import Response, Spec
from streamdet.fitting import constants
from streamdet.fitting.inputs.learning import explained, taught_tree
from streamdet.fitting.inputs.trees import affordable_samples
from streamdet.fitting.options import Options
from streamdet.fitting.teaching.examples import Examples
from streamdet.model import Contents
from streamdet.model.memory import fair_shares, spread_evenly


def lines_of(examples: Examples, response: Response) -> Floats:
    """Lines × a bounded number of the lesson's samples, which may lack values."""
    data, past, parts = examples.data, examples.past, []
    if data:
        parts.append(data.lines(response.calendar, data.starts(1, 1, constants.RESPONSE_SAMPLES)))
    if past:
        parts.append(past.samples.reshape(-1, response.lines).T)
    return np.concatenate(parts, axis=1)


def _with_ranges(
    contents: Contents[Spec], response: Response, lines: Floats, options: Options
) -> Contents[Spec]:
    lines = lines[:, np.isfinite(lines).all(axis=0)]
    # The ends of the baseline's own ranges lie this far beyond its boxes.
    if not lines.size or Sheet.of(response, lines).distances.max() < constants.BRIEF:
        return contents
    is_new = Sheet.of(replace(response, trees=response.trees[:1]), lines).distances > 0
    # A few new samples need the familiar ones beside them, to show the slopes.
    every = [*contents.unfamiliar, lines[:, is_new] if is_new.sum() >= constants.NEIGHBOURS else lines]
    most = affordable_samples(len(response.inputs), len(response.outputs)) // 2
    shares = fair_shares([each.shape[1] for each in every], most).tolist()
    kept = [each[:, spread_evenly(each.shape[1], n)] for each, n in zip(every, shares, strict=True) if n]
    trees = response.trees[0], taught_tree(np.concatenate(kept, axis=1), contents.spec, options)
    spec = replace(contents.spec, response=replace(response, trees=trees))
    return replace(contents, spec=spec, unfamiliar=tuple(kept))


def under_inputs(
    contents: Contents[Spec], examples: Examples, options: Options
) -> tuple[Contents[Spec], Examples]:
    """The model with the lesson's ranges of inputs added, and the lesson as that model's residuals."""
    if not (response := contents.spec.response):
        return contents, examples
    past = examples.past
    if past:  # A summary from beyond the range holds the errors of extrapolation, so only its samples serve.
        distances = Sheet.of(response, past.samples.reshape(-1, response.lines).T).distances
        past = past.only(distances.reshape(len(past.samples), -1).max(axis=1) < constants.BRIEF)
    if examples.normal:
        contents = _with_ranges(contents, response, lines_of(examples, response), options)
    data = examples.data and explained(examples.data, contents.spec.response or response)
    return contents, replace(examples, data=data, past=past)
