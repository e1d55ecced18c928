"""How long to wait for a stream's next samples or decision, where the config does not say."""

import msgspec

LEAST_TIMEOUT = 60.0
_INTERVALS_WAITED = 3
LEAST_PAUSE = LEAST_TIMEOUT / _INTERVALS_WAITED


class Moment(msgspec.Struct, gc=False):
    now: float
    """Unix time, for events."""
    monotonic: float
    """Monotonic time, for silences: a device's wall clock jumps when it first finds a time server."""


class Cadence(msgspec.Struct, array_like=True, gc=False):
    """When something last happened, and the pauses that are usual between its times. It is stored.

    >>> captures = Cadence(0, 0, 0)
    >>> for second in (300, 600):
    ...     captures.note(Moment(second, second))
    >>> captures.timeout(interval=0.1)
    900.0
    """

    unix: float
    monotonic: float
    steady_since: float
    """The monotonic time at which the last pause ended."""
    pauses: tuple[float, ...] = ()
    """The last two. One alone may have been an outage, so only the shorter of two counts as usual."""

    @classmethod
    def starting(cls, at: Moment) -> "Cadence":
        return cls(at.now, at.monotonic, at.monotonic)

    def note(self, at: Moment, regular: bool = True) -> None:
        """It has happened again. A pause that a fault has caused is not `regular`."""
        pause = at.monotonic - self.monotonic
        if pause > LEAST_PAUSE:
            self.steady_since = at.monotonic
            if regular:
                self.pauses = (*self.pauses[-1:], pause)
        elif self.pauses and at.monotonic - self.steady_since > LEAST_TIMEOUT:
            self.pauses = ()  # This is no sensor that sleeps between captures.
        self.unix, self.monotonic = at.now, at.monotonic

    def timeout(self, interval: float) -> float:
        """The seconds to wait for what should happen every `interval`, or as seldom as it usually does."""
        usual = min(self.pauses) if len(self.pauses) == 2 else 0
        return max(LEAST_TIMEOUT, _INTERVALS_WAITED * float(max(interval, usual)))

    def after_restart(self, at: Moment) -> "Cadence":
        """The same on a new monotonic clock. If the wall clock was set back, that counts as time passed."""
        then = at.monotonic - abs(at.now - self.unix)
        return Cadence(self.unix, then, then, self.pauses)
