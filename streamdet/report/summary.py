"""A model in words, for `fit`, `inspect` and reports."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from streamdet.detection.findings.inputs import figures
from streamdet.detection.findings.velocity import band
from streamdet.methods import METHODS
from streamdet.model import Model
from streamdet.signals.names import counted, listed
from streamdet.signals.plant_clock import period_of
from streamdet.signals.units import format_number, format_samples, format_time

Locate = Callable[[str | None, bool, Mapping[str, Any]], str | None]
"""From a class's name, whether it is normal, and a stretch of the report, to where that lies in a file."""

_LISTED = 12  # stretches that were left out
_STEADY = 6.0  # the most that the balls of a steady regime lie apart, in units of noise
_NAMED = 3  # channels in one line
_BLUNT = 3.0  # a regime in which a smaller gain passes gets a warning
_LEFT_OUT = {
    "incident": "something that does not recur",
    "departure": "a stop, or another departure from the inputs",
}
_FIGURES = {
    "separation": "separation",
    "radius": "radius",
    "risk": "risk",
    "miss_exponent": "best miss exponent",
    "error_bound": "error bound",
    "published_error_bound": "published bound",
}


def _figure(value: Any) -> str:
    return " and ".join(map(_figure, value)) if isinstance(value, list) else f"{value:.3g}"


def _views(views: list[dict[str, Any]]) -> str:
    features = dict.fromkeys(view["feature"] for view in views)
    count = f"{len(views)} view{'s' * (len(views) > 1)}"
    return f"{', '.join(features)} ({count}, {sum(view['reference'] for view in views):,} reference points)"


def _held_out(report: Mapping[str, Any]) -> str:
    text = f"{report['held_out_false_alarms']:.1%} false alarms"
    return text + (f", {report['held_out_misses']:.1%} misses" if "held_out_misses" in report else "")


def _where(
    model: Model, name: str | None, normal: bool, place: Mapping[str, Any], locate: Locate | None
) -> str:
    if located := locate and locate(name, normal, place):
        return located
    # A baseline and a fault may both lack a name.
    own = (each for each in model.report["classes"] if (each["name"], each["normal"]) == (name, normal))
    several = any(each["recordings"] > 1 for each in own)
    whole = f"stretch {place['recording'] + 1}" if several else "the recording"
    if not model.rate:
        return f"samples {place['start'] + 1:,} to {place['end']:,}" + f" of {whole}" * several
    start, end = (place[key] * period_of(model.rate) for key in ("start", "end"))
    decimals = 0 if end - start >= 10 else 2
    return f"{format_time(start, decimals)} to {format_time(end, decimals)} after the start of {whole}"


def _telling_channels(regimes: list[dict[str, Any]]) -> list[int]:
    """The channels whose level or deviation differs most between regimes, or else the first few."""
    levels, deviations = (np.array([each[key] for each in regimes]) for key in ("level", "deviation"))
    least = 1e-3 * (deviations.max(axis=0) + np.ptp(levels, axis=0)) + 1e-300
    apart = np.log1p(np.ptp(levels, axis=0) / (deviations.max(axis=0) + least)) + np.ptp(
        np.log(deviations + least), axis=0
    )
    return sorted(np.argsort(-apart, kind="stable")[:_NAMED].tolist())


def _typical(model: Model, figures: Mapping[str, Any], channels: list[int]) -> str:
    recorded = np.reshape(model.contents.spec.extremes, (2, -1)).T.tolist()
    length = [f"cycles of {format_samples(figures['level'][-1], model.rate)}"] if model.cycles else []

    def usual(channel: int) -> str:
        """As a range where ± would take in values that never occurred, such as a negative flow."""
        if "peaks" in figures:
            return " to ".join(format_number(ends[channel], 3) for ends in figures["peaks"])
        level, deviation = figures["level"][channel], figures["deviation"][channel]
        ends = [level - deviation, level + deviation]
        if deviation and recorded and (within := np.clip(ends, *recorded[channel]).tolist()) != ends:
            return " to ".join(format_number(end, 4) for end in within)
        return f"{format_number(level, 4)} ± {format_number(deviation, 2)}"

    return ", ".join(
        [*length, *(f"{model.channels[c]} {usual(c)}" for c in channels if c < len(model.channels))]
    )


def catches(found: Mapping[str, Any]) -> str:
    gain, levels = found.get("amplitude"), list(found["level"].items())
    amplitude = f"{gain:g} times the amplitude" if gain else "no growth in amplitude up to 100 times"
    shifts = [f"{size:g} in {name}" if size else f"none in {name}" for name, size in levels[:_NAMED]]
    which = " (the least watched)" * (len(levels) > _NAMED)
    return f"{amplitude}; " * ("amplitude" in found) + f"a rise in level of {', '.join(shifts)}{which}"


