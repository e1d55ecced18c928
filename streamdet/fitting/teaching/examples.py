"""What a lesson is made from: samples, summaries of windows whose samples are gone, or both."""

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.detection.detector import Detector, Program
from streamdet.engine.spec import Spec
from streamdet.errors import FitError
from streamdet.fitting import averages, constants
from streamdet.fitting.balls import rough_distances
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import Columns, Windows, chosen_windows
from streamdet.fitting.options import Options
from streamdet.fitting.teaching.judging import Cover, Judge
from streamdet.model.memory import Lesson, packed
from streamdet.signals.plant_clock import with_times
from streamdet.signals.units import format_samples


class Past(msgspec.Struct, frozen=True):
    """Windows that a detector has judged, in time order."""

    means: Floats
    spreads: Floats
    changed: np.ndarray  # whether each was H1
    samples: Floats  # windows × a few samples × lines, of which there are none unless the model has inputs

    def only(self, chosen: np.ndarray) -> "Past | None":
        return Past(*(each[chosen] for each in msgspec.structs.astuple(self))) if chosen.any() else None


class Examples(msgspec.Struct, frozen=True):
    name: str
    normal: bool
    data: Recordings | None
    past: Past | None = None
    sensors_are_sound: bool = True  # A person has chosen the samples, and not an alarm.


def _changed(spec: Spec, data: Recordings, windows: Windows) -> np.ndarray:
    """Whether each window overlaps one that a detector does not call H0."""
    detector, ends, samples = Detector(Program(spec, alarms=False)), [], data.recorded.samples
    samples = samples if data.times is None else with_times(samples, data.times)
    for start, stop in data.pieces:
        detector.gap()
        offset = start - detector.position
        ends += [offset + each.end for each in detector.push(samples[start:stop]) if each.decision != "H0"]
    ended_before = np.searchsorted(ends, windows.starts, "right")
    return np.asarray(np.searchsorted(ends, windows.starts + 2 * spec.window) > ended_before)


def _only_if_changed(spec: Spec, columns: Columns, windows: Windows) -> np.ndarray:
    """The windows that may be learnt only if they were H1.

    A ball for any other would overrule a two-class test, or let a stream stay for ever in a passing regime.
    """
    if spec.contrast:
        return np.ones(len(windows.starts), bool)
    if not (passing := [place for place, each in enumerate(spec.regimes) if each.longest_stay]):
        return np.zeros(len(windows.starts), bool)
    held = Cover(spec, columns, passing).ratios(windows.means, windows.spreads).max(axis=1) <= 1
    return np.asarray(held & (Judge(spec, columns)(windows.means, windows.spreads) > 1))


def _noise_of_rows(windows: Windows, columns: Columns) -> Floats:
    """The noise of a window's mean that the scatter of its rows implies. They overlap by half."""
    noise = np.median(windows.spreads, axis=0) / np.sqrt(np.repeat(columns.rows, columns.sizes) / 2)
    # A variance over the whole window has one row, and is about as noisy as its channel's other variances.
    of_channel = np.zeros(columns.channel.max() + 1)
    np.maximum.at(of_channel, columns.channel[columns.loudness], noise[columns.loudness])
    return np.asarray(np.where(columns.variances & (noise == 0), of_channel[columns.channel], noise))


def _noise(windows: Windows, metric: Floats, columns: Columns) -> Floats:
    """By column, from each window's step to one like it.

    A ramp between speeds has large steps too. To take those for noise would hide faults, so in all but levels
    they count only as far as the rows within a window scatter alike.
    """
    of_rows = _noise_of_rows(windows, columns)
    if windows.effective < constants.LEAST_WINDOWS:
        return np.asarray(of_rows * (columns.correlations | columns.spectral))
    points = windows.means * metric
    distances = rough_distances(points, points)
    distances[abs(windows.starts[:, None] - windows.starts) < windows.length] = np.inf
    # Among few columns, the very nearest is near by luck.
    rank = min(windows.overlapping(constants.OCCASIONS), int(np.isfinite(distances).sum(axis=1).min()) // 2)
    steps = windows.means - windows.means[np.argpartition(distances, rank)[:, rank]]
    # The estimate's standard error is added for a level, which is a view by itself, and else taken off.
    correction = (1 + 1 / np.sqrt(windows.effective)) ** np.where(columns.levels, 1, -1)
    noise = averages.usual_size(steps, constants.USUAL_STEPS) / np.sqrt(2) * correction
    return np.asarray(np.where(columns.levels | columns.of_cycles, noise, np.minimum(noise, of_rows)))


def described(examples: Examples, columns: Columns, options: Options) -> Windows:
    """The windows of the samples, and then those of the past, which start after the samples' end."""
    data, past, window = examples.data, examples.past, options.window
    parts = []
    if data:
        sampled = chosen_windows(data, columns, options, constants.LESSON_WINDOWS)
        parts.append((sampled.starts, sampled.means, sampled.spreads))
    if past:
        starts = (len(data.samples) if data else 0) + window * np.arange(len(past.means))
        parts.append((starts, past.means, past.spreads))
    starts, means, spreads = map(np.concatenate, zip(*parts, strict=True))
    if not len(starts):
        raise FitError(
            f"the lesson {examples.name!r} has no whole window to learn from: that takes "
            f"{format_samples(window, options.rate)} with no gap, and few missing values"
        )
    return Windows(window, starts, [], means, spreads)


def lesson_of(examples: Examples, windows: Windows, spec: Spec, columns: Columns) -> Lesson | None:
    """What the model is to remember of `windows`; None if it has nothing to learn from them."""
    if examples.normal and (risky := _only_if_changed(spec, columns, windows)).any():
        changed = _changed(spec, examples.data, windows) if examples.data else np.zeros(len(risky), bool)
        if examples.past:
            changed[-len(examples.past.changed) :] = examples.past.changed
        windows = windows.at(windows.starts[~risky | changed])
    elif not examples.normal and (odd := Judge(spec, columns)(windows.means, windows.spreads) > 1).any():
        # A fault's name must not go to the healthy windows among its own.
        windows = windows.at(windows.starts[odd])
    if not len(windows.starts):
        return None
    return Lesson(
        starts=windows.starts.astype(np.float64),
        summaries=packed(windows.means, windows.spreads),
        name=examples.name,
        normal=examples.normal,
        noise=_noise(windows, spec.regimes[0].metric, columns),
        is_long=windows.effective >= constants.LEAST_WINDOWS,
    )
