"""What an alarm saw: its signal and its spectrum, each against normal."""

from collections.abc import Sequence
from xml.etree.ElementTree import Element

import numpy as np

from streamdet import units
from streamdet.arrays import Floats
from streamdet.charts.markup import tag
from streamdet.charts.strips import TICKS, WIDTH, axis, extremes, key, outline, strip
from streamdet.findings import spectra
from streamdet.model import Model

_MOST_CHANNELS = 4
_DEVIATIONS = 3  # either side of its level, within which a normal signal mostly stays


def evidence(model: Model, samples: Floats, blamed: Sequence[str]) -> list[Element]:
    """Figures of the `blamed` channels first, and of others while there is room."""
    names = list(dict.fromkeys([*(name for name in blamed if name in model.channels), *model.channels]))
    shown = [model.channels.index(name) for name in names[:_MOST_CHANNELS]]
    samples = np.where(np.isinf(samples), np.nan, samples)
    with np.errstate(over="ignore", invalid="ignore"):  # A broken sensor may send any number.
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


def _span(low: float, high: float) -> str:
    """With as many digits as tell its ends apart.

    >>> _span(1013.204, 1013.91), _span(-2440.4, 2290.1), _span(1e30, 3e30)
    ('1,013.2 to 1,013.91', '-2,440 to 2,290', '1e+30 to 3e+30')
    """
    largest = max(abs(low), abs(high))
    in_common = int(np.log10(max(1, largest / (high - low)))) if high > low else 0
    return " to ".join(f"{float(f'{end:.{3 + in_common}g}'):,.12g}" for end in (low, high))


def _signal(model: Model, samples: Floats, shown: list[int]) -> Element:
    lowest, highest = _normal_range(model, samples)
    strips = []
    for channel in shown:
        xs, low, high = extremes(np.linspace(0, WIDTH, len(samples)), samples[:, channel])
        normal = np.array([lowest[channel], highest[channel]])
        least, most = np.fmin.reduce(low, initial=normal[0]), np.fmax.reduce(high, initial=normal[1])
        middle, span = least / 2 + most / 2, (most - least) * 1.1 or 1.0
        floor, ceiling = np.repeat((normal[:, None] - middle) / span + 0.5, 2, axis=1)
        shapes = [
            outline(np.array([0.0, WIDTH]), floor, ceiling, "normal"),
            outline(xs, (low - middle) / span + 0.5, (high - middle) / span + 0.5, "statistic thin"),
        ]
        seen = "no values" if np.isnan(low).all() else _span(np.nanmin(low), np.nanmax(high))
        detail = f"{seen}; normal is {_span(*normal)}"
        strips.append(strip(model.channels[channel], detail, shapes, "evidence"))
    places = np.linspace(0, len(samples), TICKS)
    labels = [units.format_seconds(at / model.rate) if model.rate else f"sample {at:,.0f}" for at in places]
    legend = key({"observed": "signal", "normal": "normal range"})
    return tag("figure", tag("h4", "Signal"), legend, *strips, axis(labels), class_="signal")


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
        strips.append(strip(model.channels[channel], f"scale 0 to {top:.2g}", shapes, "evidence"))
    labels = [f"{frequency:.4g} {unit}" for frequency in np.linspace(0, highest, TICKS)]
    legend = key({"observed": "amplitude", "normal": "normal amplitude"})
    return [tag("figure", tag("h4", "Spectrum"), legend, *strips, axis(labels), class_="spectrum")]
