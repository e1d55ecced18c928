"""Features turn frames of samples into the rows that a test compares. Each file declares its own."""

import functools

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.registry import declared, guarded, load_plugin
from streamdet.compiling.jit import in_python, switch
from streamdet.compiling.simd import Values
from streamdet.features.base import Feature, FeaturePlugin

__all__ = ["BUILT_IN", "Feature", "FeaturePlugin", "automatic", "feature_named"]

# The hot path names a feature by its place here. Plugins are appended as they are loaded.
_LISTED = declared(__name__, Feature)
FEATURES = {feature.name: feature for feature in _LISTED}
BUILT_IN = tuple(FEATURES)
FIRST_PLUGIN = len(BUILT_IN)


def automatic(window: int) -> tuple[str, ...]:
    """The features that `"auto"` stands for."""
    return tuple(each.name for each in _LISTED if each.automatic_from and each.automatic_from <= window)


def _from_plugin(name: str, plugin: FeaturePlugin) -> Feature:
    def columns(channels: int, span: int) -> list[tuple[int, ...]]:
        probe = np.random.default_rng(0).normal(size=(channels, span))
        return [tuple(range(channels))] * len(plugin.row(probe))

    def describe(frames: Values, means: Values, table: Floats, work: Values, out: Values) -> None:
        for frame, row in zip(frames.transpose(2, 0, 1).copy(), out.T, strict=True):
            row[:] = np.nan if np.isnan(frame).any() else guarded(name, row.shape, plugin.row, frame)

    return Feature(
        name=name, describe=describe, span=plugin.span, columns=functools.cache(columns), group=None
    )


def feature_named(name: str) -> Feature:
    """A built-in feature or an installed plugin."""
    if name not in FEATURES:
        FEATURES[name] = _from_plugin(name, load_plugin("features", name, ("auto", *BUILT_IN)))
        _LISTED.append(FEATURES[name])
    return FEATURES[name]


def feature_code(name: str) -> int:
    return _LISTED.index(feature_named(name))


describe = switch([feature.describe for feature in _LISTED])


@in_python
def describe_by_plugin(code: int, frames: Floats, usable: Floats, out: Floats) -> None:
    """The frames are the last axis. The last line of `out` is `usable`, less where the plugin failed."""
    _LISTED[code].describe(frames, None, np.empty(0), None, out[:-1])
    out[-1] = usable * (np.isnan(frames).any(axis=(0, 1)) | ~np.isnan(out[0]))
