"""The recordings of one class, as `fit` receives them."""

import functools
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.response import with_calendar
from streamdet.engine.spec import Response
from streamdet.errors import InputError
from streamdet.signals.samples import MAX_CHANNELS, as_numbers, column_names, separate_recordings
from streamdet.signals.units import is_date


def _end_to_end(arrays: Sequence[Floats]) -> Floats:
    """Fitting mostly goes channel by channel, so each one's samples are kept together in memory."""
    return np.concatenate(arrays, out=np.empty((sum(map(len, arrays)), arrays[0].shape[1]), order="F"))


def _title(name: str | None, normal: bool) -> str:
    kind = "baseline" if normal else "fault recording"
    return f"the {kind} {name!r}" if name else f"the {kind}"


class LeftOut(msgspec.Struct, frozen=True):
    start: int
    stop: int
    reason: str  # "placeholder", "incident", or "departure" where the machine did not follow its inputs
    channels: tuple[int, ...]
    value: float | None = None


def _bounds(stretches: Iterable[LeftOut]) -> Integers:
    return np.array([(each.start, each.stop) for each in stretches], np.int64).reshape(-1, 2)


class Recordings(msgspec.Struct, frozen=True, dict=True):
    """One class's recordings, end to end. Missing values are NaN."""

    name: str | None
    normal: bool
    samples: Floats
    edges: Integers  # where each recording starts, and where the last ends
    pieces: Integers  # the start and the stop of each unbroken stretch that is to be learnt
    times: Floats | None = None  # Unix times, where there is a calendar
    # Once inputs have explained them, `samples` are the residuals of this response, and these what was read.
    response: Response | None = None
    raw: Floats | None = None
    left_out: tuple[LeftOut, ...] = ()  # in time order

    @property
    def recorded(self) -> "Recordings":
        """As it was read. Departures from the inputs are put back, as the sensors were sound in them."""
        if self.raw is None:
            return self
        departures = _bounds(each for each in self.left_out if each.reason == "departure")
        pieces = np.sort(np.concatenate([self.pieces, departures]), axis=0)
        return replace(self, samples=self.raw, pieces=pieces, response=None, raw=None)

    def lines(self, calendar: str | None, rows: Integers | slice = slice(None)) -> Floats:
        """Lines × samples: the channels as they were read, and then the calendar's two inputs."""
        lines = (self.samples if self.raw is None else self.raw)[rows].T
        if not calendar:
            return lines
        assert self.times is not None
        return with_calendar(lines, calendar, self.times[rows])

    @property
    def title(self) -> str:
        return _title(self.name, self.normal)

    def starts(
        self, length: int, step: int, most: int, random: np.random.Generator | None = None
    ) -> Integers:
        """Where stretches of `length` start, every `step` samples, none spanning two pieces.

        More than `most` are thinned evenly, and jittered by `random` where a period might alias.
        """
        counts = np.maximum(0, (self.lengths - length) // step + 1)
        before = np.concatenate([[0], np.cumsum(counts)])
        total = int(before[-1])
        bounds = np.arange(min(total, most) + 1) * total // max(1, min(total, most))
        chosen = bounds[:-1] if random is None else random.integers(bounds[:-1], bounds[1:])
        piece = np.searchsorted(before, chosen, side="right") - 1
        starts: Integers = self.pieces[piece, 0] + (chosen - before[piece]) * step
        return starts

    @property
    def lengths(self) -> Integers:
        return self.pieces[:, 1] - self.pieces[:, 0]

    def kept(self) -> Floats:
        """The samples of all pieces, end to end."""
        if self.lengths.sum() == len(self.samples):
            return self.samples
        return _end_to_end([self.samples[start:stop] for start, stop in self.pieces])

    @functools.cached_property
    def extremes(self) -> Floats:
        """2 × channels: the lowest and the highest values."""
        samples = self.kept()
        return np.array([np.fmin.reduce(samples), np.fmax.reduce(samples)])

    def varying(self) -> Integers:
        low, high = self.extremes
        return np.flatnonzero(high > low)

    def covered(self, starts: Integers, length: int) -> Integers:
        """The start and stop of each stretch that `length` samples from each of `starts` cover together."""
        piece = np.searchsorted(self.pieces[:, 0], starts, side="right")
        breaks = np.flatnonzero((np.diff(starts) > length) | (np.diff(piece) > 0))
        return np.column_stack([starts[np.r_[0, breaks + 1]], starts[np.r_[breaks, -1]] + length])

    def only(self, starts: Integers, length: int) -> "Recordings":
        return replace(self, pieces=self.covered(starts, length))

    def without(self, stretches: Sequence[LeftOut]) -> "Recordings":
        """Each of `stretches` lies within one piece."""
        cuts = _bounds(stretches)
        starts, stops = (np.sort(np.r_[self.pieces[:, side], cuts[:, 1 - side]]) for side in (0, 1))
        pieces = np.column_stack([starts, stops])[starts < stops]
        left_out = sorted([*self.left_out, *stretches], key=lambda each: each.start)
        return replace(self, pieces=pieces, left_out=tuple(left_out))


def recordings_of(name: str | None, normal: bool, arrays: Sequence[Floats]) -> Recordings:
    """Each of `arrays` is one recording."""
    edges = np.cumsum([0, *map(len, arrays)])
    return Recordings(name, normal, _end_to_end(arrays), edges, np.column_stack([edges[:-1], edges[1:]]))


def joined(classes: Sequence[Recordings]) -> Recordings:
    """All the classes' recordings as one class's."""
    if len(classes) == 1:
        return classes[0]
    pieces = [(each, slice(*piece)) for each in classes for piece in each.pieces]
    whole = recordings_of(None, True, [each.samples[rows] for each, rows in pieces])
    times = [each.times[rows] for each, rows in pieces if each.times is not None]
    raw = [each.raw[rows] for each, rows in pieces if each.raw is not None]
    return replace(
        whole,
        times=np.concatenate(times) if times else None,
        response=classes[0].response,
        raw=_end_to_end(raw) if raw else None,
    )


def baseline_of(classes: Sequence[Recordings]) -> Recordings:
    return joined([each for each in classes if each.normal])


def _by_name(given: Any) -> dict[str | None, list[Any]]:
    if isinstance(given, Mapping):
        return {str(name): separate_recordings(recordings) for name, recordings in given.items()}
    return {} if given is None else {None: separate_recordings(given)}


def _read(name: str | None, normal: bool, parts: list[Any], names: Sequence[str] | None) -> Recordings:
    title, arrays = _title(name, normal), [as_numbers(part, names) for part in parts]
    arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]
    if not any(array.size for array in arrays):
        raise InputError(f"{title} holds no samples")
    for array in arrays:
        if array.ndim != 2 or array.shape[1] != arrays[0].shape[-1] or array.shape[1] > MAX_CHANNELS:
            raise InputError(
                f"{title} must be samples × channels, with the same channels throughout and at most "
                f"{MAX_CHANNELS}, but has the shape {array.shape}: is it transposed?"
            )
    data = recordings_of(name, normal, arrays)
    for line in data.samples.T:
        line[abs(line) > 1e100] = np.nan  # Their squares would overflow, and no sensor reads so high.
    return data


