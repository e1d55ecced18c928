"""A model in words, for `fit`, `inspect` and reports."""

from collections.abc import Iterator, Mapping
from typing import Any

from streamdet.model import Model
from streamdet.units import spoken

_TESTS = {
    "np": "np (distance from the baseline's MMD ball)",
    "direct": "direct (the nearer of two MMD balls)",
    "smoothing": "smoothing (likelihood ratio of the least favourable pair)",
    "finite": "finite (minimax test on a finite alphabet)",
    "wasserstein": "wasserstein (minimax detector for two Wasserstein balls)",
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


def _lines(model: Model) -> Iterator[tuple[str, str]]:
    report, spec = model.report, model.contents.spec
    yield "model", model.fingerprint
    yield (
        "channels",
        ", ".join(model.channels) if model.named else f"{len(model.channels)}, taken by position",
    )
    yield "window", spoken(model.window, model.rate)
    yield "hop", spoken(model.hop, model.rate)
    for each in report["classes"]:
        pieces = f" in {each['recordings']:,} recordings" * (each["recordings"] > 1)
        name = f"{each['name']}: " if each["name"] else ""
        yield (
            "baseline" if each["normal"] else "fault",
            f"{name}{spoken(each['samples'], model.rate)}{pieces}",
        )
    yield "test", _TESTS[model.test]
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
        yield "alarms", f"{rule}at most one false in {spoken(report['false_alarm_every'], model.rate)}"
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


def describe(model: Model) -> list[tuple[str, str]]:
    """Labels and their texts."""
    return list(_lines(model))
