"""Change detection for sensor streams, with a calibrated false-alarm rate.

>>> import numpy as np, streamdet
>>> noise = np.random.default_rng(1).normal(size=(3400, 3))
>>> detector = streamdet.fit(noise[:3000], window=100).detector()
>>> [d.decision for d in detector.push(noise[3000:3200])]
['H0', 'H0']
>>> [d.decision for d in detector.push(2 * noise[3200:])]
['H1', 'H1']
"""

import importlib
from typing import TYPE_CHECKING, Any

from streamdet.errors import FitError, InputError, StorageError, StreamdetError

if TYPE_CHECKING:
    from streamdet.detection.alarms import Alarm
    from streamdet.detection.detector import Decision, Detector
    from streamdet.fitting.fit import fit, refit
    from streamdet.model import Model, load
    from streamdet.recordings.dataframes import detect
    from streamdet.wire import Sender, Subscriber

# Loaded on first use, so that the command starts at once and serving never imports what only fitting needs.
_HOMES = {
    "Alarm": "detection.alarms",
    "Decision": "detection.detector",
    "Detector": "detection.detector",
    "Model": "model",
    "Sender": "wire",
    "Subscriber": "wire",
    "detect": "recordings.dataframes",
    "fit": "fitting.fit",
    "load": "model",
    "refit": "fitting.fit",
}

__all__ = [
    "Alarm",
    "Decision",
    "Detector",
    "FitError",
    "InputError",
    "Model",
    "Sender",
    "StorageError",
    "StreamdetError",
    "Subscriber",
    "detect",
    "fit",
    "load",
    "refit",
]


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)
