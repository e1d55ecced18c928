"""A frequency as an order, which is a multiple of the shaft's speed, and the part that it points to."""

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.engine.spec import Shaft

SLIP = 0.02  # the share by which rolling elements slip, and a motor's speed falls under load
_BETWEEN_LINES = 0.25  # of the spectrum's spacing: how closely a peak is placed
_HINTS = {1: "imbalance", 2: "misalignment or looseness"}


class Order(msgspec.Struct, frozen=True):
    multiple: float
    part: str | None = None
    meaning: str = ""  # a clause that ends a finding


class Turning(msgspec.Struct, frozen=True):
    """The shaft during one window."""

    frequency: float  # in turns a sample
    parts: dict[str, float]

    def order(self, frequency: float, spacing: float) -> Order:
        """Both are in cycles a sample, and `spacing` is that of the lines of the spectrum."""
        multiple = frequency / self.frequency
        whole = max(1, round(multiple))
        # Among equals the first wins: a part, then a part's second harmonic, then the shaft's own harmonic.
        known = [Order(own, part, f"which fits {_the(part)}") for part, own in self.parts.items()]
        known += [
            Order(2 * own, part, f"which fits twice the rate of {_the(part)}")
            for part, own in self.parts.items()
        ]
        known.append(Order(whole, None, f"which often means {_HINTS[whole]}" if whole in _HINTS else ""))
        nearest = min(known, key=lambda each: abs(each.multiple - multiple))
        tolerance = SLIP * nearest.multiple + _BETWEEN_LINES * spacing / self.frequency
        if abs(nearest.multiple - multiple) > tolerance:
            return Order(multiple)
        return Order(multiple, nearest.part, nearest.meaning)


def _the(part: str) -> str:
    return part if part.lower().startswith("the ") else f"the {part}"


def reading_of(shaft: Shaft | None, window: Floats) -> float:
    """The usual size of the speed channel's readings; 0 where there are none."""
    if shaft is None or shaft.channel is None:
        return 0.0
    readings = window[np.isfinite(window[:, shaft.channel]), shaft.channel]
    return abs(float(np.median(readings))) if len(readings) else 0.0


def turning(shaft: Shaft | None, window: Floats, rate: float | None) -> Turning | None:
    """None where the speed is not known, or the shaft does not turn once in the window."""
    if shaft is None or rate is None:
        return None
    rpm = shaft.rpm if shaft.channel is None else shaft.rpm * reading_of(shaft, window)
    frequency = rpm / 60 / rate
    return Turning(frequency, shaft.parts) if frequency * len(window) >= 1 else None
