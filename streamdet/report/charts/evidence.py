"""What an alarm saw: its signal and its spectrum, each against normal."""

from collections.abc import Sequence
from datetime import datetime
from xml.etree.ElementTree import Element

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.detection.findings import spectra
from streamdet.detection.findings.inputs import sheet_of
from streamdet.engine.spec import Response
from streamdet.model import Model
from streamdet.report.charts.cycle import last_cycle, normal_bands
from streamdet.report.charts.markup import tag
from streamdet.report.charts.scale import Scale
from streamdet.report.charts.strips import TICKS, WIDTH, axis, extremes, key, outline, strip
from streamdet.report.summary import recorded_range
from streamdet.signals import units
from streamdet.signals.zones import zone_named

LESS_EXPECTED = ", less expected"
MOST_BLAMED = 12
_LEAST_CHANNELS = 4
_DEVIATIONS = 3  # either side of its level, within which a normal signal mostly stays


def evidence(model: Model, samples: Floats, blamed: Sequence[str]) -> list[Element]:
    """Figures of the `blamed` channels first, and of others while there is room.

    With a calendar, the samples have their Unix times as a last column.
    """
    known = [name for name in blamed if name in model.channels][:MOST_BLAMED]
    names = list(dict.fromkeys([*known, *model.inputs, *model.channels]))
    shown = [model.channels.index(name) for name in names[: max(len(known), _LEAST_CHANNELS)]]
    samples = np.where(np.isinf(samples), np.nan, samples)
    with np.errstate(over="ignore", invalid="ignore"):  # A broken sensor may send any number.
        if model.cycles:
            return [_cycle(model, last_cycle(model, samples), shown)]
        return [_signal(model, samples, shown), *_spectrum(model, samples, shown)]


def _normal_range(model: Model, samples: Floats) -> tuple[Floats, Floats]:
    """Each channel's lowest and highest normal value, in the way of running that is most like `samples`."""
    levels, deviations = model.moments[0]
    if regimes := model.report.get("regimes"):
        regimes = [*regimes, *(each for each in model.report.get("lessons", ()) if each["normal"])]
        levels, deviations = (np.array([each[name] for each in regimes]) for name in ("level", "deviation"))
        present = np.ma.masked_invalid(samples)
        misfit = np.hypot(levels - present.mean(axis=0), deviations - present.std(axis=0))
        nearest = np.ma.filled(misfit / (deviations.max(axis=0) + 1e-300), 0).sum(axis=1).argmin()
        levels, deviations = levels[nearest], deviations[nearest]
    return levels - _DEVIATIONS * deviations, levels + _DEVIATIONS * deviations


def _expected(model: Model, response: Response, samples: Floats, shown: list[int]) -> dict[int, Floats]:
    """For each channel that `response` speaks of: the expected level, and the ends of its normal range."""
    sheet, found = sheet_of(response, samples), {}
    for channel in shown:
        if channel in response.inputs:  # Any value that was recorded is normal.
            found[channel] = np.outer([np.nan, *recorded_range(model, channel)], np.ones(len(samples)))
        elif channel in response.driven + response.vibrating:
            level, scatter, doubt = sheet.expected(channel)
            found[channel] = level + np.outer([0, -1, 1], _DEVIATIONS * scatter + doubt)
    return found


def _span(low: float, high: float) -> str:
    """With as many digits as tell its ends apart.

    >>> _span(1013.204, 1013.91), _span(-2440.4, 2290.1), _span(1e30, 3e30)
    ('1,013.2 to 1,013.91', '-2,440 to 2,290', '1e+30 to 3e+30')
    """
    largest = max(abs(low), abs(high))
    in_common = int(np.log10(max(1, largest / (high - low)))) if high > low else 0
    return " to ".join(units.format_number(end, 3 + in_common) for end in (low, high))


