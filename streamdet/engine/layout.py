"""A `Spec` flattened into a few arrays, since each argument of a compiled call costs time."""

import math
from typing import Any

import numpy as np

from streamdet.alarms import ALARM_FIELDS, alarm_settings
from streamdet.arrays import Floats, Singles
from streamdet.features import feature_code, feature_named, work_size
from streamdet.kernels.definitions import kernel_code
from streamdet.kernels.sums import LANES, blocked, weighted
from streamdet.methods import METHODS
from streamdet.methods.wasserstein import LOSSES
from streamdet.spec import Frames, Reference, Scorer, Spec, View

BATCH = 128  # rows that meet the reference together
Record = Any  # one element of a structured array


def _record(integers: str, reals: str = "", pairs: str = "") -> np.dtype[np.void]:
    kinds: list[Any] = [(name, np.int64) for name in integers.split()]
    kinds += [(name, np.float64) for name in reals.split()]
    return np.dtype(kinds + [(f"{name}{side}", np.float64) for name in pairs.split() for side in "01"])


# A name that ends in `_at` is an index into `reals`, `points` or the scratch arrays.
VIEW = _record(
    "feature width span period count lead order dims table_size channels_at predictor_at columns_at table_at"
    " method kernel form0 form1 loss ball scaling_at points_at middle_at end_at capacity slots_at sums_at",
    "weight",
    "own_sum radius slope",
)
RULE = _record(
    "window hop channels balls paired randomised seed frozen_after flags_at frame_at work_at row_at"
    " scores_at ratios_at batch_at cusum calm",
    "threshold cut inside allowance gain limit",
)
# `since` counts samples from the last gap; `scored` and `last_missing` are values of it.
STATE = np.dtype([*_record("position since due filled scored last_missing missing run").descr, *ALARM_FIELDS])
VERDICT = np.dtype([("outcome", np.int64), ("statistic", np.float64), ("end", np.int64)])
REASONS = ("missing", "frozen", "unknown_symbol")  # outcomes after those of the classes and of "unknown"


class _Pool:
    """Hands out consecutive stretches of one array."""

    def __init__(self) -> None:
        self.size = 0
        self.parts: list[Any] = []

    def reserve(self, size: int) -> int:
        self.size += size
        return self.size - size

    def add(self, *arrays: Any) -> int:
        self.parts += map(np.ravel, arrays)
        return self.reserve(sum(map(np.size, arrays)))


def _aligned(size: int) -> Singles:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    block = np.zeros(size + 16, np.float32)
    start = -block.ctypes.data % 64 // 4
    return block[start : start + size]


def _describe_frames(record: Record, frames: Frames, window: int, reals: _Pool) -> None:
    table = feature_named(frames.feature).table(frames.span)
    record["feature"], record["width"] = feature_code(frames.feature), len(frames.channels)
    record["span"], record["period"], record["count"] = frames.span, frames.period, frames.count
    record["lead"], record["order"] = frames.lead(window), frames.predictor.shape[1]
    record["dims"], record["table_size"] = len(frames.floor), len(table)
    record["channels_at"] = reals.add(np.column_stack([frames.channels, frames.offset, frames.gain]))
    record["predictor_at"] = reals.add(frames.predictor)
    record["columns_at"] = reals.add(frames.floor)
    record["table_at"] = reals.add(table)


def frames_layout(frames: Frames, window: int) -> tuple[Any, Floats]:
    """The record and constants that `rows.compute_row` needs for one view."""
    records, reals = np.zeros(1, VIEW), _Pool()
    _describe_frames(records[0], frames, window, reals)
    return records, np.concatenate(reals.parts)


def _blocks(scorer: Scorer, reference: Reference, compiled: bool) -> tuple[int, Singles]:
    kernel, points, values = kernel_code(scorer.kernel), reference.points, reference.values
    if scorer.method in ("np", "direct"):
        return weighted(kernel, points, values, compiled)
    if scorer.method == "smoothing":
        return kernel, blocked(points, np.log(np.maximum(values, 1e-300)), -np.inf)
    return kernel, blocked(points, values, np.inf)


