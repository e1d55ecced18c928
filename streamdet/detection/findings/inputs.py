"""A window beside what its inputs lead one to expect, in words."""

import math

import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.detection.alarms import Finding
from streamdet.detection.findings.normal import Normal
from streamdet.engine.findings import FAR_READING
from streamdet.engine.response import Sheet, with_calendar
from streamdet.engine.spec import Response
from streamdet.signals.names import split_unit
from streamdet.signals.units import format_number

WEEKDAYS = ("Monday", "Tuesday", "Wednesday", "Thursday", "Friday", "Saturday", "Sunday")
_FAR = 4.0  # scatters, beyond which a sample is not what was expected
_AT_REST = 0.1  # of a channel's range, within which it is stopped
_NAMED_INPUTS = 2


def figures(*values: float) -> list[str]:
    """With three digits, or as many as tell them apart.

    >>> figures(1412.3, 1598.0), figures(1013.2, 1013.9), figures(-8.14, 12.0)
    (['1,410', '1,600'], ['1,013.2', '1,013.9'], ['-8.14', '12'])
    """
    spread, size = max(values) - min(values), max(map(abs, values))
    digits = 3 + (max(0, min(12, int(math.log10(size / spread)) - 1)) if spread else 0)
    return [format_number(value, digits) for value in values]


def sheet_of(response: Response, samples: Floats) -> Sheet:
    """With a calendar, the samples have their Unix times as a last column."""
    lines = samples.T[: response.channels]
    if response.calendar:
        lines = with_calendar(lines, response.calendar, samples[:, -1])
    return Sheet.of(response, lines)


