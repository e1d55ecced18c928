"""`window="auto"`: the shortest window that holds the signal's slower oscillations several times over."""

import numpy as np

from streamdet.arrays import Floats
from streamdet.captures import capture_length
from streamdet.features.base import SPECTRAL
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import samples_of
from streamdet.units import format_samples

_CYCLES = 8  # in a window, so that each of its frames holds two
_SLOWER = 0.1  # the share of a channel's energy that may be slower than those cycles
_LEAST_SECONDS = 0.1  # a turn of a shaft at 600 rpm, which faults of gears and bearings repeat with
_PROCESS_RATE = 2.0  # Hz: nothing that is sampled more slowly is vibration
_LONGEST = 2**14


def _periods(data: Recordings, length: int) -> Floats:
    """For each varying channel, the period of its slower oscillations; infinite where it only wanders."""
    starts = data.starts(
        length, length, max(4, constants.WINDOW_VALUES // (16 * length * data.samples.shape[1]))
    )
    pieces = samples_of(data, starts, length)[..., data.varying()]
    centred = np.nan_to_num(pieces - averages.mean(pieces, 1)[:, None])
    power = abs(np.fft.rfft(centred * np.hanning(length)[:, None], axis=1)[:, 1:]) ** 2
    # Each piece has an equal say, so that one knock or step does not decide.
    shares = np.cumsum((power / (power.sum(axis=1, keepdims=True) + 1e-300)).sum(axis=0), axis=0)
    slower, middle = ((shares < share * shares[-1]).sum(axis=0) + 1 for share in (_SLOWER, 0.5))
    return np.where(middle > 2, length / slower, np.inf)


def choose_window(data: Recordings, rate: float | None) -> tuple[int, str]:
    """The window, and the reason for it as a sentence."""
    if (length := capture_length(data.lengths.tolist())) and SPECTRAL <= length <= 4 * _LONGEST:
        return length, "the recording is separate captures, and each is one window"
    enough = int(data.lengths.sum()) // constants.ENOUGH_WINDOWS
    longest = max(1, min(enough, int(np.median(data.lengths)), _LONGEST))
    periods = _periods(data, longest) if longest >= SPECTRAL and len(data.varying()) else np.array([np.inf])
    if (rate is not None and rate <= _PROCESS_RATE) or np.isinf(periods).mean() > 0.5:
        window = min(longest, constants.PROCESS_WINDOW)
        short = (
            "the recording is too short for more"
            if window < constants.PROCESS_WINDOW
            else "a short one reacts soonest"
        )
        return window, f"the channels move as process values do, and {short}"
    period = float(np.median(periods[np.isfinite(periods)]))
    wanted = 2 ** int(np.ceil(np.log2(max(SPECTRAL, _CYCLES * period, _LEAST_SECONDS * (rate or 0)))))
    why = f"the signal's slower oscillations take {format_samples(period, rate)}"
    if wanted > longest:
        return (
            longest,
            f"{why}, but a longer window would leave fewer than {constants.ENOUGH_WINDOWS} to learn from",
        )
    return wanted, f"{why}, and a window holds at least {_CYCLES} of them"