def _with_times_apart(data: Recordings) -> Recordings:
    times = data.samples[:, -1]
    if data.samples.shape[1] < 2 or not (is_date(times.min()) and is_date(times.max())):
        raise InputError(
            f"a calendar needs dates, and {data.title} has none: give a data frame or a file with a time "
            "column, or put each sample's Unix time in a last column"
        )
    return replace(data, samples=data.samples[:, :-1], times=times)


def read_classes(
    normal: Any, fault: Any, names: Sequence[str] | None, width: int | None = None, are_timed: bool = False
) -> tuple[list[Recordings], tuple[str, ...] | None]:
    """The normal modes followed by the faults, and the channels' names where they have any."""
    given = [
        (name, side, parts)
        for side, each in ((True, normal), (False, fault))
        for name, parts in _by_name(each).items()
    ]
    if not given:
        raise InputError("there are no recordings to fit")
    headers = (column_names(part) for _, _, parts in given for part in parts)
    names = next(filter(None, headers), None) if names is None else tuple(map(str, names))
    if names is not None and len(set(names)) < len(names):
        raise InputError(f"each channel needs a name of its own, but they are {', '.join(map(repr, names))}")
    classes = [_read(*each, names) for each in given]
    classes = list(map(_with_times_apart, classes)) if are_timed else classes
    width = width or len(names or classes[0].samples.T)
    for each in classes:
        if each.samples.shape[1] != width:
            raise InputError(f"{each.title} must have the shape (n, {width}), not {each.samples.shape}")
        for channel in np.flatnonzero(np.isnan(each.samples).all(axis=0))[:1]:
            called = names[channel] if names else int(channel)
            raise InputError(f"channel {called!r} of {each.title} has no values at all: leave it out")
    return classes, names
