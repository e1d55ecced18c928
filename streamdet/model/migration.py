"""Reading what a model file stores: its arrays, and the `Spec` of each earlier format as today's."""

from typing import Any

import msgspec
import numpy as np
from msgspec.structs import replace

from streamdet.engine.spec import Array, Frames, Loss, Spec, View, fixed_regime
from streamdet.methods.base import Reference


def to_array(kind: type, stored: Any) -> Array:
    shape, data = msgspec.convert(stored, tuple[list[int], bytes])
    return np.frombuffer(data, "<f8").reshape(shape)


class _Scorer(msgspec.Struct):
    method: str
    kernel: str
    loss: Loss
    centre: Array
    scale: Array
    references: tuple[Reference, ...]


class _OldView(msgspec.Struct):
    frames: Frames
    scorer: _Scorer
    weight: float
    ball: int


def from_format_1(stored: dict[str, Any]) -> Spec:
    """There each class has one ball, and each view its own frames. The statistics stay the same."""
    views = msgspec.convert(stored.get("views"), list[_OldView], dec_hook=to_array)
    by_class: dict[int | None, list[tuple[View, Array, Array]]] = {}
    for index, old in enumerate(views):
        test = msgspec.structs.asdict(old.scorer)
        centre, scale = test.pop("centre"), test.pop("scale")
        view = View(frames=index, start=0, stop=old.frames.floor.size, weight=old.weight, **test)
        by_class.setdefault(old.ball if view.method == "np" else None, []).append((view, centre, scale))
    frames = [each.frames for each in views]
    regimes = {owner: fixed_regime(frames, owner or 0, placed) for owner, placed in by_class.items()}
    contrast = regimes.pop(None, None)
    if contrast and 0 in regimes:
        regimes[0] = replace(regimes[0], contrasted=True)
    moved = {"frames": frames, "classes": stored.get("balls"), "regimes": [*regimes.values()]}
    return from_format_2(stored | moved | {"contrast": contrast})


def from_format_2(stored: dict[str, Any]) -> Spec:
    """It does not say which channels vibrate."""
    return from_format_3(stored | {"vibrating": stored.get("varying", ())})


def from_format_3(stored: dict[str, Any]) -> Spec:
    """Formats 3 to 5 lack only fields that have defaults."""
    return msgspec.convert(stored, Spec, dec_hook=to_array)
