"""Learning a `Response`: its tree, which outputs that explains, and the residuals that it leaves."""

import itertools
from collections.abc import Sequence

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.response import Sheet, tables_of
from streamdet.engine.spec import Response, Spec, Tree
from streamdet.errors import FitError
from streamdet.fitting import averages, constants, sensors
from streamdet.fitting.classes import LeftOut, Recordings, baseline_of
from streamdet.fitting.inputs.departures import find_departures, mean_residuals
from streamdet.fitting.inputs.rests import with_rests_kept
from streamdet.fitting.inputs.trees import affordable_samples, grow_tree, pruned, sizes_of
from streamdet.fitting.options import Options
from streamdet.signals.plant_clock import period_of

_AT_ONCE = 2**14  # samples, whose sheet stays in the cache


def _write_residuals(out: Floats, data: Recordings, response: Response, start: int, stop: int) -> None:
    tables = tables_of(response)
    for first in range(start, stop, _AT_ONCE):
        rows = slice(first, min(first + _AT_ONCE, stop))
        out[rows] = Sheet(tables, data.lines(response.calendar, rows), response.channels).residuals()


def explained(data: Recordings, response: Response) -> Recordings:
    """With the residuals that a detector would have as its samples."""
    residuals = np.empty(data.samples.shape, order="F")
    _write_residuals(residuals, data, response, 0, len(residuals))
    return replace(data, samples=residuals, raw=data.recorded.samples, response=response)


