"""Whether a learned baseline stands out among those of its rule, as a machine may be faulty when new."""

from collections.abc import Iterator, Mapping

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.common.series import median_and_deviation
from streamdet.engine.alarm_rule import WARNING
from streamdet.model import Model

_FEWEST = 3  # Of two that differ, either may be the odd one.
# How far loudness must lie above the median. A level needs twice that, as few machines give a poor deviation.
_DEVIATIONS = 3.0
_MOST_REMARKS = 3


class Profile(msgspec.Struct, frozen=True):
    """A model's loudest lasting way of running, by channel."""

    channels: tuple[str, ...]
    vibrating: np.ndarray
    level: Floats
    deviation: Floats
    tone: Floats
    """The amplitude of the strongest frequency; zero where the model has no spectra."""


def profile_of(model: Model) -> Profile | None:
    spec, width = model.contents.spec, len(model.channels)
    vibrating = np.isin(np.arange(width), spec.vibrating)
    regimes = zip(model.report.get("regimes", ()), spec.regimes, strict=False)
    lasting = [(figures, regime) for figures, regime in regimes if not regime.longest_stay]
    if not lasting or model.cycles:  # Sisters may have made other products.
        return None
    figures, regime = max(lasting, key=lambda pair: np.dot(pair[0]["deviation"], vibrating))
    tone = np.median(regime.spectra.amplitudes.max(axis=2), axis=0) if regime.spectra else np.zeros(width)
    level, deviation = np.array([figures["level"], figures["deviation"]])
    return Profile(model.channels, vibrating, level, deviation, tone)


def _from_median(values: Floats) -> tuple[Floats, Floats]:
    """For machines × channels: how far each lies above the median, and the robust deviation of that."""
    middle, deviation = median_and_deviation(values)
    return values - middle, deviation


def _remarks(profiles: list[Profile]) -> Iterator[tuple[int, str]]:
    """Each way in which a machine stands out, after that machine's place in `profiles`."""
    names, vibrating = profiles[0].channels, np.mean([each.vibrating for each in profiles], axis=0) > 0.5
    deviations, tones, levels = (
        np.array([getattr(each, name) for each in profiles]) for name in ("deviation", "tone", "level")
    )
    for what, sizes in (("the vibration of", deviations), ("the strongest tone in", tones)):
        apart, spread = _from_median(np.log(sizes + 1e-300))
        is_odd = (apart > np.maximum(np.log(WARNING), _DEVIATIONS * spread)) & (np.median(sizes, axis=0) > 0)
        for place, c in np.argwhere(is_odd & vibrating):
            yield place, f"{what} {names[c]} is {np.exp(apart[place, c]):.2g} times that of the others"
    apart, spread = _from_median(levels)
    # A level counts only where it is also far off by the channel's own noise and size.
    usual, noise = np.median([levels, deviations], axis=1)
    least = np.maximum(2 * _DEVIATIONS * np.hypot(spread, noise), abs(usual) / 4)
    for place, c in np.argwhere((abs(apart) > least) & (abs(usual) > 0) & ~vibrating):
        yield place, f"{names[c]} lies at {levels[place, c]:.3g}, where the others lie at {usual[c]:.3g}"


def standing_out(sisters: Mapping[str, Profile]) -> dict[str, str]:
    """For each of one rule's streams whose baseline stands out, how it does."""
    alike: dict[tuple[str, ...], list[str]] = {}
    for stream, profile in sisters.items():
        alike.setdefault(profile.channels, []).append(stream)
    found: dict[str, list[str]] = {}
    for streams in (each for each in alike.values() if len(each) >= _FEWEST):
        for place, remark in _remarks([sisters[each] for each in streams]):
            found.setdefault(streams[place], []).append(remark)
    return {stream: "; ".join(remarks[:_MOST_REMARKS]) for stream, remarks in found.items()}
