"""A `Spec` flattened into the arrays of `records.py`."""

import math
from collections.abc import Container, Sequence
from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import LARGEST, Floats, Singles
from streamdet.common.decisions import REASONS
from streamdet.compiling.simd import LANES, OCTET
from streamdet.engine.alarm_rule import alarm_settings
from streamdet.engine.frames import MEANS_AT
from streamdet.engine.records import (
    CHANNEL,
    DOUBTS,
    FRAMES,
    INPUT,
    LEVEL,
    MARK,
    OF_RESPONSE,
    PATTERN,
    PROCESS_ENERGY,
    REGIME,
    RELATION,
    RULE,
    SENSOR,
    SLOT_LINES,
    STATE,
    VIBRATION_ENERGY,
    VIEW,
    Arrays,
    records,
)
from streamdet.engine.response import sheet_rows, tables_of
from streamdet.engine.spec import Frames, Regime, Response, Spec, View, first_columns
from streamdet.features import FIRST_PLUGIN, feature_code, feature_named
from streamdet.features.rhythm import RHYTHM
from streamdet.features.variation import VARIATION
from streamdet.kernels.definitions import kernel_code
from streamdet.kernels.sums import blocked
from streamdet.methods import METHODS
from streamdet.methods.wasserstein import LOSSES

_VECTOR = 4  # float64 values; long lines start at multiples of it
_BULK = 256  # samples, over which the cost of a call no longer shows
_LEAST_BLOCK = 32  # samples; pooling shorter ones saves nothing
_LONG_FRAME = 64  # samples, from which vectors along one frame are about as quick as vectors across eight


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

    def joined(self, kind: type[np.floating]) -> Any:
        return np.concatenate([[], *self.parts], out=aligned(self.size, kind))


def aligned(size: int, kind: type[np.floating]) -> Any:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    block = np.zeros(size + 16, kind)
    start = -block.ctypes.data % 64 // block.itemsize
    return block[start : start + size]


