"""The model of cycles: the default one on their profiles, with a report in the terms of the recordings."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.spec import Cycles, Spec, Trigger
from streamdet.features.cycle import PROFILE
from streamdet.fitting import constants, reporting
from streamdet.fitting.classes import Recordings, baseline_of
from streamdet.fitting.cleaning import Cleaned, without_incidents, without_placeholders
from streamdet.fitting.cycles.cutting import cycles_in, profiled, with_lengths
from streamdet.fitting.cycles.products import sort_cycles
from streamdet.fitting.framing import cycle_columns
from streamdet.fitting.one_class import build_balls
from streamdet.fitting.options import Options
from streamdet.model import Contents


def _unit(cleaned: list[Cleaned]) -> Floats:
    """The deviation within a product. The step from one cycle to the next may be to another product."""
    products = (own.windows.at(group.starts) for own in cleaned if own.data.normal for group in own.regimes)
    deviations = [np.maximum(each.means.std(axis=0), constants.PRECISION) for each in products]
    return np.asarray(np.sqrt(np.mean(np.square(deviations), axis=0)))


def _without_checks_of_length(spec: Spec) -> Spec:
    """The last channel is no sensor. A cycle that is at rest, or quiet, is a change that its curve shows."""
    assert spec.sensors
    limits, is_sensor = spec.sensors, np.arange(len(spec.channels)) < len(spec.channels) - 1
    sensors = replace(
        limits,
        stuck_after=limits.stuck_after * is_sensor,
        clipped_from=limits.clipped_from * is_sensor,
        never_repeats=limits.never_repeats * is_sensor,
    )
    varying = tuple(c for c in spec.varying if is_sensor[c])
    return replace(spec, sensors=sensors, varying=varying, faint=(), vibrating=())


def _report(
    report: dict[str, Any], classes: list[Recordings], cycles: list[Integers], rate: float | None
) -> dict[str, Any]:
    by_class = {(data.name, data.normal): (data, own) for data, own in zip(classes, cycles, strict=True)}

    def placed(entry: dict[str, Any], name: str | None, normal: bool) -> dict[str, Any]:
        data, own = by_class[name, normal]
        start, stop = own[entry["recording"]]
        return entry | reporting.place_of(data, start, stop, rate)

    return report | {
        "classes": [reporting.of_class(data) | {"cycles": len(own)} for data, own in by_class.values()],
        "regimes": [
            each | {"example": placed(each["example"], each["class"], True)} for each in report["regimes"]
        ],
        "left_out": [placed(each, each["class"], each["normal"]) for each in report["left_out"]],
    }


def _notes(baseline: Recordings) -> list[str]:
    """`baseline` is of profiles."""
    count, found = len(baseline.pieces), []
    if lacking := int(np.isnan(baseline.samples[::PROFILE]).any(axis=1).sum()):
        found.append(f"The baseline has {lacking:,} cycles with too many missing values, which are not used.")
    if count < constants.NEIGHBOURS:
        found.append(
            f"{count} cycles are few, which widens the threshold: record 100 or more of each product."
        )
    return found


def build_cycles(classes: list[Recordings], options: Options, trigger: Trigger | None) -> Contents[Spec]:
    classes = [without_placeholders(each) for each in classes]
    trigger = trigger and with_lengths(trigger, baseline_of(classes))
    cycles = [cycles_in(each, trigger) for each in classes]
    least = constants.LEAST_WINDOWS
    profiles = [profiled(data, own, least, trigger) for data, own in zip(classes, cycles, strict=True)]
    healthy = [own for data, own in zip(classes, cycles, strict=True) if data.normal]
    length = round(np.median(np.concatenate([own[:, 1] - own[:, 0] for own in healthy])))
    period = round(np.median(np.concatenate([np.diff(own[:, 0]) for own in healthy])))
    every = options.false_alarm_every
    if every:  # It was given in the stream's samples.
        alpha = options.alpha if options.cusum else min(0.5, period / every)
        options = replace(options, alpha=alpha, false_alarm_every=max(1, every * PROFILE // period))
    own_names = options.names or tuple(map(str, range(classes[0].samples.shape[1])))
    length_name = "duration" + " of the cycle" * ("duration" in own_names)
    cleaned, columns = without_incidents(
        profiles, lambda kept: cycle_columns(baseline_of(kept), options), sort_cycles, options
    )
    contents = build_balls(
        cleaned, columns, _unit(cleaned), replace(options, names=(*own_names, length_name))
    )
    report = _report(contents.report, classes, cycles, options.rate)
    report["notes"] = _notes(baseline_of(profiles))
    return replace(
        contents,
        spec=replace(_without_checks_of_length(contents.spec), cycles=Cycles(length, period, trigger)),
        named=options.names is not None,
        report=report | ({"false_alarm_every": every} if every else {}),
    )
