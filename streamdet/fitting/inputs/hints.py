"""What `fit` tells a user about inputs and the calendar: where they would help, and where they did not."""

import re
import shlex

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.engine.spec import Spec
from streamdet.fitting import averages, constants
from streamdet.fitting.classes import Recordings
from streamdet.fitting.describing import probed_samples
from streamdet.fitting.options import Options
from streamdet.fitting.sensors import PROCESS_RATE
from streamdet.fitting.window import has_cycle
from streamdet.signals.names import listed, split_unit
from streamdet.signals.zones import DAY

# Data cannot tell a cause from its effect, so a name decides where it can.
_DRIVING = re.compile(
    r"(?i)wind(?!ing|ow)|load|speed|rpm|outdoor|outside|ambient|weather|bulb|set.?point|demand|irradian|occupan"
    r"|throughput|feed|(^|[\W_])(oat|t.?out|t.?amb)($|[\W_])"
)
_STEPS = 8  # of the curve that stands for how one channel follows another
_MOST_WINDOWS, _MOST_CANDIDATES, _MOST_NAMED = 256, 16, 3
_WEEKS = 3  # so that one odd day is outvoted


def _explained_shares(driver: Floats, targets: Floats) -> Floats:
    """Of each target's variance, by a curve of steps along `driver`."""
    step = np.searchsorted(np.quantile(driver, np.arange(1, _STEPS) / _STEPS), driver)
    members = step == np.unique(step)[:, None]
    residuals = targets - members.T @ (members @ targets / members.sum(axis=1, keepdims=True))
    return np.asarray(1 - (residuals.var(axis=0) + 1e-300) / (targets.var(axis=0) + 1e-300))


def _likely_inputs(data: Recordings, spec: Spec) -> list[str]:
    width = len(spec.channels)
    samples = probed_samples(data, data.starts(spec.window, spec.window, _MOST_WINDOWS), spec.window)
    levels, variances = averages.mean(samples, 1), averages.variance(samples, 1)
    is_whole = np.isfinite(levels).all(axis=1)
    if is_whole.sum() < constants.LEAF_SAMPLES * _STEPS:
        return []
    levels, variances = levels[is_whole], variances[is_whole]
    # What a driver explains is a level, or the loudness of a vibration.
    targets = np.where(np.isin(np.arange(width), spec.vibrating), np.sqrt(variances), levels)
    moves = levels.var(axis=0) > np.median(variances, axis=0) / constants.FAR
    named = [c for c in np.flatnonzero(moves) if _DRIVING.search(spec.channels[c])][:_MOST_CANDIDATES]
    found = []
    for c in named or np.flatnonzero(moves)[: _MOST_CANDIDATES * (width <= _MOST_CANDIDATES)]:
        shares = _explained_shares(levels[:, c], targets) * ~np.isin(np.arange(width), [c, *named])
        if shares.max() > (1 / 3 if named else 0.8):
            found.append((float(shares.max()), spec.channels[c], spec.channels[shares.argmax()]))
    if not (found := sorted(found, reverse=True)[: _MOST_NAMED if named else 1]):
        return []
    share, driver, target = found[0]
    option = shlex.quote(",".join(split_unit(name)[0] or name for _, name, _ in found))
    return [
        f"{driver!r} looks like an input: it explains {share:.0%} of how {target!r} moves. "
        f"If it drives the machine, add --inputs {option}, and the rest is judged given that."
    ]


def _follows_the_clock(data: Recordings, spec: Spec, rate: float | None) -> list[str]:
    if not rate or not 2 * constants.FAR / DAY <= rate <= PROCESS_RATE:
        return []
    if spec.response:
        data = replace(data, samples=data.samples[:, list(spec.response.outputs)])
    if not any(has_cycle(data, round(days * DAY * rate)) for days in (1, 7)):
        return []
    return [
        "The signal follows the clock. If the machine keeps a schedule, add --calendar with the plant's time "
        "zone, such as --calendar Europe/Berlin."
    ]


def hints(data: Recordings, spec: Spec, options: Options) -> list[str]:
    """`data` is the baseline, as residuals if `spec` has a response."""
    response, found = spec.response, []
    if not options.inputs and len(spec.channels) > 1:
        found += _likely_inputs(data.recorded, spec)
    if not options.calendar:
        found += _follows_the_clock(data, spec, options.rate)
    elif data.times is not None and np.ptp(data.times) < (7 * _WEEKS - 1) * DAY:
        found.append(f"The baseline is shorter than {_WEEKS} weeks, so one odd day passes for the schedule.")
    if response and (free := sorted(set(response.outputs) - {*response.driven, *response.vibrating})):
        names = listed([spec.channels[c] for c in free])
        found.append(
            f"The baseline does not show that the inputs explain {names}, so that is judged as it would be "
            "without them. If they should explain it, record through more changes of the inputs, or add the "
            "input that is lacking, such as one that says when the machine runs."
        )
    return found
