"""Measuring a stream's velocities, for its trend and its metrics."""

import math
from array import array

import numpy as np

from streamdet.detection.findings.velocity import LOWEST, velocities
from streamdet.engine.spec import Spec
from streamdet.streams.history import History
from streamdet.wire.codec import Samples

_SECONDS = 0.5  # at least, in each measure: five turns of the slowest tone in the band
_LEAST_APART = 1000  # samples between measures, as one costs as much as judging several hundred


class VelocityMeter:
    """Windows may be too short to show slow tones, so it gathers samples of its own. It is not stored."""

    def __init__(self, spec: Spec, rate: float) -> None:
        self._spec, self._rate = spec, rate
        # The baseline's velocity is of whole windows. A shorter span would take in more of the tones below
        # the band, and a healthy machine would read as rough.
        self._span, self._recent = max(math.ceil(_SECONDS * rate), spec.window), History()
        self._faulty: set[int] = set()
        self.latest: dict[str, float] = {}
        """In mm/s, by channel."""
        self.untrended = array("d")
        """The time and the highest velocity of windows that are in no trend yet."""
        self.restart()

    def restart(self) -> None:
        """After a gap, the first measure does not wait, as a burst sensor's whole capture may be brief."""
        self._recent.clear()
        self._due = math.floor(self._rate / LOWEST)

    def add(self, samples: Samples) -> None:
        self._due -= len(samples)
        if self._due < self._span:
            self._recent.add(samples[-self._span :], self._span)

    def measure(self, faulty: list[int]) -> None:
        """Bring `latest` up to date. A `faulty` sensor has no velocity, as a stuck one would read as calm."""
        self._faulty.update(faulty)
        for channel in faulty:
            self.latest.pop(self._spec.channels[channel], None)
        if self._due <= 0:
            samples = np.asarray(self._recent.latest(self._span), np.float64)
            names, chosen = self._spec.channels, self._spec.accelerations
            found = zip(chosen, velocities(samples, chosen, self._rate).tolist(), strict=True)
            self.latest = {names[each.channel]: v for each, v in found if each.channel not in self._faulty}
            self._due, self._faulty = max(self._span, _LEAST_APART), set()