def _strip(name: str, line: Floats, normal: Floats) -> Element:
    """`normal` is as `_expected` gives it."""
    places = np.linspace(0, WIDTH, len(line))
    xs, low, high = extremes(places, line)
    _, expected, _ = extremes(places, normal[0])
    floor, ceiling = extremes(places, normal[1])[1], extremes(places, normal[2])[2]
    own = Scale.of(low, high)
    scale = own.including(floor, ceiling)
    areas = {"normal": (floor, ceiling), "expected": (expected, expected), "statistic thin": (low, high)}
    shapes = [outline(xs, scale.heights(a), scale.heights(b), kind) for kind, (a, b) in areas.items()]
    seen, usual = (
        _span(np.nanmin(a), np.nanmax(b)) if np.isfinite(a).any() else None
        for a, b in ((low, high), (floor, ceiling))
    )
    if own.wildest is not None and not scale.least <= own.wildest <= scale.most:
        seen = _span(own.least, own.most) + own.remark
    return strip(name, f"{seen or 'no values'}; normal is {usual or 'not known'}", shapes, "evidence")


def _strips(model: Model, samples: Floats, normal: dict[int, Floats]) -> list[Element]:
    for c, lines in normal.items():  # A flow that is often 0 has a wide spread, but is never negative.
        lines[1:] = np.clip(lines[1:], *recorded_range(model, c))
    return [_strip(model.channels[c], samples[:, c], lines) for c, lines in normal.items()]


def _cycle(model: Model, cycle: Floats, shown: list[int]) -> Element:
    bands, duration = normal_bands(model, cycle)
    legend = key({"observed": "this cycle", "normal": "normal band", "expected": "usual curve"})
    shares = axis(f"{share:.0%}" for share in np.linspace(0, 1, TICKS))
    caption = tag("figcaption", f"{duration.capitalize()}. The band is stretched to its length.")
    strips = _strips(model, cycle, {c: bands[c] for c in shown})
    return tag("figure", tag("h4", "Cycle"), legend, *strips, shares, caption, class_="signal cycle")


def _signal(model: Model, samples: Floats, shown: list[int]) -> Element:
    texts = {"observed": "signal", "normal": "normal range"}
    lowest, highest = _normal_range(model, samples[:, : len(model.channels)])
    normal = {c: np.outer([np.nan, lowest[c], highest[c]], np.ones(len(samples))) for c in shown}
    if response := model.contents.spec.response:
        normal, texts = normal | _expected(model, response, samples, shown), texts | {"expected": "expected"}
    strips = _strips(model, samples, {c: normal[c] for c in shown})
    if response and (first := shown[0]) in response.driven:  # A few percent do not show beside its swings.
        level, name = normal[first][0], model.channels[first] + LESS_EXPECTED
        strips.insert(1, _strip(name, samples[:, first] - level, normal[first] - level))
    places = np.linspace(0, len(samples), TICKS)
    labels = [units.format_seconds(at / model.rate) if model.rate else f"sample {at:,.0f}" for at in places]
    if model.calendar:
        dates = np.interp(np.linspace(0, len(samples) - 1, TICKS), np.arange(len(samples)), samples[:, -1])
        labels = [f"{datetime.fromtimestamp(round(at), zone_named(model.calendar)):%a %H:%M}" for at in dates]
    return tag("figure", tag("h4", "Signal"), key(texts), *strips, axis(labels), class_="signal")


def _spectrum(model: Model, samples: Floats, shown: list[int]) -> list[Element]:
    if (found := spectra(model, samples)) is None:
        return []
    highest, unit = found.frequencies[-1], "Hz" if model.rate else "per sample"
    xs, strips = found.frequencies * WIDTH / highest, []
    for channel in shown:
        observed, normal = np.nan_to_num(found.observed[channel]), np.nan_to_num(found.normal[channel])
        top = 1.1 * max(observed.max(), normal.max()) or 1.0
        shapes = [
            outline(xs, np.zeros(len(xs)), normal / top, "normal"),
            outline(xs, observed / top, observed / top, "statistic"),
        ]
        detail = f"scale 0 to {units.format_number(top, 2)}"
        strips.append(strip(model.channels[channel], detail, shapes, "evidence"))
    labels = [f"{units.format_number(frequency, 4)} {unit}" for frequency in np.linspace(0, highest, TICKS)]
    legend = key({"observed": "amplitude", "normal": "normal amplitude"})
    return [tag("figure", tag("h4", "Spectrum"), legend, *strips, axis(labels), class_="spectrum")]
