"""The recordings of one class, as `fit` receives them."""

from collections.abc import Mapping, Sequence
from typing import Any

import msgspec
import numpy as np

from streamdet.arrays import Floats, Integers
from streamdet.errors import InputError
from streamdet.samples import as_numbers, column_names
from streamdet.spec import MAX_CHANNELS


class Recordings(msgspec.Struct, frozen=True):
    """One class's recordings, end to end. Missing values are NaN."""

    name: str | None
    normal: bool
    samples: Floats
    edges: Integers  # where each recording starts, and where the last ends

    @property
    def title(self) -> str:
        kind = "baseline" if self.normal else "fault recording"
        return f"the {kind} {self.name!r}" if self.name else f"the {kind}"

    def starts(
        self, length: int, step: int, most: int, random: np.random.Generator | None = None
    ) -> Integers:
        """Where stretches of `length` start, every `step` samples, none spanning two recordings.

        More than `most` are thinned: evenly, or by `random` where a period in the signal might alias.
        """
        counts = np.maximum(0, (np.diff(self.edges) - length) // step + 1)
        before = np.concatenate([[0], np.cumsum(counts)])
        total = int(before[-1])
        if total <= most:
            chosen = np.arange(total)
        elif random is None:
            chosen = np.arange(most) * total // most
        else:
            chosen = np.sort(random.choice(total, most, replace=False))
        recording = np.searchsorted(before, chosen, side="right") - 1
        starts: Integers = self.edges[recording] + (chosen - before[recording]) * step
        return starts

    def varying(self) -> Integers:
        return np.flatnonzero(np.fmax.reduce(self.samples) > np.fmin.reduce(self.samples))


def joined(classes: Sequence[Recordings]) -> Recordings:
    """All the classes' recordings as one class's."""
    lengths = np.concatenate([[0], *(np.diff(each.edges) for each in classes)])
    return Recordings(None, True, np.concatenate([each.samples for each in classes]), np.cumsum(lengths))


def _separate(recordings: Any) -> list[Any]:
    """A list is separate recordings, unless it is one recording spelt as numbers or rows of numbers."""
    if isinstance(recordings, np.ndarray) and recordings.ndim == 3:
        return list(recordings)
    if not isinstance(recordings, list | tuple):
        return [recordings]
    first = recordings[0] if recordings else np.empty((0, 1))
    nested = isinstance(first, list | tuple) and first and np.ndim(first[0])
    return list(recordings) if nested or getattr(first, "shape", ()) else [recordings]


def _by_name(given: Any) -> dict[str | None, list[Any]]:
    if isinstance(given, Mapping):
        return {str(name): _separate(recordings) for name, recordings in given.items()}
    return {} if given is None else {None: _separate(given)}


def _read(name: str | None, normal: bool, parts: list[Any], names: Sequence[str] | None) -> Recordings:
    title = Recordings(name, normal, np.empty(0), np.empty(0, np.int64)).title
    arrays = [as_numbers(part, names) for part in parts]
    arrays = [array[:, None] if array.ndim == 1 else array for array in arrays]
    if not any(array.size for array in arrays):
        raise InputError(f"{title} holds no samples")
    for array in arrays:
        if array.ndim != 2 or array.shape[1] != arrays[0].shape[-1] or array.shape[1] > MAX_CHANNELS:
            raise InputError(
                f"{title} must be samples × channels, with the same channels throughout and at most "
                f"{MAX_CHANNELS}, but has the shape {array.shape}: is it transposed?"
            )
    samples = np.concatenate(arrays)
    samples[np.isinf(samples)] = np.nan
    if np.fmax.reduce(np.abs(samples), axis=None) > 1e100:
        raise InputError(f"{title} holds values beyond 1e100: replace such placeholders with NaN")
    return Recordings(name, normal, samples, np.cumsum([0, *map(len, arrays)]))


def read_classes(
    normal: Any, fault: Any, names: Sequence[str] | None, width: int | None = None
) -> tuple[list[Recordings], tuple[str, ...] | None]:
    """The normal modes followed by the faults, and the channels' names where they have any."""
    given = [
        (name, side, parts)
        for side, each in ((True, normal), (False, fault))
        for name, parts in _by_name(each).items()
    ]
    if not given:
        raise InputError("there are no recordings to fit")
    frames = (column_names(part) for _, _, parts in given for part in parts)
    names = next(filter(None, frames), None) if names is None else tuple(map(str, names))
    if names is not None and len(set(names)) < len(names):
        raise InputError(f"each channel needs a name of its own, but they are {', '.join(map(repr, names))}")
    classes = [_read(*each, names) for each in given]
    width = width or len(names or classes[0].samples.T)
    for each in classes:
        if each.samples.shape[1] != width:
            raise InputError(f"{each.title} must have the shape (n, {width}), not {each.samples.shape}")
        for channel in np.flatnonzero(np.isnan(each.samples).all(axis=0))[:1]:
            called = names[channel] if names else int(channel)
            raise InputError(f"channel {called!r} of {each.title} has no values at all: leave it out")
    return classes, names
