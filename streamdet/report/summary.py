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

Locate = Callable[[bool, Mapping[str, Any]], str | None]
"""From whether a class is normal, and a stretch of it in the report, to where that lies in a file."""
Lines = Iterator[tuple[str, str]]
"""Labels and their texts."""

_LISTED = 12  # stretches that were left out
_STEADY = 6.0  # the most that the balls of a steady regime lie apart, in units of noise
_NAMED = 3  # channels in one line
_BLUNT = 3.0  # a regime in which a smaller gain passes gets a warning
_BLUNT_WARNING = "only gross changes show here, as this regime is brief or erratic: record more of it"
_LEFT_OUT = {
    "incident": "something that does not recur",
    "departure": "a stop, or another departure from the inputs",
}
_WINDOWS_NEEDED = {
    "window_for_error": "proved for independent samples",
    "estimated_window_for_error": "estimated",
}
_FIGURES = {
    "separation": "separation",
    "radius": "radius",
    "risk": "risk",
    "miss_exponent": "best miss exponent",
    "error_bound": "error bound",
    "published_error_bound": "published bound",
}


def _where(model: Model, normal: bool, place: Mapping[str, Any], locate: Locate | None) -> str:
    if located := locate and locate(normal, place):
        return located
    # A baseline and a fault may both lack a name.
    own = (c for c in model.report["classes"] if (c["name"], c["normal"]) == (place["class"], normal))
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
    in_level = np.log1p(np.ptp(levels, axis=0) / (deviations.max(axis=0) + least))
    in_deviation = np.ptp(np.log(deviations + least), axis=0)
    return sorted(np.argsort(-(in_level + in_deviation), kind="stable")[:_NAMED].tolist())


