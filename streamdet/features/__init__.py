"""Features turn frames of samples into the rows that a test compares."""

import numpy as np

from streamdet.arrays import Floats
from streamdet.features import bands, coupling, energy, intensity, level, rhythm, samples, shape
from streamdet.features.base import Feature, FeaturePlugin
from streamdet.jit import inlined
from streamdet.registry import guarded, load_plugin

__all__ = ["AUTOMATIC", "BUILT_IN", "Feature", "FeaturePlugin", "feature_named"]

# The hot path names a feature by its place here. Plugins are appended as they are loaded.
FEATURES = {
    "raw": samples.RAW,
    "delays": samples.DELAYS,
    "differences": samples.DIFFERENCES,
    "magnitude": samples.MAGNITUDE,
    "level": level.LEVEL,
    "energy": energy.ENERGY,
    "bands": bands.BANDS,
    "rhythm": rhythm.RHYTHM,
    "coupling": coupling.COUPLING,
    "shape": shape.SHAPE,
    "intensity": intensity.INTENSITY,
}
BUILT_IN = tuple(FEATURES)
AUTOMATIC = ("level", "energy", "bands", "rhythm", "coupling", "shape", "intensity")
RAW, _DELAYS, _DIFFERENCES, _MAGNITUDE = range(4)
_LEVEL, _ENERGY, _BANDS, _RHYTHM, _COUPLING, _SHAPE, _INTENSITY = range(4, 11)

_plugins: dict[int, FeaturePlugin] = {}


def feature_named(name: str) -> Feature:
    """A built-in feature or an installed plugin."""
    if name not in FEATURES:
        plugin = _plugins[len(FEATURES)] = load_plugin("features", name, ("auto", *BUILT_IN))

        def columns(channels: int, span: int) -> list[tuple[int, ...]]:
            probe = np.random.default_rng(0).normal(size=(channels, span))
            return [tuple(range(channels))] * len(plugin.row(probe))

        FEATURES[name] = Feature(span=plugin.span, columns=columns, group=None)
    return FEATURES[name]


def feature_code(name: str) -> int:
    feature_named(name)
    return list(FEATURES).index(name)


def work_size(channels: int, span: int) -> int:
    """The scratch values that `describe` may use."""
    return max(channels, 16, 2 * bands.transform_size(span))


def plugin_row(code: int, frame: Floats, out: Floats) -> None:
    out[:] = guarded(list(FEATURES)[code], out.shape, _plugins[code].row, frame)


@inlined
def describe(code: int, frame: Floats, table: Floats, work: Floats, out: Floats) -> None:
    """Write the row for `frame` (channels × span) to `out`. The frame may be overwritten."""
    if code == _DELAYS:
        samples.delays(frame, out)
    elif code == _DIFFERENCES:
        samples.differences(frame, out)
    elif code == _MAGNITUDE:
        samples.magnitude(frame, out)
    elif code == _LEVEL:
        level.level(frame, out)
    elif code == _ENERGY:
        energy.energy(frame, out)
    elif code == _BANDS:
        bands.bands(frame, table, work, out)
    elif code == _RHYTHM:
        rhythm.rhythm(frame, table, out)
    elif code == _COUPLING:
        coupling.coupling(frame, work, out)
    elif code == _SHAPE:
        shape.shape(frame, work, out)
    elif code == _INTENSITY:
        intensity.intensity(frame, table, work, out)
    else:
        plugin_row(code, frame, out)