class Conditions:
    """`lines` is the window's channels and calendar, as lines × samples."""

    def __init__(self, normal: Normal, lines: Floats) -> None:
        self._normal, self._spec, self._lines = normal, normal.spec, np.clip(lines, -FAR_READING, FAR_READING)
        assert normal.spec.response
        self.response, self._width = normal.spec.response, len(normal.spec.channels)
        self._sheet = Sheet(normal.tables, self._lines, self._width)
        self._extremes = np.reshape(normal.spec.extremes, (2, -1))
        self._inputs = [c for c in self.response.inputs if c < self._width]
        self._compared: dict[int, tuple[Integers, Floats, Floats, Floats]] = {}

    def _beside_expected(self, channel: int) -> tuple[Integers, Floats, Floats, Floats]:
        """The places of the complete samples, their values, and the expected levels and scatters."""
        if channel not in self._compared:
            (level, scatter, _), line = self._sheet.expected(channel), self._lines[channel]
            places = np.flatnonzero(~np.isnan(line - level))
            self._compared[channel] = places, line[places], level[places], scatter[places]
        return self._compared[channel]

    def usual(self, channel: int) -> tuple[float, float]:
        """The mean of an output's expected level, and of its scatter."""
        _, _, level, scatter = self._beside_expected(channel)
        return float(level.mean()), float(scatter.mean())

    def _when(self, place: int) -> str:
        minute, weekday = map(int, self._lines[self._width :, place])
        return f"on a {WEEKDAYS[weekday]} at {minute // 60:02}:{minute % 60:02}"

    def _pair(self, channel: int, value: float, normal: float) -> str:
        return (
            " against ".join(figures(value, normal))
            + f" {_name_and_unit(self._spec.channels[channel])[1]}".rstrip()
        )

    def _cause(self) -> str:
        names = [_name_and_unit(self._spec.channels[c])[0] for c in self._inputs]
        if not names:
            return f"what is usual {self._when(self._lines.shape[1] // 2)}"
        inputs = f"this {' and '.join(names)}" if len(names) <= _NAMED_INPUTS else "these inputs"
        return f"what {inputs} give{'s' * (len(names) == 1)}{' at this time' * bool(self.response.calendar)}"

    def against_expected(self, channel: int) -> Finding:
        _, line, level, _ = self._beside_expected(channel)
        value, normal, name = float(line.mean()), float(level.mean()), self._spec.channels[channel]
        share = abs(value / normal - 1) if normal else math.inf
        size = f"{share:.0%}" if 0.02 <= share < 10 else figures(abs(value - normal))[0]
        side = "above" if value > normal else "below"
        pair = self._pair(channel, value, normal)
        text = f"{_name_and_unit(name)[0]} is {size} {side} {self._cause()} ({pair})"
        return Finding(channel=name, text=text, kind="expected", value=value, normal=normal)

    def _stopped(self, channel: int, level: Floats, scatter: Floats) -> np.ndarray:
        """Whether the machine is stopped, by a channel's level or, if it vibrates, by its scatter."""
        if channel in self.response.vibrating:
            return np.asarray(_FAR * scatter < self.response.scatters[self.response.outputs.index(channel)])
        low, high = self._extremes[:, channel]
        return np.asarray((abs(level - low) < _AT_REST * (high - low)) & (abs(low) < high / 2))

    def against_schedule(self, channel: int) -> Finding | None:
        """If most of what is unexplained is running where the calendar has a stop, or the reverse."""
        vibrates = channel in self.response.vibrating
        if not self.response.calendar or not (vibrates or channel in self.response.driven):
            return None
        places, line, level, scatter = self._beside_expected(channel)
        errors = abs(line - level)
        if vibrates:
            seen = np.full(len(line), math.sqrt(np.mean(errors**2)))
            is_far = (seen > _FAR * scatter) | (_FAR * seen < scatter)
        else:
            seen, is_far = line, errors > _FAR * scatter
        is_stopped = self._stopped(channel, line, seen)
        is_odd = is_far & (is_stopped != self._stopped(channel, level, scatter))
        if not is_odd.any() or 2 * errors[is_odd].sum() < errors.sum():
            return None
        first = int(is_odd.argmax())
        # The calendar is the cause of a stop only if it expects one under ordinary inputs too.
        ordinary = self._lines[:, places[first : first + 1]].copy()
        ordinary[self._inputs, 0] = self._extremes.mean(axis=0)[self._inputs]
        by_calendar = Sheet(self._normal.tables, ordinary, self._width).expected(channel)
        if self._stopped(channel, *by_calendar[:2])[0] == is_stopped[first]:
            return None
        is_odd &= is_stopped == is_stopped[first]
        value, normal = (float(each[is_odd].mean()) for each in (seen, scatter if vibrates else level))
        now, usually = ("stopped", "running") if is_stopped[first] else ("running", "stopped")
        name = self._spec.channels[channel]
        text = (
            f"it is {now} {self._when(int(places[first]))}, when it is usually {usually} "
            f"({'the RMS of ' * vibrates}{_name_and_unit(name)[0]} is {self._pair(channel, value, normal)})"
        )
        return Finding(channel=name, text=text, kind="schedule", value=value, normal=normal)

    def _beyond(self, line: int, place: int) -> Finding:
        if line >= self._width:
            text = f"nothing was recorded under such conditions {self._when(place)}"
            return Finding(channel="calendar", text=text, kind="range", value=0.0, normal=0.0)
        (name, unit), value = _name_and_unit(self._spec.channels[line]), float(self._lines[line, place])
        low, high = self._extremes[:, line].tolist()
        now, span = figures(value)[0] + f" {unit}".rstrip(), " to ".join(figures(low, high))
        if low <= value <= high:
            text = f"{name} is {now}, within its recorded range of {span}, but new in these conditions"
        else:
            text = f"{name} is {now}, beyond its recorded range of {span}"
        return Finding(
            channel=self._spec.channels[line],
            text=text,
            kind="range",
            value=value,
            normal=min(max(value, low), high),
        )

    def unfamiliar(self) -> tuple[Finding, ...]:
        """Each at its furthest sample. Inputs that have left their whole range go first."""
        inputs = self.response.inputs
        beyond = (
            np.nan_to_num([self._sheet.excess(j) for j in range(len(inputs))]) / self.response.ranges[:, None]
        )
        sums = beyond.sum(axis=1)
        chosen = (j for j in np.argsort(-sums, kind="stable") if _FAR * sums[j] >= sums.max())
        found = {(each := self._beyond(inputs[j], int(beyond[j].argmax()))).channel: each for j in chosen}
        return tuple(sorted(found.values(), key=lambda each: each.value == each.normal))


def _name_and_unit(title: str) -> tuple[str, str]:
    name, unit = split_unit(title)
    return (name, unit) if name else (title, "")
