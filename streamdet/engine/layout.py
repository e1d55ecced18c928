"""A `Spec` flattened into a few arrays, since each argument of a compiled call costs time."""

import math
from collections.abc import Sequence
from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import LARGEST, Floats, Singles
from streamdet.common.decisions import REASONS
from streamdet.compiling.simd import LANES, OCTET
from streamdet.engine.alarm_rule import ALARM_FIELDS, alarm_settings
from streamdet.engine.response import tables_of
from streamdet.engine.spec import Frames, Regime, Response, Spec, View, first_columns
from streamdet.features import feature_code, feature_named
from streamdet.features.rhythm import RHYTHM
from streamdet.kernels.definitions import kernel_code
from streamdet.kernels.sums import blocked
from streamdet.methods import METHODS
from streamdet.methods.wasserstein import LOSSES

COMPILER = "streamdet.engine.warm"  # the program that compiles the engine's routines
# Kinds of column, by how they are doubted where inputs lie beyond their recorded range.
INPUT, LEVEL, PROCESS_ENERGY, VIBRATION_ENERGY, RELATION, PATTERN = range(6)
SLOT_LINES = 4  # the numbers that `slots.py` keeps for each row


def record_type(integers: str, reals: str = "") -> np.dtype[np.void]:
    kinds: list[Any] = [(name, np.int64) for name in integers.split()]
    return np.dtype(kinds + [(name, np.float64) for name in reals.split()])


# A name that ends in `_at` is an index into `reals`, `points` or the scratch arrays. `column` counts through
# the columns of all frames, as a regime's arrays do.
# Features that have the same `cut` describe the same frames. The nth record's `in_turn` is the one that is
# described nth, so that those follow each other.
FRAMES = record_type(
    "feature cut in_turn summary variance_every width span period count lead order dims column"
    " table_size work channels_at predictor_at floors_at table_at capacity octets ring_at"
)
VIEW = record_type(
    "frames start column dims method gram centred kernel form0 form1 loss"
    " points_at middle_at end_at capacity slots_at sums_at scored_at",
    "weight bandwidth own_sum0 own_sum1 radius0 radius1 slope0 slope1",
)
REGIME = record_type(
    "owner contrasted first_view stop_view balls searched longest_stay"
    " centres_at scales_at metric_at point_metric_at rounding_at search_at labels_from"
)
RULE = record_type(
    "window hop channels columns described classes regimes paired randomised seed frozen_after roundings"
    " cusum calm overlap alarming faints bounded"
    " varying_at normal_at unmeasured_at steps_at stuck_at clipped_at rests_at repeats_at extremes_at"
    " vibrating_at harm_units_at faints_at told_at counts_at"
    " sums_at means_at moved_at scale_at reaches_at distances_at ratios_at query_at"
    " lines inputs outputs trees leaves inputs_at outputs_at roots_at splits_at boxes_at"
    " planes_at kinds_at doubts_at",
    "threshold cut inside allowance gain limit period",
)
# `since` counts samples from the last gap; `described` and `last_missing` are values of it. `epoch` goes up
# whenever the rows in the rings are discarded. `rounding` and `regime` are those of the last decision.
# `stay` counts the samples for which the nearest regime has been a passing one. `point` is the ball of that
# regime in which the machine was running, and `faint` a channel or −1. `summarised_at` is the position of the
# last window that was summarised, if the detector is `summarising`. `clock` is the plant's time of the sample
# at `clock_at`, and `beyond` is from `conditions.py`. The shifts lead from positions among cycles' profiles
# to those in their stream. The rest belongs to `health.py`.
STATE = np.dtype(
    record_type(
        "position since due filled described last_missing missing run epoch rounding regime stay point faint"
        " summarising summarised_at clock_at onset_shift end_shift harmed noted_at",
        "clock beyond steady_harm brief_harm noted_harm earlier_harm",
    ).descr
    + ALARM_FIELDS
)
# For each regime, the ball that is nearest to the latest window, and what its views' slots were scored for.
MARK = record_type("nearest epoch ball rounding", "distance")
VERDICT = np.dtype(
    [("outcome", np.int64), ("statistic", np.float64), ("end", np.int64), ("health", np.float64)]
)


