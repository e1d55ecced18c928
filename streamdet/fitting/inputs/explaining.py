"""From recordings to the residuals that their inputs leave."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.engine.spec import Response
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import LeftOut, Recordings, baseline_of
from streamdet.fitting.inputs.departures import find_departures, mean_residuals
from streamdet.fitting.inputs.learning import Learner, write_residuals
from streamdet.fitting.options import Options


def explained(data: Recordings, response: Response) -> Recordings:
    """With the residuals that a detector would have as its samples."""
    residuals = np.empty(data.samples.shape, order="F")
    write_residuals(residuals, data, response, 0, len(residuals))
    return replace(data, samples=residuals, raw=data.recorded.samples, response=response)


def _knees(data: Recordings, response: Response, residuals: Floats, window: int) -> Floats:
    """Each lies at about twice the tolerance of a window's mean, and never within the noise of a sample."""
    deviations = [
        averages.root_mean_square(mean_residuals(data, residuals[:, c], window)) for c in response.outputs
    ]
    knees = constants.FAR * np.maximum(1, 2 * np.array(deviations))
    return np.asarray(knees * np.isin(response.outputs, response.driven))


def _learn(baseline: Recordings, options: Options) -> tuple[Response, Floats, list[LeftOut]]:
    """The tree is grown again without the departures, and without the outputs that only misled it."""
    learner = Learner(baseline, options)
    response = learner.response(amid_stops=True)
    departures = find_departures(baseline, response, learner.residuals(response), options.window)
    learner = Learner(baseline.without(departures), options) if departures else learner
    response = learner.response()
    guiding = np.isin(response.outputs, response.driven + response.vibrating)
    if guiding.any() and not guiding.all():
        learner = Learner(baseline.without(departures), options, guiding)
        response = learner.response()
    residuals = learner.residuals(response)
    departures = find_departures(baseline, response, residuals, options.window)
    knees = _knees(baseline.without(departures), response, residuals, options.window)
    response = replace(response, knees=knees)
    return response, learner.residuals(response) if knees.any() else residuals, departures


def explain(classes: Sequence[Recordings], options: Options) -> list[Recordings]:
    """Each class as its residuals, less its departures from the inputs."""
    options.progress("Learning what the inputs explain", 0.05)
    response, residuals, departures = _learn(baseline_of(classes), options)
    found, first = [], 0
    for data in (each for each in classes if each.normal):
        stop = first + len(data.samples)
        within = (each for each in departures if first <= each.start < stop)
        own = [replace(each, start=each.start - first, stop=each.stop - first) for each in within]
        data = replace(data, samples=residuals[first:stop], raw=data.samples, response=response)
        found.append(data.without(own))
        first = stop
    return found + [explained(each, response) for each in classes if not each.normal]
