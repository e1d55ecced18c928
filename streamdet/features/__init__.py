"""Features turn frames of samples into the rows that a test compares. Each file declares its own."""

import numpy as np

from streamdet.arrays import Floats
from streamdet.features.base import Feature, FeaturePlugin
from streamdet.registry import declared, guarded, load_plugin

__all__ = ["BUILT_IN", "Feature", "FeaturePlugin", "automatic", "feature_named"]

# The hot path names a feature by its place here. Plugins are appended as they are loaded.
_LISTED = declared(__name__, Feature)
FEATURES = {feature.name: feature for feature in _LISTED}
BUILT_IN = tuple(FEATURES)


def automatic(window: int) -> tuple[str, ...]:
    """The features that `"auto"` stands for."""
    return tuple(each.name for each in _LISTED if each.automatic_from and each.automatic_from <= window)


def _from_plugin(name: str, plugin: FeaturePlugin) -> Feature:
    def columns(channels: int, span: int) -> list[tuple[int, ...]]:
        probe = np.random.default_rng(0).normal(size=(channels, span))
        return [tuple(range(channels))] * len(plugin.row(probe))

    def describe(frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
        out[:] = np.nan if np.isnan(frame).any() else guarded(name, out.shape, plugin.row, frame)

    return Feature(name=name, describe=describe, span=plugin.span, columns=columns, group=None)


def feature_named(name: str) -> Feature:
    """A built-in feature or an installed plugin."""
    if name not in FEATURES:
        FEATURES[name] = _from_plugin(name, load_plugin("features", name, ("auto", *BUILT_IN)))
        _LISTED.append(FEATURES[name])
    return FEATURES[name]


def feature_code(name: str) -> int:
    return _LISTED.index(feature_named(name))


def describe(code: int, frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    _LISTED[code].describe(frame, table, work, out)