def _sampled_rows(data: Recordings, most: int, options: Options) -> Integers:
    """Up to about `most` samples with no missing value, among which are the extremes of the inputs."""
    complete = np.flatnonzero(~np.isnan(data.samples.sum(axis=1)))
    chosen = data.starts(1, 1, most * len(data.samples) // max(1, len(complete)), options.random)
    if len(chosen := chosen[np.isin(chosen, complete)]) < constants.FOLDS * constants.LEAF_SAMPLES:
        raise FitError(
            f"{data.title} has only {len(chosen):,} samples with a value for every channel, too few to learn "
            "what the inputs explain: record for longer, or leave out a channel that lacks values"
        )
    lines = (data.samples[complete, c] for c in options.inputs)
    ends = [complete[place] for line in lines for place in (line.argmin(), line.argmax())]
    return np.union1d(chosen, np.array(ends, np.int64))


def _sweeps(levels: Floats) -> int:
    """How often they went from the lowest third of their range to the highest, or back."""
    low, high = np.quantile(levels, [constants.BRIEF, 1 - constants.BRIEF])
    sides = np.digitize(levels, np.linspace(low, high, 4)[1:3])
    return int(np.count_nonzero(np.diff(sides[sides != 1])))


def _vibrating(data: Recordings, response: Response, follows: np.ndarray, options: Options) -> np.ndarray:
    """By output, whether it swings in most windows, and not because its level `follows` the inputs."""
    found = np.isin(response.outputs, sensors.vibrating_channels(data, options))
    length = max(4, options.window)
    starts = data.starts(length, length, max(constants.PROBES, constants.RESPONSE_SAMPLES // length))
    lines = data.lines(response.calendar, (starts[:, None] + np.arange(length)).ravel())
    sheet = Sheet.of(response, lines)
    for o in np.flatnonzero(found & follows):
        line, level = lines[response.outputs[o]], sheet.expected(response.outputs[o])[0]
        own, of_inputs, rest = averages.variance(np.reshape([line, level, line - level], (3, -1, length)), 2)
        found[o] = np.nanmedian(own) > 0 and np.nansum(of_inputs) < np.nansum(rest)
    return found


class _Learner:
    """A tree that is grown on the pieces of `data`. Only the `guiding` outputs decide its splits."""

    def __init__(self, data: Recordings, options: Options, guiding: np.ndarray | None = None) -> None:
        self._data, self._options, channels = data, options, data.samples.shape[1]
        inputs = (*options.inputs, *((channels, channels + 1) if options.calendar else ()))
        self._outputs = outputs = [c for c in range(channels) if c not in inputs]
        self._sizes = sizes_of(data.extremes)
        self._rows = _sampled_rows(data, affordable_samples(len(inputs), len(outputs)), options)
        lines = self._lines = data.lines(options.calendar, self._rows)
        if options.calendar:
            lines = with_rests_kept(lines, options.inputs, self._sizes, options.random)
        self._grown = grow_tree(lines, inputs, outputs, self._sizes, guiding)

    def _expected(self, response: Response, lines: Floats) -> tuple[Floats, Floats]:
        """The levels and the scatters, each as outputs × samples."""
        sheet = Sheet.of(response, lines)
        levels, scatters = np.array([sheet.expected(c)[:2] for c in self._outputs]).swapaxes(0, 1)
        return levels, scatters

    def _held_out_errors(self, response: Response) -> Floats:
        blocks = zip(self._grown.held_out, np.split(self._lines, self._grown.firsts[1:], axis=1), strict=True)
        levels = [self._expected(replace(response, trees=(tree,)), lines)[0] for tree, lines in blocks]
        return np.asarray(self._lines[self._outputs] - np.concatenate(levels, axis=1))

    def response(self, amid_stops: bool = False) -> Response:
        """With no knees yet. While the samples are still `amid_stops`, outliers are not counted as errors."""
        options, outputs, sizes = self._options, self._outputs, self._sizes[self._outputs]
        period = period_of(options.rate) if options.calendar and options.rate else 0.0
        response = replace(self._grown.response, calendar=options.calendar, period=period)
        levels, scatters = self._expected(response, self._lines)
        unexplained = np.mean((scatters if amid_stops else self._held_out_errors(response)) ** 2, axis=1)
        variances = self._lines[outputs].var(axis=1) * (np.ptp(self._lines[outputs], axis=1) > 0)
        is_half_explained = 2 * unexplained < variances
        is_nearly_fixed = constants.FAR**2 * unexplained < variances
        # Where conditions seldom changed, anything that wandered meanwhile seems to follow them.
        is_swept = np.array([_sweeps(each) for each in levels]) >= constants.ENOUGH_SWEEPS
        follows = is_half_explained & (is_swept | is_nearly_fixed | bool(options.calendar) | amid_stops)
        vibrates = _vibrating(self._data, response, follows, options)
        size = np.minimum(abs(levels).max(axis=1), constants.FAR * sizes)
        response = replace(
            response,
            reaches=np.maximum(np.ptp(levels, axis=1), size),
            scatters=np.sqrt(np.mean(scatters**2, axis=1)),
            trend=response.trend * follows[:, None],
            vibrating=tuple(np.compress(vibrates, outputs).tolist()),
            driven=tuple(np.compress(follows & ~vibrates, outputs).tolist()),
            # The calendar alone says when a machine runs, but not how hard it will in another season.
            explained=tuple(np.compress(is_nearly_fixed & is_swept & bool(options.inputs), outputs).tolist()),
        )
        response = replace(response, trees=(self._pruned(response.trees[0], response),))
        scatters = self._expected(response, self._lines)[1]
        return replace(response, scatters=np.sqrt(np.mean(scatters**2, axis=1)))

    def _pruned(self, tree: Tree, response: Response) -> Tree:
        return pruned(tree, response, self._lines[self._outputs].mean(axis=1), self._sizes[self._outputs])

    def residuals(self, response: Response) -> Floats:
        """Of all samples, each block's by planes that were fitted without it."""
        residuals = np.empty(self._data.samples.shape, order="F")
        edges = [0, *self._rows[self._grown.firsts[1:]], len(residuals)]
        for tree, (start, stop) in zip(self._grown.held_out, itertools.pairwise(edges), strict=True):
            own = replace(response, trees=(self._pruned(tree, response),))
            _write_residuals(residuals, self._data, own, start, stop)
        return residuals


def _knees(data: Recordings, response: Response, residuals: Floats, window: int) -> Floats:
    """Each lies at about twice the tolerance of a window's mean, and never within the noise of a sample."""
    deviations = [
        averages.root_mean_square(mean_residuals(data, residuals[:, c], window)) for c in response.outputs
    ]
    knees = constants.FAR * np.maximum(1, 2 * np.array(deviations))
    return np.asarray(knees * np.isin(response.outputs, response.driven))


def _learn(baseline: Recordings, options: Options) -> tuple[Response, Floats, list[LeftOut]]:
    """The tree is grown again without the departures, and without the outputs that only misled it."""
    learner = _Learner(baseline, options)
    response = learner.response(amid_stops=True)
    departures = find_departures(baseline, response, learner.residuals(response), options.window)
    learner = _Learner(baseline.without(departures), options) if departures else learner
    response = learner.response()
    guiding = np.isin(response.outputs, response.driven + response.vibrating)
    if guiding.any() and not guiding.all():
        learner = _Learner(baseline.without(departures), options, guiding)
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


def taught_tree(lines: Floats, spec: Spec, options: Options) -> Tree:
    """For the inputs' ranges that lessons add. Each output stays vibrating, driven or neither."""
    response = spec.response
    assert response
    sizes, outputs = sizes_of(np.reshape(spec.extremes, (2, -1))), list(response.outputs)
    sizes[list(response.inputs)] = response.ranges
    if response.calendar:
        lines = with_rests_kept(lines, response.inputs[:-2], sizes, options.random)
    guiding = np.isin(outputs, response.driven + response.vibrating)
    grown = grow_tree(lines, response.inputs, outputs, sizes, guiding, response.trend)
    return pruned(grown.response.trees[0], response, lines[outputs].mean(axis=1), sizes[outputs])