def _regimes(model: Model, locate: Locate | None) -> Iterator[tuple[str, str]]:
    regimes = model.report.get("regimes", [])
    channels, spec = _telling_channels(regimes) if regimes else [], model.contents.spec
    normal = (each for each in spec.regimes if spec.classes[each.owner].normal)
    varies = [(np.ptp(each.centres, axis=0) * each.metric).max() > _STEADY for each in normal]
    for number, (regime, found) in enumerate(
        zip(regimes, model.report.get("sensitivity", ()), strict=True), 1
    ):
        whole = repr(regime["class"]) if regime["class"] else "the baseline"
        manner = f"varying ({regime['balls']:,} balls)" if varies[number - 1] else "steady"
        manner = "a product" if model.cycles else manner
        if stay := regime["longest_stay"]:
            manner = f"passing, and a change if it lasts {format_samples(stay, model.rate)}"
        where = _where(model, regime["class"], True, regime["example"], locate)
        share = (
            f"all of {whole}"
            if regime["share"] == 1
            else f"{regime['share']:.0%} of {whole}, as from {where}"
        )
        yield f"regime {number}", f"{share}; {manner}; {_typical(model, regime, channels)}"
        yield "  catches", catches(found)
        if model.window > 1 and not stay and (found.get("amplitude", 1) or np.inf) > _BLUNT:
            yield (
                "  warning",
                "only gross changes show here, as this regime is brief or erratic: record more of it",
            )


def _left_out(model: Model, locate: Locate | None) -> Iterator[tuple[str, str]]:
    stretches = model.report.get("left_out", [])
    if excluded := model.report.get("excluded"):
        length = format_samples(excluded["samples"], model.rate)
        yield "left out", f"{length} in {counted(excluded['spans'], 'span')} that you named"
    # Where not all are shown, the longest go first, and placeholders last.
    ranked = sorted(stretches, key=lambda each: ("value" in each, each["start"] - each["end"]))
    for each in ranked[:_LISTED] if len(stretches) > _LISTED else stretches:
        channels = ", ".join(each["channels"][:_NAMED])
        what = f"the placeholder {each['value']:g}" if "value" in each else _LEFT_OUT[each["reason"]]
        what = "a rare kind of cycle" if model.cycles else what
        yield (
            "left out",
            f"{_where(model, each['class'], each['normal'], each, locate)}: {what}, in {channels}",
        )
    if len(stretches) > _LISTED:
        yield "left out", f"{len(stretches) - _LISTED:,} more, which `streamdet inspect --json` lists"
    elif not (stretches or excluded) and model.report.get("regimes"):
        yield "left out", "nothing"


def _lessons(model: Model) -> Iterator[tuple[str, str]]:
    lessons = model.report.get("lessons", [])
    if len(lessons) > _LISTED:
        yield "taught", f"{len(lessons) - _LISTED:,} earlier names, which `streamdet inspect --json` lists"
    for each in lessons[-_LISTED:]:
        source = f"{counted(each['windows'], 'window')} in {counted(each['lessons'], 'lesson')}"
        typical = _typical(model, each, _telling_channels([*model.report["regimes"], each]))
        yield (
            "taught",
            f"{each['name']!r} as {'normal' if each['normal'] else 'a fault'}, from {source}; {typical}",
        )
        if each["normal"]:
            yield "  catches", catches(each["sensitivity"])


def _response(model: Model) -> Iterator[tuple[str, str]]:
    spec, names = model.contents.spec, model.channels
    if not (response := spec.response):
        return
    extremes = np.reshape(spec.extremes, (2, -1))
    for c in response.inputs[: len(model.inputs)]:
        yield "input", f"{names[c]}, recorded from {' to '.join(figures(*extremes[:, c].tolist()))}"
    if model.calendar:
        yield "calendar", f"the hour and the weekday in {model.calendar}"
    scatters = dict(zip(response.outputs, response.scatters.tolist(), strict=True))
    for c in response.driven[:_LISTED]:
        yield "expected", f"{names[c]}, usually to within {figures(2 * scatters[c])[0]} a sample"
    if response.vibrating:
        yield "expected", f"the vibration of {', '.join(names[c] for c in response.vibrating[:_LISTED])}"