class _Pool:
    """Hands out consecutive stretches of one array."""

    def __init__(self) -> None:
        self.size = 0
        self.parts: list[Any] = []
        self.tables: dict[tuple[str, int], int] = {}  # where each feature's constants for a span are

    def reserve(self, size: int) -> int:
        self.size += size
        return self.size - size

    def add(self, *arrays: Any) -> int:
        flat = [np.asarray(each).ravel() for each in arrays]
        self.parts += flat
        return self.reserve(sum(map(len, flat)))


def aligned(size: int, kind: type[np.floating]) -> Any:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    block = np.zeros(size + 16, kind)
    start = -block.ctypes.data % 64 // block.itemsize
    return block[start : start + size]


def _records(kind: np.dtype[np.void], rows: list[dict[str, Any]]) -> Any:
    return np.array([tuple([row.get(name, 0) for name in kind.names or ()]) for row in rows], kind)


def _whole_blocks(count: int) -> int:
    return -(-count // LANES) * LANES


def _frames_fields(frames: Frames, window: int, reals: _Pool) -> dict[str, Any]:
    feature = feature_named(frames.feature)
    table, key = frames.table if feature.learn else feature.table(frames.span), (frames.feature, frames.span)
    if feature.learn or key not in reals.tables:
        reals.tables[key] = reals.add(table)
    capacity = (window - frames.span) * frames.count // frames.period + 2
    return {
        "feature": feature_code(frames.feature),
        "summary": feature.summary,
        "variance_every": 0 if feature.learn else feature.variance_every,
        "width": len(frames.channels),
        "span": frames.span,
        "period": frames.period,
        "count": frames.count,
        "lead": frames.lead(window),
        "order": frames.predictor.shape[1],
        "dims": len(frames.floor),
        "table_size": table.size,
        "channels_at": reals.add(np.array([frames.channels, frames.offset, frames.gain]).T),
        "predictor_at": reals.add(frames.predictor),
        "floors_at": reals.add(frames.floor),
        "table_at": reals.tables[key],
        "work": feature.work(len(frames.channels), frames.span),
        "capacity": capacity,
        "octets": (capacity - 2) // OCTET + 2,
    }


def _cut(frames: Frames) -> tuple[Any, ...]:
    """All that the samples of a frame depend on."""
    arrays = frames.offset, frames.gain, frames.predictor
    return frames.channels, frames.span, frames.period, frames.count, *(each.tobytes() for each in arrays)


def _all_frames_fields(
    frames: Sequence[Frames], described: Sequence[int], window: int, reals: _Pool
) -> list[dict[str, Any]]:
    fields = [_frames_fields(each, window, reals) for each in frames]
    for own, first in zip(fields, first_columns(frames), strict=False):
        own["column"] = first
    cuts: dict[tuple[Any, ...], int] = {}
    for index in described:
        fields[index]["cut"] = cuts.setdefault(_cut(frames[index]), len(cuts))
    for turn, index in enumerate(sorted(described, key=lambda index: fields[index]["cut"])):
        fields[turn]["in_turn"] = index
    return fields


def frames_layout(frames: Sequence[Frames]) -> tuple[Any, Floats]:
    """The records and constants that cutting and describing these frames need."""
    reals = _Pool()
    fields = _all_frames_fields(frames, range(len(frames)), frames[0].span, reals)
    return _records(FRAMES, fields), np.concatenate(reals.parts)


def work_size(frames: Frames) -> int:
    """In values: two for `frames.cut`, the frame, and what the feature asks for."""
    width = len(frames.channels)
    return 2 + width * frames.span + feature_named(frames.feature).work(width, frames.span)


def _view_fields(view: View, frames: dict[str, Any], points: _Pool) -> dict[str, Any]:
    method, kernel = METHODS[view.method], kernel_code(view.kernel)
    forms, blocks = zip(
        *(method.lay_out(kernel, each.points, each.values) for each in view.references), strict=True
    )
    fields = {
        "frames": view.frames,
        "start": view.start,
        "column": frames["column"] + view.start,
        "dims": view.stop - view.start,
        "method": list(METHODS).index(view.method),
        "gram": method.gram,
        # Its reference is the ball's centre alone, so its statistic has a bound that is quick to work out.
        "centred": (view.method, view.kernel) == ("np", "gaussian") and not view.references[0].points.any(),
        "kernel": kernel,
        "loss": LOSSES.index(view.loss),
        "weight": view.weight,
        "bandwidth": view.bandwidth,
        "points_at": points.add(blocks[0]),
        "middle_at": points.add(*blocks[1:]),
        "end_at": points.size,
        # One block to spare, so that a lap of the ring never meets a block twice.
        "capacity": _whole_blocks(frames["capacity"]) + LANES,
    }
    for side, (form, reference) in enumerate(zip(forms, view.references, strict=True)):
        fields[f"form{side}"] = form
        fields |= {f"{name}{side}": getattr(reference, name) for name in ("own_sum", "radius", "slope")}
    return fields


def view_layout(view: View) -> tuple[Any, Singles, Singles]:
    """The record and the two references that a test's `score_rows` takes."""
    points = _Pool()
    record = _records(VIEW, [_view_fields(view, {"column": 0, "capacity": 0}, points)])[0]
    normal, fault = np.split(np.concatenate(points.parts), [record["middle_at"]])
    return record, normal, fault


def _point_metric(frames: Sequence[Frames], metric: Floats) -> Floats:
    """Levels and the rhythm tell the operating point. Faults change the rest, which only break ties.

    All lags count alike, in tenths of a correlation: the long ones are the noisiest, but tell the speed best.
    """
    features, sizes = [feature_named(each.feature) for each in frames], np.diff(first_columns(frames))
    weights = np.repeat(
        [1 if each.of_cycles or (each.levels and not each.learn) else 0.02 for each in features], sizes
    )
    return np.where(np.repeat([each is RHYTHM for each in features], sizes), 10.0, metric * weights)


def _regime_fields(
    regime: Regime, searched: bool, frames: Sequence[Frames], reals: _Pool, points: _Pool
) -> dict[str, Any]:
    centres = np.clip(regime.centres, -LARGEST, LARGEST)
    lines = blocked(centres, np.zeros(len(centres)), 0.0).reshape(-1, centres.shape[1] + 1, LANES)
    return {
        "owner": regime.owner,
        "contrasted": regime.contrasted,
        "balls": len(centres),
        "searched": searched,
        "longest_stay": regime.longest_stay,
        "centres_at": reals.add(regime.centres),
        "scales_at": reals.add(regime.scales),
        "metric_at": reals.add(regime.metric),
        "point_metric_at": reals.add(_point_metric(frames, regime.metric)),
        "rounding_at": reals.add(regime.rounding),
        "search_at": points.add(lines[:, :-1]) if searched else 0,
    }


def _harm_units(extremes: Floats) -> Floats:
    """For each channel, the move of its level that counts as one step of harm.

    It is twice the recorded range, and at least a quarter of the channel's size. A channel takes the size of
    a neighbour that is about as steady, as a level axis shares gravity with the upright one. A channel that
    was always zero has no unit.
    """
    ranges, sizes = np.ptp(extremes, axis=0), abs(extremes).max(axis=0)
    near = np.clip(np.arange(len(ranges)) + np.arange(-2, 3)[:, None], 0, len(ranges) - 1)
    alike = (ranges[near] < 10 * ranges) & (ranges < 10 * ranges[near])
    alike[2] = True  # the channel itself, which may be constant
    return np.asarray(np.maximum(2 * ranges, (sizes[near] * alike).max(axis=0) / 4))


def _sensor_fields(spec: Spec, reals: _Pool) -> dict[str, Any]:
    width, limits = len(spec.channels), spec.sensors
    off = np.zeros((len(spec.steps) + 2, width))
    # To leave its recorded range is no harm in an input, or in a channel that follows one.
    unbounded = (*spec.response.inputs, *spec.response.following) if spec.response else ()
    return {
        "frozen_after": spec.frozen_after or 2**62,
        "varying_at": reals.add(np.isin(np.arange(width), spec.varying)),
        "stuck_at": reals.add(limits.stuck_after if limits else off),
        "clipped_at": reals.add(limits.clipped_from if limits else off),
        "rests_at": reals.add(limits.rests if limits else off),
        "repeats_at": reals.add(limits.never_repeats if limits else off),
        "extremes_at": reals.add(spec.extremes or off),
        "vibrating_at": reals.add(np.isin(np.arange(width), spec.vibrating)),
        "harm_units_at": reals.add(
            _harm_units(np.reshape(spec.extremes or off[:2], (2, width)))
            * ~np.isin(np.arange(width), unbounded)
        ),
        "faints": len(spec.faint),
        "faints_at": reals.add([msgspec.structs.astuple(each) for each in spec.faint]),
        "roundings": len(spec.steps),
        "steps_at": reals.add(spec.steps),
    }


def _column_kinds(frames: Frames, response: Response) -> list[tuple[int, int, float]]:
    """For each column: its kind, its channel, and that channel's gain."""
    feature, kinds = feature_named(frames.feature), []
    for channels in frames.columns():
        channel, gain = channels[0], float(frames.gain[frames.channels.index(channels[0])])
        if channel in response.inputs:
            kind = INPUT
        elif feature.learn:
            kind = RELATION
        elif feature.levels:
            kind = LEVEL
        elif not feature.variance_every:
            kind = PATTERN
        else:
            kind = VIBRATION_ENERGY if channel in response.vibrating else PROCESS_ENERGY
        kinds.append((kind, channel, gain))
    return kinds


def _response_fields(spec: Spec, reals: _Pool, doubles: _Pool) -> dict[str, Any]:
    if not (response := spec.response):
        return {"lines": len(spec.channels)}
    tables = tables_of(response)
    kinds = [each for own in spec.frames for each in _column_kinds(own, response)]
    return {
        "lines": response.lines,
        "period": response.period,
        "inputs": len(tables.inputs),
        "outputs": len(tables.outputs),
        "trees": len(tables.roots),
        "leaves": len(tables.boxes),
        **{f"{name}_at": reals.add(table) for name, table in tables._asdict().items()},
        "kinds_at": reals.add(kinds),
        "doubts_at": doubles.reserve(len(kinds) + len(spec.channels)),
    }


class FlatSpec:
    """The constant arrays of one model, and the sizes of a stream's scratch arrays."""

    def __init__(self, spec: Spec, alarming: bool) -> None:
        reals, points, singles, doubles = _Pool(), _Pool(), _Pool(), _Pool()
        columns, choice = first_columns(spec.frames)[-1], sum(len(each.centres) for each in spec.regimes) > 1
        # With one ball there is nothing to search for, so only the views need rows.
        viewed = sorted({view.frames for regime in spec.scored for view in regime.views})
        described = range(len(spec.frames)) if choice else viewed
        frames = _all_frames_fields(spec.frames, described, spec.window, reals)
        for fields in frames:
            fields["ring_at"] = doubles.reserve(fields["octets"] * (fields["dims"] + 1) * OCTET)
        views: list[dict[str, Any]] = []
        regimes, outcomes = [], len(spec.classes) + 1 + len(REASONS)
        for regime in spec.scored:
            fields = _regime_fields(regime, choice and bool(regime.metric.any()), spec.frames, reals, points)
            fields["labels_from"], outcomes = outcomes * bool(regime.labels), outcomes + len(regime.labels)
            regimes.append(fields | {"first_view": len(views), "stop_view": len(views) + len(regime.views)})
            views += [_view_fields(view, frames[view.frames], points) for view in regime.views]
        work = OCTET * max((work_size(spec.frames[index]) for index in described), default=0)
        sizes = [(view["capacity"] * (view["dims"] + 1), SLOT_LINES * view["capacity"]) for view in views]
        if spec.hop >= spec.window:  # Nothing outlives a window, so the views take turns with the slots.
            slots, sums = (max(each, default=0) for each in ([a for a, _ in sizes], [b for _, b in sizes]))
            places = [(singles.reserve(slots), doubles.reserve(sums))] * len(views)
        else:
            places = [(singles.reserve(slots), doubles.reserve(sums)) for slots, sums in sizes]
        for view, place in zip(views, places, strict=True):
            view["slots_at"], view["sums_at"], view["scored_at"] = *place, doubles.reserve(1)
        dims = max(fields["dims"] for fields in frames)
        measured = {regime.owner for regime in spec.regimes}
        rule = {
            "window": spec.window,
            "hop": spec.hop,
            "channels": len(spec.channels),
            "columns": columns,
            "described": len(described),
            "classes": len(spec.classes),
            "regimes": len(spec.regimes),
            "paired": spec.contrast is not None,
            "randomised": spec.randomised,
            "seed": spec.seed,
            "threshold": spec.threshold,
            "cut": math.nextafter(spec.threshold, -math.inf) if spec.inclusive else spec.threshold,
            "inside": spec.inside,
            "normal_at": reals.add([each.normal for each in spec.classes]),
            # A class of a two-class test may have no balls, and then holds every window.
            "unmeasured_at": reals.add(
                [math.inf if c in measured else 0.0 for c in range(len(spec.classes))]
            ),
            "sums_at": work,
            "means_at": doubles.reserve(2 * columns),  # and variances
            "moved_at": doubles.reserve(columns),
            "told_at": len(views),
            "counts_at": len(views) + columns,
            "alarming": alarming,
            "bounded": any(view["centred"] for view in views),
            "scale_at": doubles.reserve(dims),
            "reaches_at": singles.reserve(LANES),
            "ratios_at": doubles.reserve(len(spec.classes)),
            "distances_at": singles.reserve(_whole_blocks(max(fields["balls"] for fields in regimes))),
            "query_at": singles.reserve(2 * columns),
            **_sensor_fields(spec, reals),
            **_response_fields(spec, reals, doubles),
            **alarm_settings(spec.window, spec.hop, spec.cusum, spec.cycles is not None),
        }
        self.rule, self.frames = _records(RULE, [rule]), _records(FRAMES, frames)
        self.views, self.regimes = _records(VIEW, views), _records(REGIME, regimes)
        self.reals: Floats = np.concatenate(reals.parts)
        self.points: Singles = aligned(points.size, np.float32)
        np.concatenate(points.parts or [self.points], out=self.points)
        # All streams take turns with it. It holds frames while they are described, and then sums of rows.
        self.work: Floats = aligned(work + OCTET * (dims + 1), np.float64)
        self.moments = slice(rule["means_at"], rule["means_at"] + 3 * columns)
        """Where the scratch doubles hold the means, variances and moves of a window with a change alarm."""
        self.summary = slice(rule["query_at"], rule["query_at"] + 2 * columns)
        """Where the scratch singles hold the summary of a window, if that is wanted."""
        self.told = slice(len(views), len(views) + columns)
        """Where a stream's notes hold the moves that its alarm has told. Each view's statistic comes before,
        and the counts of faint samples after."""
        self._sizes = singles.size, doubles.size

    def scratch(self) -> tuple[Singles, Floats]:
        """The rings of rows, of scaled rows and of their sums, followed by a few small arrays."""
        return aligned(self._sizes[0], np.float32), aligned(self._sizes[1], np.float64)
