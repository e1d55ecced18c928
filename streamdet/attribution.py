"""Which views and channels are behind an alarm."""

from typing import Any

import numpy as np

from streamdet.arrays import Floats
from streamdet.engine.rows import rows_at, window_starts
from streamdet.kernels.sums import FAR
from streamdet.spec import Regime, Spec, View, first_columns

_SHARE = 0.5  # of the clearest channel's part, from which another is named too
_MOST = 8


def _channel_shares(
    spec: Spec, regime: Regime, ball: int, view: View, window: Floats, sensors: Any
) -> Floats:
    """Each channel's part in how the window's rows differ from the reference, from 0 to 1."""
    frames, reference = spec.frames[view.frames], view.references[0]
    first = first_columns(spec.frames)[view.frames]
    columns = slice(first + view.start, first + view.stop)
    rows = rows_at(frames, window, window_starts(frames, len(window)), sensors)[:, view.start : view.stop]
    rows = (rows[~np.isnan(rows).all(axis=1)] - regime.centres[ball, columns]) * regime.scales[ball, columns]
    shares = np.zeros(window.shape[1])
    if not len(rows):
        return shares
    rows, usual = np.clip(rows, -FAR, FAR), reference.points
    moved = np.nan_to_num(
        np.hypot(rows.mean(axis=0) - usual.mean(axis=0), (rows.std(axis=0) - usual.std(axis=0)) / 2)
    )
    for channels, distance in zip(frames.columns()[view.start : view.stop], moved, strict=True):
        shares[list(channels)] += (distance / len(channels)) ** 2
    # A column that pools channels cannot tell them apart, so it counts for less.
    return np.sqrt(shares / max((moved**2).sum(), 1e-300))


def moved(
    spec: Spec, regime: int, ball: int, parts: Floats, window: Floats, sensors: Any
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The channels and the features in which `window` differs most from the nearest normal ball.

    Where that ball holds the window, a two-class test or a CUSUM raised the alarm: name its clearest view.
    """
    firsts = np.cumsum([0, *(len(each.views) for each in spec.scored)])
    own = parts[firsts[regime] : firsts[regime + 1]]
    if spec.contrast and not (regime < len(spec.regimes) and own.max() > spec.inside):
        regime, ball, own = len(spec.regimes), 0, parts[firsts[-2] :]
    outside = int((own > spec.inside).sum()) if regime < len(spec.regimes) else 0
    features: dict[str, None] = {}
    channels = np.zeros(len(spec.channels))
    for index in np.argsort(-own, kind="stable")[: min(_MOST, max(1, outside))]:
        view = spec.scored[regime].views[index]
        features[spec.frames[view.frames].feature] = None
        shares = _channel_shares(spec, spec.scored[regime], ball, view, window, sensors)
        channels = np.maximum(channels, max(own[index], 1e-9) * shares)
    clearest = [
        c for c in np.argsort(-channels, kind="stable")[:_MOST] if channels[c] >= _SHARE * channels.max()
    ]
    return tuple(spec.channels[c] for c in clearest), tuple(features)


def failed(spec: Spec, window: Floats, sensors: Any) -> tuple[str, ...]:
    """The channels that make `window` invalid. Scattered missing values can, with no sensor at fault."""
    for suspects in (np.flatnonzero(sensors["fault"]), np.flatnonzero(np.isnan(window).any(axis=0))):
        if len(suspects):
            return tuple(spec.channels[c] for c in suspects)
    return tuple(spec.channels[c] for c in spec.varying)
