"""`window="auto"`: several of the signal's oscillations, or a short window for process values."""

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.features.base import SPECTRAL
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import samples_of
from streamdet.fitting.sensors import PROCESS_RATE
from streamdet.signals.captures import capture_length
from streamdet.signals.units import format_samples

_CYCLES = 4  # in a window, so that each of its frames holds one
_LEAST_SECONDS = 0.1  # a turn of a shaft at 600 rpm, which faults of gears and bearings repeat with
_TURNS = 8  # A peak is then placed to within a few percent of the shaft's speed.
_DAYS = (24, 48, 96, 144, 288, 1440)  # the samples in a day, at the intervals that loggers use
_LONGEST = 2**14
_MOST_DAYS = 64  # a budget


def _periods(data: Recordings, length: int) -> Floats:
    """For each varying channel, the period that halves its energy; infinite where it only wanders."""
    starts = data.starts(
        length, length // 2, max(4, constants.WINDOW_VALUES // (16 * length * data.samples.shape[1]))
    )
    pieces = samples_of(data, starts, length)[..., data.varying()]
    centred = np.nan_to_num(pieces - averages.mean(pieces, 1)[:, None])
    power = abs(np.fft.rfft(centred * np.hanning(length)[:, None], axis=1)[:, 1:]) ** 2
    shares = np.cumsum(power, axis=1)
    # The median over the pieces keeps a knock, a step or a rest from deciding.
    low, middle, high = (
        np.median((shares < part * shares[:, -1:]).sum(axis=1) + 1, axis=0) for part in (0.25, 0.5, 0.75)
    )
    # A slow oscillation is a narrow line, and wandering is not.
    return np.where(
        (middle > 2) & ((length / middle < 2 * SPECTRAL) | (high < 2 * low)), length / middle, np.inf
    )


def has_cycle(data: Recordings, day: int) -> bool:
    """Whether some channel has a sharp and fairly strong line at one cycle in `day` samples."""
    start, stop = data.pieces[data.lengths.argmax()]
    count = min(int(stop - start), constants.WINDOW_VALUES // (16 * data.samples.shape[1]))
    days = min(_MOST_DAYS, count // day)
    if days < constants.LEAST_WINDOWS:
        return False
    samples = data.samples[start : start + days * day]
    power = abs(np.fft.rfft(np.nan_to_num(samples - averages.mean(samples, 0)), axis=0)) ** 2
    beside = power[[days - 2, days - 1, days + 1, days + 2]].max(axis=0)
    return bool(
        (power[days] > np.maximum(constants.FAR**2 * beside, constants.BRIEF * power.sum(axis=0))).any()
    )


def choose_window(
    data: Recordings, rate: float | None, inputs: tuple[int, ...] = (), turn: float = 0.0
) -> tuple[int, str]:
    """The window, and the reason for it as a sentence. `turn` is the seconds of one turn of the shaft."""
    if inputs:
        data = replace(data, samples=np.delete(data.samples, inputs, axis=1))
    stretch, is_slow = min(int(np.median(data.lengths)), _LONGEST), (rate or np.inf) <= PROCESS_RATE
    longest = max(1, min(int(data.lengths.sum()) // constants.ENOUGH_WINDOWS, stretch))
    for day in [round(86_400 * rate)] * is_slow if rate else _DAYS:
        if day >= _DAYS[0] and has_cycle(data, day):
            why = (
                f"the signal has a daily cycle of {day:,} samples, and a window is at most a quarter of that"
            )
            return min(longest, constants.PROCESS_WINDOW, day // 4), why
    may_oscillate = not is_slow and stretch >= SPECTRAL and len(data.varying())
    periods = _periods(data, stretch) if may_oscillate else np.array([np.inf])
    wanted, capture = _LEAST_SECONDS * (rate or 0), capture_length(data.lengths.tolist()) or 0
    # A few long runs, or bouts of only roughly one length, are no captures.
    alike = np.count_nonzero(np.isclose(data.lengths, np.median(data.lengths), rtol=constants.PRECISION))
    if np.isinf(periods).mean() > 0.5:
        window, why = max(constants.PROCESS_WINDOW, int(wanted)), "the channels move as process values do"
    elif SPECTRAL <= capture <= 4 * _LONGEST and alike >= 2 * constants.LEAST_WINDOWS:
        return capture, "the recording is separate captures, and each is one window"
    else:
        period = float(np.median(periods[np.isfinite(periods)]))
        window = 2 ** int(np.ceil(np.log2(max(_CYCLES * period, _CYCLES * SPECTRAL, wanted))))
        why = f"the signal oscillates, with a period of about {format_samples(period, rate)}"
    if rate and may_oscillate and window < (for_orders := _TURNS * turn * rate):
        window, why = 2 ** int(np.ceil(np.log2(for_orders))), f"orders need {_TURNS} turns of the shaft"
    return (
        (window, why) if window <= longest else (longest, f"{why}, and the recording is too short for more")
    )
