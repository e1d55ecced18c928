"""A cycle beside the normal one of its product: how long it took, and where along it a channel differed."""

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.compiling.elementary import FAR
from streamdet.detection.alarms import Finding
from streamdet.detection.findings.inputs import figures
from streamdet.detection.findings.vibration import times
from streamdet.engine.spec import Regime, Spec, View, first_columns, longest_cycle
from streamdet.features.cycle import CURVE, CYCLE_LEVEL, DURATION, HIGH, LOW, MEAN, PEAKS, RIPPLE, SEGMENTS
from streamdet.signals.units import format_number

_CAP = 2.0  # in limits: a view that lies further out adds no more to a ball's misfit
_LEAST_SHARE = 0.02  # A smaller change reads better in the sensor's units.


class NormalCycle(msgspec.Struct, frozen=True):
    """The usual cycle of one ball, in the sensors' units. The arrays have a row for each channel."""

    length: float
    means: Floats  # by segment
    tolerances: Floats  # of those means
    ranges: Floats  # within each segment
    peaks: Floats  # the lowest and the highest value
    moved: list[View]  # those in which the cycle lies beyond its limit, the furthest first; at least one


def _ratios(spec: Spec, regime: Regime, row: Floats) -> Floats:
    """How far `row` lies from each ball, as balls × views: 1 at the limit, and 0 for a faulty sensor."""
    firsts = first_columns(spec.frames)
    moves = np.nan_to_num(np.clip((row - regime.centres) * regime.scales, -FAR, FAR))
    squares = np.add.reduceat(moves**2, [firsts[view.frames] + view.start for view in regime.views], axis=1)
    return np.asarray(np.sqrt(squares) * [view.weight / spec.inside for view in regime.views])


def closest_cycle(spec: Spec, row: Floats) -> NormalCycle:
    """The normal ball that leaves the fewest views unexplained. `row` holds a profile's features.

    The nearest ball would not do: a stroke with no part is nearest to the product with the least force.
    """
    regimes = [each for each in spec.regimes if spec.classes[each.owner].normal]
    ratios = [_ratios(spec, each, row) for each in regimes]
    misfits = [np.square(np.minimum(each, _CAP)).sum(axis=1) for each in ratios]
    place = min(range(len(regimes)), key=lambda r: misfits[r].min())
    own, ball, firsts = regimes[place], int(misfits[place].argmin()), first_columns(spec.frames)
    furthest = np.argsort(-ratios[place][ball], kind="stable")[: max(1, np.sum(ratios[place][ball] > 1))]
    centres: dict[str, list[Floats]] = {}
    tolerances: dict[str, list[Floats]] = {}
    for index, frames in enumerate(spec.frames):  # Each is of one channel, and they come in order.
        columns, view = slice(*firsts[index : index + 2]), next(v for v in own.views if v.frames == index)
        centre = own.centres[ball, columns]
        if frames.feature == RIPPLE.name:
            centre = np.sqrt(np.maximum(0, np.exp(centre) - frames.floor))
        offset = frames.offset * (frames.feature not in (CURVE.name, RIPPLE.name))
        tolerance = spec.inside / (own.scales[ball, columns] * view.weight * np.sqrt(view.stop - view.start))
        centres.setdefault(frames.feature, []).append(offset + centre / frames.gain)
        tolerances.setdefault(frames.feature, []).append(tolerance / frames.gain)
    levels = np.array(centres[CYCLE_LEVEL.name])
    return NormalCycle(
        centres[DURATION.name][0].item(),
        levels + centres[CURVE.name],
        np.array(tolerances[CURVE.name]),
        np.array(centres[RIPPLE.name]),
        np.array(centres[PEAKS.name]),
        [own.views[view] for view in furthest],
    )


def _around(change: Floats, peak: int) -> slice:
    """The segments next to `peak` that have changed the same way, and at least half as much."""
    others = np.flatnonzero(change * np.sign(change[peak]) < abs(change[peak]) / 2)
    return slice(others[others < peak].max(initial=-1) + 1, others[others > peak].min(initial=SEGMENTS))