def _rounded_up(count: int, unit: int) -> int:
    return -(-count // unit) * unit


def _is_singly(frames: Frames, window: int, hop: int) -> bool:
    """Whether vectors should run along each frame, as too few new ones come with a decision."""
    if feature_code(frames.feature) >= FIRST_PLUGIN:
        return False
    new = min(hop, window - frames.span + 1) * frames.count / frames.period
    return new <= 2 or (hop < window and frames.span >= _LONG_FRAME)


def _frames_fields(frames: Frames, window: int, hop: int, reals: _Pool, doubles: _Pool) -> dict[str, Any]:
    feature = feature_named(frames.feature)
    table, key = frames.table if feature.learn else feature.table(frames.span), (frames.feature, frames.span)
    if feature.learn or key not in reals.tables:
        reals.add(np.zeros(-reals.size % _VECTOR))
        reals.tables[key] = reals.add(table)
    frame_at = _rounded_up(MEANS_AT + len(frames.channels), _VECTOR)
    work_at = _rounded_up(frame_at + len(frames.channels) * frames.span, _VECTOR)
    capacity = (window - frames.span) * frames.count // frames.period + 2
    is_pooled = feature is VARIATION and frames.period == 1 and _LEAST_BLOCK <= hop < window
    blocks = -(-window // hop) * is_pooled
    octets = (capacity - 2) // OCTET + 2
    return {
        "feature": feature_code(frames.feature),
        "singly": _is_singly(frames, window, hop),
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
        "frame_at": frame_at,
        "work_at": work_at,
        "work_end": work_at + feature.work(len(frames.channels), frames.span),
        "capacity": capacity,
        "octets": octets,
        "blocks": blocks,
        "blocks_at": doubles.reserve(is_pooled + 2 * blocks * len(frames.channels)),
        "ring_at": doubles.reserve(octets * (len(frames.floor) + 1) * OCTET),
    }


def _cut(frames: Frames) -> tuple[Any, ...]:
    """All that the samples of a frame depend on."""
    arrays = frames.offset, frames.gain, frames.predictor
    return frames.channels, frames.span, frames.period, frames.count, *(each.tobytes() for each in arrays)


def _all_frames_fields(
    frames: Sequence[Frames], described: Container[int], window: int, hop: int, reals: _Pool, doubles: _Pool
) -> list[dict[str, Any]]:
    fields: list[dict[str, Any]] = []
    last_with: dict[tuple[Any, ...], int] = {}
    for index, (each, column) in enumerate(zip(frames, first_columns(frames), strict=False)):
        own = _frames_fields(each, window, hop, reals, doubles)
        cut = own["singly"], own["blocks"] and index + 1, index in described, *_cut(each)
        leads = index in described and cut not in last_with
        fields.append(own | {"column": column, "described": index in described, "leads": leads, "next": -1})
        if cut in last_with:
            fields[last_with[cut]]["next"] = index
        last_with[cut] = index
    return fields


def frames_layout(frames: Sequence[Frames]) -> tuple[Any, Floats]:
    """The records and constants that cutting and describing these frames need."""
    reals, span = _Pool(), frames[0].span
    fields = _all_frames_fields(frames, range(len(frames)), span, span, reals, _Pool())
    return records(FRAMES, fields), reals.joined(np.float64)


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
        "capacity": _rounded_up(frames["capacity"], LANES) + LANES,
    }
    for side in (0, -1):  # A test with one reference reads only the first.
        fields[f"form{-side}"], reference = forms[side], view.references[side]
        fields |= {f"{name}{-side}": getattr(reference, name) for name in ("own_sum", "radius", "slope")}
    return fields


def view_layout(view: View) -> tuple[Any, Singles, Singles]:
    """The record and the two references that a test's `score_rows` takes."""
    points = _Pool()
    fields = _view_fields(view, {"column": 0, "capacity": 0}, points)
    record = records(VIEW, [fields | {"slots_at": 0, "sums_at": 0, "scored_at": 0}])[0]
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


def _channel_records(spec: Spec) -> Any:
    every, limits = np.arange(len(spec.channels)), spec.sensors
    off = np.zeros((2, len(every)))
    extremes, rests = np.reshape(spec.extremes or off, off.shape), limits.rests if limits else off
    # To leave its recorded range is no harm in an input, or in a channel that follows one.
    unbounded = (*spec.response.inputs, *spec.response.following) if spec.response else ()
    fields = {
        "varying": np.isin(every, spec.varying),
        "vibrating": np.isin(every, spec.vibrating),
        "never_repeats": limits.never_repeats > 0 if limits else off[0],
        "low": extremes[0],
        "high": extremes[1],
        "low_rest": rests[0],
        "high_rest": rests[1],
        "harm_unit": _harm_units(extremes) * ~np.isin(every, unbounded),
    }
    rows = np.transpose(list(fields.values())).tolist()
    return records(CHANNEL, [dict(zip(fields, row, strict=True)) for row in rows])


def _sensor_fields(spec: Spec, reals: _Pool, doubles: _Pool) -> dict[str, Any]:
    limits, off = spec.sensors, np.zeros((len(spec.steps) + 1, len(spec.channels)))
    return {
        "frozen_after": spec.frozen_after or 2**62,
        "stuck_at": reals.add(limits.stuck_after if limits else off),
        "clipped_at": reals.add(limits.clipped_from if limits else off),
        "grids_at": doubles.reserve(2 * len(spec.steps)),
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


def _response_fields(spec: Spec, reals: _Pool) -> dict[str, Any]:
    if not (response := spec.response):
        return dict.fromkeys(OF_RESPONSE.split(), 0) | {"lines": len(spec.channels), "period": 0.0}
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
    }


def _history_length(spec: Spec) -> int:
    """Room beyond the window spares overlapping ones a move each hop, and takes skipped samples in bulk."""
    if spec.hop < spec.window:
        return spec.window + max(spec.hop, spec.window // 2)
    return max(spec.window, min(spec.hop, _BULK))


class FlatSpec:
    """The constant arrays of one model, from which each stream's `Arrays` are made."""

    def __init__(self, spec: Spec, alarming: bool) -> None:
        reals, points, singles, doubles = _Pool(), _Pool(), _Pool(), _Pool()
        columns, choice = first_columns(spec.frames)[-1], sum(len(each.centres) for each in spec.regimes) > 1
        # With one ball there is nothing to search for, so only the views need rows.
        viewed = {view.frames for regime in spec.scored for view in regime.views}
        described = range(len(spec.frames)) if choice else viewed
        frames = _all_frames_fields(spec.frames, described, spec.window, spec.hop, reals, doubles)
        views: list[dict[str, Any]] = []
        regimes, outcomes = [], len(spec.classes) + 1 + len(REASONS)
        for regime in spec.scored:
            fields = _regime_fields(regime, choice and bool(regime.metric.any()), spec.frames, reals, points)
            fields["labels_from"], outcomes = outcomes * bool(regime.labels), outcomes + len(regime.labels)
            regimes.append(fields | {"first_view": len(views), "stop_view": len(views) + len(regime.views)})
            views += [_view_fields(view, frames[view.frames], points) for view in regime.views]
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
            "told_at": len(views),
            "counts_at": len(views) + columns,
            "alarming": alarming,
            "scale_at": doubles.reserve(dims),
            "reaches_at": singles.reserve(LANES),
            "ratios_at": doubles.reserve(len(spec.classes)),
            "distances_at": singles.reserve(_rounded_up(max(fields["balls"] for fields in regimes), LANES)),
            "query_at": singles.reserve(2 * columns),
            **_sensor_fields(spec, reals, doubles),
            **_response_fields(spec, reals),
            **alarm_settings(spec.window, spec.hop, spec.cusum, spec.cycles is not None),
        }
        self._spec, self._sizes = spec, (singles.size, doubles.size)
        self.summary = slice(rule["query_at"], rule["query_at"] + 2 * columns)
        """Where `singles` hold the summary of a window, if that is wanted."""
        self.told = slice(len(views), len(views) + columns)
        """Where `notes` hold the moves that an alarm has told."""
        # Besides frames, the work space holds a line of the history, or a number per channel.
        work = OCTET * max((frames[index]["work_end"] for index in described), default=0)
        self._shared = (
            *map(records, (RULE, FRAMES, VIEW, REGIME), ([rule], frames, views, regimes)),
            _channel_records(spec),
            reals.joined(np.float64),
            points.joined(np.float32),
            aligned(max(work, _history_length(spec), len(spec.channels)), np.float64),
            np.zeros((DOUBTS + 1, columns)),
        )
        self._rings = self._new_rings() if spec.hop >= spec.window else None

    def _new_rings(self) -> tuple[Singles, Floats]:
        return aligned(self._sizes[0], np.float32), aligned(self._sizes[1], np.float64)

    def arrays(self) -> Arrays:
        """For a new stream."""
        spec, width = self._spec, len(self._spec.channels)
        lines = sheet_rows(spec.response.lines, width) if spec.response else width
        own = (
            np.zeros(1, STATE),
            np.zeros(width, SENSOR),
            np.zeros(len(spec.scored), MARK),
            np.empty((lines, _history_length(spec))),
            np.zeros(self.told.stop + len(spec.faint)),
        )
        return Arrays._make((*self._shared, *(self._rings or self._new_rings()), *own))