def _mechanics(model: Model) -> Iterator[tuple[str, str]]:
    spec = model.contents.spec
    if shaft := spec.shaft:
        speed = f"{shaft.rpm:,g} rpm" if shaft.channel is None else f"as {model.channels[shaft.channel]} says"
        yield (
            "speed",
            "; ".join([speed, *(f"{part} at {order:g} times that" for part, order in shaft.parts.items())]),
        )
    if spec.accelerations and model.rate and (seen := band(model.window, model.rate)):
        fastest = sorted(spec.accelerations, key=lambda each: -each.velocity)[:_NAMED]
        sizes = (
            f"{format_number(each.velocity, 2)} mm/s on {model.channels[each.channel]}" for each in fastest
        )
        yield "velocity", f"up to {', '.join(sizes)} (RMS from {seen[0]:,.0f} to {seen[1]:,.0f} Hz)"


def _trigger(model: Model) -> Iterator[tuple[str, str]]:
    if trigger := model.cycles and model.cycles.trigger:
        side = "above" if trigger.sign > 0 else "below"
        rest, longest = (format_samples(count, model.rate) for count in (trigger.rest, model.longest))
        yield "trigger", f"a cycle lasts while {model.channels[trigger.channel]} is {side} {trigger.level:g}"
        yield "trigger", f"it may come back for {rest} within a cycle, which is overdue after {longest}"


def stuck_channels(model: Model) -> str:
    """A sentence about those that never changed in the baseline, if there are any."""
    varying = set(model.contents.spec.varying)
    if not (stuck := [name for c, name in enumerate(model.channels) if c not in varying]):
        return ""
    return (
        f"{listed(stuck)} stayed at one value throughout the baseline: unless that is right, check the sensor"
    )


def learnt(model: Model, locate: Locate | None = None) -> Iterator[tuple[str, str]]:
    """What the model takes for normal, and what it catches."""
    for each in model.report["classes"]:
        stretches = f" in {each['recordings']:,} stretches" * (each["recordings"] > 1)
        stretches = f", with {counted(each['cycles'], 'cycle')}" if "cycles" in each else stretches
        name = f"{each['name']}: " if each["name"] else ""
        yield (
            "baseline" if each["normal"] else "fault",
            f"{name}{format_samples(each['samples'], model.rate)}{stretches}",
        )
    if stuck := stuck_channels(model):
        yield "stuck", stuck
    yield from _response(model)
    yield from _mechanics(model)
    yield from _trigger(model)
    yield from _regimes(model, locate)
    yield from _left_out(model, locate)
    yield from _lessons(model)


def _lines(model: Model, locate: Locate | None) -> Iterator[tuple[str, str]]:
    report, spec = model.report, model.contents.spec
    yield "model", model.fingerprint
    yield (
        "channels",
        ", ".join(model.channels) if model.named else f"{len(model.channels)}, taken by position",
    )
    reason = f", as {report['window_chosen']}" if "window_chosen" in report else ""
    if model.cycles:
        yield "window", f"one cycle, usually of {format_samples(model.window, model.rate)}"
    else:
        yield "window", format_samples(model.window, model.rate) + reason
        yield "hop", format_samples(model.hop, model.rate)
    yield from learnt(model, locate)
    yield "test", f"{model.test} ({METHODS[model.test].title})"
    if "why" in report:
        yield "chosen by", report["why"]
    deciding = [view for view in report["views"] if view["test"] == model.test]
    yield "features", _views(deciding)
    how = (
        f"calibrated for {model.alpha:.3g} false alarms a window"
        if report["calibrated"]
        else "not calibrated"
    )
    yield "threshold", f"{model.threshold:.4g}, {how}"
    if "false_alarm_every" in report:
        rule = "CUSUM, " if spec.cusum else ""
        yield (
            "alarms",
            f"{rule}at most one false in {format_samples(report['false_alarm_every'], model.rate)}",
        )
    if "held_out_false_alarms" in report:
        yield "held out", _held_out(report)
    where = (
        "" if len(deciding) == 1 else " in the widest view" if model.test == "np" else " in the clearest view"
    )
    for key, label in _FIGURES.items():
        if key in report:
            yield (
                label,
                _figure(report[key])
                + (", for independent samples and a threshold of 0" if "bound" in key else where),
            )
    for key, basis in (
        ("window_for_error", "proved for independent samples"),
        ("estimated_window_for_error", "estimated"),
    ):
        if key in report:
            needs = ", ".join(f"{size:,} for {100 * float(error):g}%" for error, size in report[key].items())
            yield "window needed", f"{needs} error ({basis})"
    for note in report["notes"]:
        yield "note", note


def describe(model: Model, locate: Locate | None = None) -> list[tuple[str, str]]:
    """Labels and their texts."""
    return list(_lines(model, locate))
