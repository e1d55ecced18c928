"""From recordings to the residuals that their inputs leave."""

from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.engine.spec import Response
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings, baseline_of
from streamdet.fitting.inputs.departures import Departure, find_departures, mean_residuals, without
from streamdet.fitting.inputs.learning import Learnt, write_residuals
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


def _learn(baseline: Recordings, options: Options) -> tuple[Response, Floats, list[Departure]]:
    """The tree is grown again without the departures, and without the outputs that only misled it."""
    learnt = Learnt(baseline, options)
    response = learnt.response(amid_stops=True)
    departures = find_departures(baseline, response, learnt.residuals(response), options.window)
    learnt = Learnt(without(baseline, departures), options) if departures else learnt
    response = learnt.response()
    guiding = np.isin(response.outputs, response.driven + response.vibrating)
    if guiding.any() and not guiding.all():
        learnt = Learnt(without(baseline, departures), options, guiding)
        response = learnt.response()
    residuals = learnt.residuals(response)
    departures = find_departures(baseline, response, residuals, options.window)
    knees = _knees(without(baseline, departures), response, residuals, options.window)
    response = replace(response, knees=knees)
    return response, learnt.residuals(response) if knees.any() else residuals, departures


def explain(classes: Sequence[Recordings], options: Options) -> list[tuple[Recordings, list[Departure]]]:
    """Each class as its residuals, less its departures from the inputs; and those departures."""
    response, residuals, departures = _learn(baseline_of(classes), options)
    found, first = list[tuple[Recordings, list[Departure]]](), 0
    for data in (each for each in classes if each.normal):
        stop = first + len(data.samples)
        within = (each for each in departures if first <= each.start < stop)
        own = [replace(each, start=each.start - first, stop=each.stop - first) for each in within]
        data = replace(data, samples=residuals[first:stop], raw=data.samples, response=response)
        found.append((without(data, own), own))
        first = stop
    return found + [(explained(each, response), []) for each in classes if not each.normal]
