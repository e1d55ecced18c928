"""Which views and channels are behind an alarm."""

import numpy as np

from streamdet.arrays import Floats
from streamdet.engine.rows import rows_at, window_starts
from streamdet.kernels.sums import FAR
from streamdet.spec import Spec, View

_SHARE = 0.5  # of the clearest view's or channel's part, from which another is named too
_MOST = 8


def _ranked(parts: dict[str, float]) -> tuple[str, ...]:
    least = _SHARE * max(parts.values(), default=0.0)
    return tuple(name for name in sorted(parts, key=parts.__getitem__, reverse=True) if parts[name] >= least)


def _channel_shares(view: View, window: Floats) -> Floats:
    """Each channel's part in how the window's rows differ from the reference, from 0 to 1."""
    scorer, reference = view.scorer, view.scorer.references[0].points
    rows = (
        rows_at(view.frames, window, window_starts(view.frames, len(window))) - scorer.centre
    ) * scorer.scale
    rows = np.clip(rows[~np.isnan(rows).any(axis=1)], -FAR, FAR)
    moved = np.hypot(
        rows.mean(axis=0) - reference.mean(axis=0), (rows.std(axis=0) - reference.std(axis=0)) / 2
    )
    shares = np.zeros(window.shape[1])
    for channels, distance in zip(view.frames.columns(), moved, strict=True):
        shares[list(channels)] += (distance / len(channels)) ** 2
    # A column that pools channels cannot tell them apart, so it counts for less.
    return np.sqrt(shares / max((moved**2).sum(), 1e-300))


def moved(spec: Spec, parts: Floats, window: Floats) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The channels and the features in which `window` differs most from the nearest normal mode."""
    scored = list(zip(parts.tolist(), spec.views, strict=True))
    modes = [
        [pair for pair in scored if pair[1].ball == at] for at, ball in enumerate(spec.balls) if ball.normal
    ]
    own = min(modes, key=lambda mode: max((part for part, _ in mode), default=np.inf))
    outside = [(part, view) for part, view in own if view.scorer.method == "np" and part > spec.inside]
    guilty = sorted(outside or own, key=lambda pair: -pair[0])[: _MOST if outside else 1]
    features: dict[str, float] = {}
    channels = np.zeros(len(spec.channels))
    for part, view in guilty:
        part = max(part, 1e-9)
        features.setdefault(view.frames.feature, part)
        channels = np.maximum(channels, part * _channel_shares(view, window))
    return _ranked(dict(zip(spec.channels, channels.tolist(), strict=True)))[:_MOST], tuple(features)


def failed(spec: Spec, window: Floats, reason: str | None) -> tuple[str, ...]:
    """The channels that make `window` invalid."""
    if reason == "missing":
        return _ranked(dict(zip(spec.channels, np.isnan(window).sum(axis=0).tolist(), strict=True)))
    return tuple(spec.channels[c] for c in spec.varying)