def _where(part: slice) -> str:
    if part.stop - part.start == SEGMENTS:
        return "throughout the cycle"
    return f"from {100 * part.start // SEGMENTS} to {100 * part.stop // SEGMENTS}% of the cycle"


def _against(value: float, normal: float) -> str:
    return " against ".join(figures(value, normal))


def duration_text(length: float, normal: float, rate: float | None, verb: str = "took") -> str:
    took, usual = figures(length / (rate or 1), round(normal) / (rate or 1))
    beside = "as usual" if took == usual else f"against {usual}"
    return f"the cycle {verb} {took} {'s' if rate else 'samples'} {beside}"


def _duration(name: str, length: float, normal: float, rate: float | None, verb: str = "took") -> Finding:
    text, unit = duration_text(length, normal, rate, verb), rate or 1
    return Finding(channel=name, text=text, kind="duration", value=length / unit, normal=normal / unit)


def _curve(name: str, means: Floats, normal: Floats, tolerances: Floats) -> Finding:
    """The largest change among those that pass their tolerance. On a steep flank, jitter alone is large."""
    change = means - normal
    clearness = abs(change) / tolerances
    part = _around(change, int((abs(change) * (clearness >= min(1, clearness.max() / 2))).argmax()))
    value, usual = float(means[part].mean()), float(normal[part].mean())
    is_share = usual > tolerances[part].mean() and _LEAST_SHARE <= abs(value - usual) / usual < 10
    size = f"{abs(value - usual) / usual:.0%}" if is_share else f"{format_number(abs(value - usual), 2)} too"
    text = f"{name} is {size} {'high' if value > usual else 'low'} {_where(part)} ({_against(value, usual)})"
    return Finding(channel=name, text=text, kind="curve", value=value, normal=usual)


def _peak(name: str, segments: Floats, normal: Floats, is_highest: bool) -> Finding:
    at = int(segments[:, HIGH].argmax() if is_highest else segments[:, LOW].argmin())
    value, usual = float(segments[at, HIGH if is_highest else LOW]), float(normal[int(is_highest)])
    what = "highest" if is_highest else "lowest"
    text = f"{name}: its {what} value is {_against(value, usual)}, {_where(slice(at, at + 1))}"
    return Finding(channel=name, text=text, kind="peak", value=value, normal=usual)


def _ripple(name: str, ranges: Floats, normal: Floats) -> Finding:
    part = _around(ranges - normal, int(abs(ranges - normal).argmax()))
    value, usual = float(ranges[part].mean()), float(normal[part].mean())
    size = f"{times(value / usual)} its normal size" if usual else "new"
    text = f"{name}: its ripple is {size} {_where(part)} ({_against(value, usual)}, peak to peak)"
    return Finding(channel=name, text=text, kind="ripple", value=value, normal=usual)


def cycle_findings(spec: Spec, profile: Floats, row: Floats, rate: float | None) -> tuple[Finding, ...]:
    """One for each channel that has moved. Another duration goes first, as it shifts all else."""
    normal, views = closest_cycle(spec, row), dict[int, dict[str, int]]()
    for view in normal.moved:
        frames = spec.frames[view.frames]
        views.setdefault(frames.channels[0], {}).setdefault(frames.feature, view.start)
    length, found = profile.item(0, -1), list[Finding]()
    if spec.cycles and spec.cycles.trigger and length == longest_cycle(spec):
        return (_duration(spec.channels[-1], length, normal.length, rate, "has not ended after"),)
    for channel, moved_in in views.items():
        name, segments = spec.channels[channel], profile[:, channel].reshape(SEGMENTS, 3)
        if np.isnan(segments).any():
            continue
        if DURATION.name in moved_in:
            found.insert(0, _duration(name, length, normal.length, rate))
        elif CURVE.name in moved_in or CYCLE_LEVEL.name in moved_in:
            found.append(_curve(name, segments[:, MEAN], normal.means[channel], normal.tolerances[channel]))
        elif PEAKS.name in moved_in:
            found.append(_peak(name, segments, normal.peaks[channel], bool(moved_in[PEAKS.name])))
        else:
            found.append(_ripple(name, segments[:, HIGH] - segments[:, LOW], normal.ranges[channel]))
    return tuple(found)
