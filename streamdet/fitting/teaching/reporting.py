"""What lessons change in `model.report`."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.engine.spec import Spec
from streamdet.features.cycle import SEGMENTS
from streamdet.fitting import averages, constants
from streamdet.fitting.describing import Columns, Windows, describe
from streamdet.fitting.sensitivity import GAINS, SHIFTS, least_watched, needed, ranges_of, reported
from streamdet.fitting.teaching.conditions import lines_of
from streamdet.fitting.teaching.examples import Examples
from streamdet.fitting.teaching.judging import Judge
from streamdet.model import Contents
from streamdet.model.memory import spread_evenly


def levels_and_deviations(spec: Spec, columns: Columns, means: Floats) -> tuple[Floats, Floats]:
    """Windows × channels of each, in the sensors' units. They are NaN where no feature tells them."""
    levels, deviations = np.full((2, len(means), len(spec.channels)), np.nan)
    own = (columns.levels & ~columns.relative) | columns.length
    levels[:, columns.channel[own]] = means[:, own] / columns.gain[own] + columns.offset[own]
    own = columns.variances & ~columns.relative
    variances = np.maximum(0, np.exp(means[:, own]) - columns.floor[own])
    deviations[:, columns.channel[own]] = np.sqrt(variances) / columns.gain[own]
    if columns.curves.any():
        curves = (means / columns.gain)[:, columns.curves].reshape(len(means), -1, SEGMENTS)
        deviations[:, :-1] = curves.std(axis=2)
    return levels, deviations


class Sensitivity:
    """The changes of `fitting.sensitivity`, made in summaries and not in samples."""

    def __init__(self, spec: Spec, columns: Columns) -> None:
        self._spec, self._columns, self._judge = spec, columns, Judge(spec, columns)
        self._ranges = ranges_of(np.reshape(spec.extremes, (2, -1)))
        self._channels = least_watched(spec, spec.regimes[0], self._ranges)
        # Levels and relations are linear, so a steady signal shows how far each moves with a channel.
        steady = np.tile(spec.extremes[: len(spec.channels)], (1 + len(self._channels), 1))
        units = np.ones(len(self._ranges))
        if spec.response:  # The frames describe residuals.
            units[list(spec.response.outputs)] = spec.response.scatters
        steady[1 + np.arange(len(self._channels)), self._channels] += (self._ranges / units)[self._channels]
        starts = spec.window * np.arange(len(steady))
        rows = describe(np.repeat(steady, spec.window, axis=0), starts, columns, spec.window).means
        self._slopes = (rows[1:] - rows[0]) * columns.levels

    def _changed(self, means: Floats, steps: np.ndarray) -> Floats:
        """Changes × windows × columns: the gain and then each channel's shift, at these `steps` of size."""
        floor, energies = self._columns.floor, self._columns.energies
        variances = np.maximum(0, np.exp(means[:, energies]) - floor[energies])
        louder = means.copy()
        louder[:, energies] = np.log(variances * (1 + GAINS[steps[0], None]) ** 2 + floor[energies])
        louder[:, self._columns.curves] *= 1 + GAINS[steps[0], None]
        return np.concatenate([louder[None], means + SHIFTS[steps[1:], None] * self._slopes[:, None]])

    def __call__(self, windows: Windows) -> dict[str, Any]:
        probes = spread_evenly(len(windows.starts), constants.PROBES)
        means, shape = windows.means[probes], (1 + len(self._channels), len(probes))
        spreads = np.tile(windows.spreads[probes], (shape[0], 1))
        low, high = np.zeros(shape, np.int64), np.full(shape, len(GAINS))
        while (low < high).any():
            middle = np.minimum((low + high) // 2, len(GAINS) - 1)
            caught = self._judge(np.concatenate(self._changed(means, middle)), spreads).reshape(shape) > 1
            low, high = np.where(caught, low, middle + 1), np.where(caught, middle, high)
        gain, *shifts = np.sort(high)[:, -needed(len(probes))]
        return reported(self._spec, gain, dict(zip(self._channels, shifts, strict=True)), self._ranges)


def _of_lesson(
    earlier: Mapping[str, Any], examples: Examples, windows: Windows | None, spec: Spec, columns: Columns
) -> dict[str, Any]:
    """The counts are over all lessons of this name, and the other figures are the latest one's."""
    if spec.response:
        samples = lines_of(examples, spec.response)[: len(spec.channels)].T
        figures = averages.moments(samples, 0)
    else:
        assert windows
        figures = np.median(levels_and_deviations(spec, columns, windows.means), axis=1)
    level, deviation = np.nan_to_num(figures).tolist()
    count = max(round(windows.effective) if windows else 0, len(examples.past.means) if examples.past else 0)
    return {
        "lessons": earlier.get("lessons", 0) + 1,
        "windows": earlier.get("windows", 0) + count,
        "level": level,
        "deviation": deviation,
    }


def after_lesson(
    contents: Contents[Spec],
    columns: Columns,
    examples: Examples,
    windows: Windows | None,
    changed: Mapping[int, Windows],
) -> dict[str, Any]:
    """`changed` has the windows of each regime of the baseline that the lesson has changed, by its place.

    A lesson that only widens the range of the inputs has no `windows`, and is judged as the baseline is.
    """
    spec, report, key = contents.spec, contents.report, (examples.name, examples.normal)
    names = {(each["name"], each["normal"]): each for each in report.get("lessons", ())}
    entry = {"name": examples.name, "normal": examples.normal}
    entry = names[key] = entry | _of_lesson(names.pop(key, {}), examples, windows, spec, columns)
    regimes, sensitivity = list(report["regimes"]), list(report["sensitivity"])
    if examples.normal:
        catches = Sensitivity(spec, columns)
        entry["sensitivity"] = catches(windows) if windows else sensitivity[0]
        for place, own in changed.items():  # The normal regimes come first, as they do in the report.
            regimes[place] = regimes[place] | {"balls": len(spec.regimes[place].centres)}
            sensitivity[place] = catches(own)
    # Names that have left the memory leave the report too, so that it is bounded.
    remembered = {each.name for each in contents.lessons}.union(*(each.labels for each in spec.regimes))
    lessons = [each for each in names.values() if each is entry or each["name"] in remembered]
    return report | {"regimes": regimes, "sensitivity": sensitivity, "lessons": lessons}
