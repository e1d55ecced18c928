"""The streams' trends: held in memory, and handed to the database seldom, to spare flash storage."""

import threading
import time
from collections.abc import Callable, Mapping

import numpy as np

from streamdet.common.counters import CounterMetric
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.metrics import TOTALS
from streamdet.report.outlook import Outlook, outlook
from streamdet.report.trend import POINT, Points, thin, window_points

_UNTRENDED = CounterMetric("untrended_windows", "Windows of streams past limits.trend_streams.")

SAVE_SECONDS = 600
SAVES_PER_CALL = 16  # so that many streams do not hold up decisions together
_MAX_WAITING_BYTES = 16 << 10
_WINDOW_BYTES = 16
_VELOCITY = " velocity"  # follows the stream's name, which has no space, in the key of that trend


class _Series:
    def __init__(self, stored: bytes) -> None:
        self._points: Points = np.frombuffer(stored, POINT)
        self.waiting = bytearray()
        """The time and the figure of each window that is in no point yet."""

    def add(self, pairs: bytes) -> None:
        self.waiting += pairs
        if len(self.waiting) > _MAX_WAITING_BYTES:
            self.points()

    def points(self) -> Points:
        if self.waiting:
            times, healths = np.frombuffer(bytes(self.waiting)).reshape(-1, 2).T
            # One date in the future would make all the rest look old, and thin it away.
            latest = window_points(np.minimum(times, time.time()), healths)
            self._points = thin(np.concatenate([self._points, latest]))
            self.waiting.clear()
        return self._points


class _Trend(_Series):
    """Of the health figure. A stream with accelerations has one of its highest `velocity` too."""

    def __init__(self, stored: bytes = b"", velocity: bytes = b"") -> None:
        super().__init__(stored)
        self.velocity = _Series(velocity)
        self.unsaved_since: float | None = None
        self.forecast: tuple[Points, Outlook | None] | None = None
        """The last outlook, and the points from which it was worked out."""


class Trends:
    """The serving loop adds and saves. Any thread may read.

    The oldest trends are kept, up to the limit. Beyond it, a stream gets one when it has an alarm.
    """

    def __init__(self, is_known: Callable[[str], bool], has_alarm: Callable[[str], object]) -> None:
        self.limits = Limits()
        self._is_known, self._has_alarm = is_known, has_alarm
        self._trends: dict[str, _Trend] = {}
        self._lock = threading.Lock()
        self._is_crowded = False

    def resume(self, stored: dict[str, bytes]) -> None:
        streams = (key for key in stored if not key.endswith(_VELOCITY))
        trends = ((each, _Trend(stored[each], stored.get(each + _VELOCITY, b""))) for each in streams)
        self._trends = dict(sorted(trends, key=lambda item: item[1].points()["start"].min(initial=np.inf)))

    def add(self, windows: dict[str, bytes], velocities: Mapping[str, bytes] = {}) -> None:
        """Take each stream's latest windows, as pairs of float64: time and health, or time and velocity."""
        with self._lock:
            for stream, pairs in windows.items():
                if (trend := self._trends.get(stream)) is None:
                    is_full = len(self._trends) >= self.limits.trend_streams
                    self._is_crowded |= is_full
                    if is_full and not (self.limits.trend_streams and self._has_alarm(stream)):
                        _UNTRENDED.add(TOTALS, amount=len(pairs) // _WINDOW_BYTES)
                        continue
                    trend = self._trends[stream] = _Trend()
                trend.add(pairs)
                trend.velocity.add(velocities.get(stream, b""))
                trend.unsaved_since = trend.unsaved_since or time.monotonic()

    def points(self, stream: str) -> Points:
        with self._lock:
            return self._trends.get(stream, _Trend()).points()

    def velocities(self, stream: str) -> Points:
        with self._lock:
            return self._trends.get(stream, _Trend()).velocity.points()

    def outlook(self, stream: str) -> Outlook | None:
        """It is worked out once for each change of the trend, and without the lock, which the loop needs."""
        if (trend := self._trends.get(stream)) is None:
            return None
        points, forecast = self.points(stream), trend.forecast
        if forecast is None or forecast[0] is not points:
            forecast = trend.forecast = points, outlook(points)
        return forecast[1]

    def due(self, stopping: bool = False) -> dict[str, bytes | None]:
        """The trends to store now; None for one whose place another needs."""
        saved: dict[str, bytes | None] = {}
        before = time.monotonic() - SAVE_SECONDS
        with self._lock:
            for stream, trend in self._trends.items():
                is_due = (trend.unsaved_since or np.inf) < before and len(saved) < SAVES_PER_CALL
                if is_due or (stopping and trend.unsaved_since):
                    saved[stream], trend.unsaved_since = trend.points().tobytes(), None
                    if len(velocities := trend.velocity.points()):
                        saved[stream + _VELOCITY] = velocities.tobytes()
            if self._is_crowded and (gone := self._next_to_go()):
                if len(self._trends.pop(gone).velocity.points()):
                    saved[gone + _VELOCITY] = None
                saved[gone] = None
            self._is_crowded = False
        return saved

    def _next_to_go(self) -> str | None:
        """A trend that an alarm began outlasts it, until there are as many such trends as the limit."""
        limit = self.limits.trend_streams
        evicted = [stream for stream in self._trends if not self._is_known(stream)]
        cleared = [stream for stream in list(self._trends)[limit:] if not self._has_alarm(stream)]
        return next(iter(evicted or (cleared if len(cleared) > limit else [])), None)