def _describe_scorer(record: Record, view: View, reals: _Pool, points: _Pool, compiled: bool) -> None:
    scorer = view.scorer
    record["method"], record["loss"] = METHODS.index(scorer.method), LOSSES.index(scorer.loss)
    record["kernel"], record["ball"], record["weight"] = kernel_code(scorer.kernel), view.ball, view.weight
    record["scaling_at"] = reals.add(scorer.centre, scorer.scale)
    for side, reference in enumerate(scorer.references):
        for name in ("own_sum", "radius", "slope"):
            record[f"{name}{side}"] = getattr(reference, name)
    codes, blocks = zip(
        *(_blocks(scorer, reference, compiled) for reference in scorer.references), strict=True
    )
    record["form0"], record["form1"] = codes[0], codes[-1]
    record["points_at"], record["middle_at"] = points.add(blocks[0]), points.add(*blocks[1:])
    record["end_at"] = points.size


class Layout:
    """The constant arrays of one model, and the sizes of a stream's scratch arrays."""

    def __init__(self, spec: Spec, compiled: bool) -> None:
        reals, points, slots, sums = _Pool(), _Pool(), _Pool(), _Pool()
        self.views = np.zeros(len(spec.views), VIEW)
        for record, view in zip(self.views, spec.views, strict=True):
            frames = view.frames
            _describe_frames(record, frames, spec.window, reals)
            _describe_scorer(record, view, reals, points, compiled)
            rows = (spec.window - frames.span) * frames.count // frames.period + 2
            # One block to spare, so that a lap of the ring never meets a block twice.
            capacity = record["capacity"] = (-(-rows // LANES) + 1) * LANES
            if spec.hop >= spec.window:
                slots.size = sums.size = 0  # Nothing outlives a window, so the views take turns.
            record["slots_at"] = slots.reserve(capacity * record["dims"])
            record["sums_at"] = sums.reserve(3 * capacity)
        views = self.views
        slots.size = int((views["slots_at"] + views["capacity"] * views["dims"]).max())
        sums.size = int((views["sums_at"] + 3 * views["capacity"]).max())
        dims = int(views["dims"].max())
        varying = np.isin(np.arange(len(spec.channels)), spec.varying)
        fields = {
            "window": spec.window,
            "hop": spec.hop,
            "channels": len(spec.channels),
            "balls": len(spec.balls),
            "paired": any(view.scorer.method != "np" for view in spec.views),
            "randomised": spec.randomised,
            "seed": spec.seed,
            "frozen_after": spec.frozen_after or 2**62,
            "threshold": spec.threshold,
            "cut": math.nextafter(spec.threshold, -math.inf) if spec.inclusive else spec.threshold,
            "inside": spec.inside,
            "flags_at": reals.add(varying, [ball.normal for ball in spec.balls]),
            "frame_at": sums.reserve(int((views["width"] * views["span"]).max())),
            "work_at": sums.reserve(work_size(int(views["width"].max()), int(views["span"].max()))),
            "row_at": sums.reserve(dims),
            "scores_at": sums.reserve(3 * BATCH),
            "ratios_at": sums.reserve(len(spec.balls)),
            "batch_at": slots.reserve(BATCH * dims),
            **alarm_settings(spec),
        }
        self.rule = np.array([tuple(fields[name] for name in RULE.names or ())], RULE)
        self.reals: Floats = np.concatenate(reals.parts)
        self.points = _aligned(points.size)
        np.concatenate(points.parts, out=self.points)
        self._sizes = slots.size, sums.size

    def scratch(self) -> tuple[Singles, Floats]:
        """The rings of rows and of their sums, followed by working space."""
        return _aligned(self._sizes[0]), np.zeros(self._sizes[1])