def recorded_range(model: Model, channel: int) -> tuple[float, float]:
    """Its lowest and highest value in the baseline. Older models do not have them."""
    extremes = model.contents.spec.extremes
    return (extremes[channel], extremes[len(extremes) // 2 + channel]) if extremes else (-np.inf, np.inf)


def _typical(model: Model, figures: Mapping[str, Any], channels: list[int]) -> str:
    length = [f"cycles of {format_samples(figures['level'][-1], model.rate)}"] if model.cycles else []

    def usual(channel: int) -> str:
        """As a range where ± would take in values that never occurred, such as a negative flow."""
        if "peaks" in figures:
            return " to ".join(format_number(ends[channel], 3) for ends in figures["peaks"])
        level, deviation = figures["level"][channel], figures["deviation"][channel]
        ends = [level - deviation, level + deviation]
        if deviation and (within := np.clip(ends, *recorded_range(model, channel)).tolist()) != ends:
            return " to ".join(format_number(end, 4) for end in within)
        return f"{format_number(level, 4)} ± {format_number(deviation, 2)}"

    named = (f"{model.channels[c]} {usual(c)}" for c in channels if c < len(model.channels))
    return ", ".join([*length, *named])


def catches(found: Mapping[str, Any]) -> str:
    gain, levels = found.get("amplitude"), list(found["level"].items())
    amplitude = f"{gain:g} times the amplitude" if gain else "no growth in amplitude up to 100 times"
    shifts = [f"{size:g} in {name}" if size else f"none in {name}" for name, size in levels[:_NAMED]]
    which = " (the least watched)" * (len(levels) > _NAMED)
    return f"{amplitude}; " * ("amplitude" in found) + f"a rise in level of {', '.join(shifts)}{which}"


def _regimes(model: Model, locate: Locate | None) -> Lines:
    regimes = model.report.get("regimes", [])
    channels, spec = _telling_channels(regimes) if regimes else [], model.contents.spec
    normal = (each for each in spec.regimes if spec.classes[each.owner].normal)
    varies = [(np.ptp(each.centres, axis=0) * each.metric).max() > _STEADY for each in normal]
    for place, regime in enumerate(regimes):
        manner = f"varying ({regime['balls']:,} balls)" if varies[place] else "steady"
        manner = "a product" if model.cycles else manner
        if stay := regime["longest_stay"]:
            manner = f"passing, and a change if it lasts {format_samples(stay, model.rate)}"
        whole = repr(regime["class"]) if regime["class"] else "the baseline"
        where = _where(model, True, regime["example"] | {"class": regime["class"]}, locate)
        part = f"{regime['share']:.0%} of {whole}, as from {where}"
        share = f"all of {whole}" if regime["share"] == 1 else part
        yield f"regime {place + 1}", f"{share}; {manner}; {_typical(model, regime, channels)}"
        found = model.report["sensitivity"][place]
        yield "  catches", catches(found)
        if model.window > 1 and not stay and (found.get("amplitude", 1) or np.inf) > _BLUNT:
            yield "  warning", _BLUNT_WARNING


def _left_out(model: Model, locate: Locate | None) -> Lines:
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
        yield "left out", f"{_where(model, each['normal'], each, locate)}: {what}, in {channels}"
    if len(stretches) > _LISTED:
        yield "left out", f"{len(stretches) - _LISTED:,} more, which `streamdet inspect --json` lists"
    elif not (stretches or excluded) and model.report.get("regimes"):
        yield "left out", "nothing"


def _lessons(model: Model) -> Lines:
    lessons = model.report.get("lessons", [])
    if len(lessons) > _LISTED:
        yield "taught", f"{len(lessons) - _LISTED:,} earlier names, which `streamdet inspect --json` lists"
    for each in lessons[-_LISTED:]:
        source = f"{counted(each['windows'], 'window')} in {counted(each['lessons'], 'lesson')}"
        typical = _typical(model, each, _telling_channels([*model.report["regimes"], each]))
        meaning = "normal" if each["normal"] else "a fault"
        yield "taught", f"{each['name']!r} as {meaning}, from {source}; {typical}"
        if each["normal"]:
            yield "  catches", catches(each["sensitivity"])


def _response(model: Model) -> Lines:
    spec, names = model.contents.spec, model.channels
    if not (response := spec.response):
        return
    for c in response.inputs[: len(model.inputs)]:
        yield "input", f"{names[c]}, recorded from {' to '.join(figures(*recorded_range(model, c)))}"
    if model.calendar:
        yield "calendar", f"the hour and the weekday in {model.calendar}"
    scatters = dict(zip(response.outputs, response.scatters.tolist(), strict=True))
    for c in response.driven[:_LISTED]:
        yield "expected", f"{names[c]}, usually to within {figures(2 * scatters[c])[0]} a sample"
    if response.vibrating:
        yield "expected", f"the vibration of {', '.join(names[c] for c in response.vibrating[:_LISTED])}"


def _mechanics(model: Model) -> Lines:
    spec = model.contents.spec
    if shaft := spec.shaft:
        speed = f"{shaft.rpm:,g} rpm" if shaft.channel is None else f"as {model.channels[shaft.channel]} says"
        parts = (f"{part} at {order:g} times that" for part, order in shaft.parts.items())
        yield "speed", "; ".join([speed, *parts])
    if spec.accelerations and model.rate and (seen := band(model.window, model.rate)):
        fastest = sorted(spec.accelerations, key=lambda each: -each.velocity)[:_NAMED]
        sizes = (f"{format_number(a.velocity, 2)} mm/s on {model.channels[a.channel]}" for a in fastest)
        yield "velocity", f"up to {', '.join(sizes)} (RMS from {seen[0]:,.0f} to {seen[1]:,.0f} Hz)"


def _trigger(model: Model) -> Lines:
    if trigger := model.cycles and model.cycles.trigger:
        side = "above" if trigger.sign > 0 else "below"
        rest, longest = (format_samples(count, model.rate) for count in (trigger.rest, model.longest))
        yield "trigger", f"a cycle lasts while {model.channels[trigger.channel]} is {side} {trigger.level:g}"
        yield "trigger", f"it may come back for {rest} within a cycle, which is overdue after {longest}"


def stuck_channels(model: Model) -> str:
    """A sentence about those that never changed in the baseline, if there are any."""
    varying = set(model.contents.spec.varying)
    stuck = [name for c, name in enumerate(model.channels) if c not in varying]
    sentence = "stayed at one value throughout the baseline: unless that is right, check the sensor"
    return f"{listed(stuck)} {sentence}" if stuck else ""


def learnt(model: Model, locate: Locate | None = None) -> Lines:
    """What the model takes for normal, and what it catches."""
    for each in model.report["classes"]:
        name = f"{each['name']}: " if each["name"] else ""
        length = format_samples(each["samples"], model.rate, 1 if "cycles" in each else each["recordings"])
        length += f", with {counted(each['cycles'], 'cycle')}" if "cycles" in each else ""
        yield "baseline" if each["normal"] else "fault", name + length
    if stuck := stuck_channels(model):
        yield "stuck", stuck
    yield from _response(model)
    yield from _mechanics(model)
    yield from _trigger(model)
    yield from _regimes(model, locate)
    yield from _left_out(model, locate)
    yield from _lessons(model)


def _test(model: Model) -> Lines:
    """How it decides, and how well."""
    report = model.report
    yield "test", f"{model.test} ({METHODS[model.test].title})"
    if "why" in report:
        yield "chosen by", report["why"]
    views = [view for view in report["views"] if view["test"] == model.test]
    features = ", ".join(dict.fromkeys(view["feature"] for view in views))
    points = sum(view["reference"] for view in views)
    yield "features", f"{features} ({counted(len(views), 'view')}, {points:,} reference points)"
    target = f"calibrated for {model.alpha:.3g} false alarms a window"
    yield "threshold", f"{model.threshold:.4g}, {target if report['calibrated'] else 'not calibrated'}"
    if "false_alarm_every" in report:
        rule = "CUSUM, " if model.contents.spec.cusum else ""
        interval = format_samples(report["false_alarm_every"], model.rate)
        yield "alarms", f"{rule}at most one false in {interval}"
    if "held_out_false_alarms" in report:
        misses = f", {report['held_out_misses']:.1%} misses" if "held_out_misses" in report else ""
        yield "held out", f"{report['held_out_false_alarms']:.1%} false alarms{misses}"
    view = f" in the {'widest' if model.test == 'np' else 'clearest'} view" if len(views) != 1 else ""
    for key, label in _FIGURES.items():
        if key in report:
            scope = ", for independent samples and a threshold of 0" if "bound" in key else view
            yield label, " and ".join(f"{each:.3g}" for each in np.ravel(report[key])) + scope
    for key, basis in _WINDOWS_NEEDED.items():
        if key in report:
            needs = ", ".join(f"{size:,} for {100 * float(error):g}%" for error, size in report[key].items())
            yield "window needed", f"{needs} error ({basis})"


def describe(model: Model, locate: Locate | None = None) -> list[tuple[str, str]]:
    """Labels and their texts."""
    channels = ", ".join(model.channels) if model.named else f"{len(model.channels)}, taken by position"
    lines = [("model", model.fingerprint), ("channels", channels)]
    window = format_samples(model.window, model.rate)
    if model.cycles:
        lines.append(("window", f"one cycle, usually of {window}"))
    else:
        reason = f", as {model.report['window_chosen']}" if "window_chosen" in model.report else ""
        lines += [("window", window + reason), ("hop", format_samples(model.hop, model.rate))]
    notes = [("note", each) for each in model.report["notes"]]
    return [*lines, *learnt(model, locate), *_test(model), *notes]
