"""The records and arrays that compiled code works on. `layout.py` fills in the constant ones from a `Spec`.

A field whose name ends in `_at` is an index into `reals`, `points`, `notes`, `singles` or `doubles`. A
`column` counts through the columns of all `Frames`, as a regime's arrays do.
"""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from streamdet.common.arrays import Floats, Singles
from streamdet.engine.alarm_rule import ALARM_FIELDS

COMPILER = "streamdet.engine.warm"  # the program that compiles the engine's routines
# Kinds of column, by how they are doubted where inputs lie beyond their recorded range.
INPUT, LEVEL, PROCESS_ENERGY, VIBRATION_ENERGY, RELATION, PATTERN = range(6)
MEANS, VARIANCES, MOVES, DOUBTS = range(4)  # the lines of `Arrays.moments`
SLOT_LINES = 4  # the numbers that `slots.py` keeps for each row
ANCHORS = 5


def record_type(integers: str, reals: str = "", *others: Any) -> np.dtype[np.void]:
    kinds: list[Any] = [(name, np.int64) for name in integers.split()]
    return np.dtype([*kinds, *((name, np.float64) for name in reals.split()), *others])


def records(kind: np.dtype[np.void], rows: Sequence[Mapping[str, Any]]) -> Any:
    """Each row must have exactly the fields of `kind`, as compiled code indexes with them unchecked."""
    names = kind.names or ()
    expected = set(names)
    for row in rows:
        if row.keys() != expected:
            raise TypeError(
                f"unknown fields {sorted(row.keys() - expected)}, missing {sorted(expected - row.keys())}"
            )
    return np.array([tuple(map(row.__getitem__, names)) for row in rows], kind)


# `Frames` that cut the same samples share one copy: the first `leads`, and each names the `next`, or −1.
# They are described `singly`, one frame after another, where a decision needs too few to fill an octet.
# A window has so many `blocks`, where `blocks.py` applies.
FRAMES = record_type(
    "feature described leads next singly summary variance_every width span period count lead order dims"
    " column table_size frame_at work_at work_end"
    " channels_at predictor_at floors_at table_at capacity octets ring_at blocks blocks_at"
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
# From `low` to `high` is the recorded range. The rest is as in `Spec`, `SensorLimits` and `_harm_units`.
CHANNEL = record_type("varying vibrating never_repeats", "low high low_rest high_rest harm_unit")
OF_RESPONSE = (
    "inputs outputs trees leaves inputs_at outputs_at roots_at splits_at boxes_at planes_at kinds_at"
)
RULE = record_type(
    "window hop channels lines columns classes regimes paired randomised seed frozen_after roundings faints"
    " cusum calm overlap alarming normal_at unmeasured_at steps_at stuck_at clipped_at faints_at told_at"
    f" counts_at grids_at scale_at reaches_at distances_at ratios_at query_at {OF_RESPONSE}",
    "threshold cut inside allowance gain limit period",
)
STATE = record_type(
    "position due missing"  # as the `Detector` has them
    " since described last_missing"  # samples from the last gap: now, at the last rows, at the last NaN
    " filled"  # the samples in `history`
    " run"  # the samples for which all varying channels have stood still
    " epoch"  # goes up whenever the rows in the rings are discarded
    " rounding regime point faint"  # of the last decision; `point` is a ball, and `faint` a channel or −1
    " stay"  # the samples for which the nearest regime has been a passing one
    " summarising summarised_at"
    " clock_at"  # the position of the sample whose time on the plant's clock is `clock`
    " onset_shift end_shift"  # from positions among cycles' profiles to those in their stream
    " harmed noted_at",  # with the harms, for `health.py`
    "clock beyond steady_harm brief_harm noted_harm earlier_harm",  # `beyond` is from `conditions.py`
    *ALARM_FIELDS,
)
# `run` counts equal samples, and `last_equal` is the position of the latest. The rest finds a resent buffer:
# `digest` stands for the latest 31 values that differed from their predecessors, and `changes` counts those.
# Anchor k is the digest as it was at the last multiple of 64·4ᵏ changes. While the digest keeps meeting
# anchors, which it first did at `met_from`, the signal repeats itself every `period` changes.
SENSOR = record_type(
    "fault run last_equal digest changes period met_from met_last", "last", ("anchors", np.int64, (ANCHORS,))
)
# For each regime, the ball that is nearest to the latest window, and what its views' slots were scored for.
MARK = record_type("nearest epoch ball rounding", "distance")
VERDICT = record_type("outcome end", "statistic health")


class Arrays(NamedTuple):
    """All that deciding on one stream reads and writes. Compiled code allocates nothing."""

    # The model's constants.
    rule: Any  # one record
    frames: Any
    views: Any
    regimes: Any
    channels: Any
    reals: Floats
    points: Singles
    # All streams take turns with these two.
    work: Floats  # frames, while they are described
    moments: Floats  # for each column of the window that is being judged
    # The rings of rows, of scaled rows and of their sums. They are a stream's own only if windows overlap.
    singles: Singles
    doubles: Floats
    # The stream's own.
    state: Any  # one record
    sensors: Any
    marks: Any
    history: Floats  # lines × the latest samples; with inputs, a sheet of `response.py`
    notes: Floats  # each view's part in the last decision, the moves told by an alarm, the faint counts


_line, _table, _singles = np.zeros(1), np.zeros((1, 1)), np.zeros(1, np.float32)
EXAMPLE = Arrays._make(
    [np.zeros(1, kind) for kind in (RULE, FRAMES, VIEW, REGIME, CHANNEL)]
    + [_line, _singles, _line, _table, _singles, _line]
    + [np.zeros(1, kind) for kind in (STATE, SENSOR, MARK)]
    + [_table, _line]
)
"""It gives the compiler their types."""
