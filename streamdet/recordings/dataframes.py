"""pandas and Polars data frames in `fit` and `detect`. They are read as files are."""

import warnings
from collections.abc import Mapping, Sequence
from datetime import UTC
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from streamdet import recordings  # Its reader needs pyarrow, and is loaded on first use.
from streamdet.common.arrays import Floats
from streamdet.errors import InputError
from streamdet.recordings.exclusion import Exclusion
from streamdet.recordings.ranges import with_timed_samples
from streamdet.recordings.types import Chunk, Layout, ReadOptions
from streamdet.signals import units
from streamdet.signals.names import are_positions
from streamdet.signals.samples import as_numbers, column_names, separate_recordings
from streamdet.signals.zones import offsets, zone_named

if TYPE_CHECKING:
    from streamdet.model import Model


def _says_more_than_an_array(value: Any) -> bool:
    """Whether `value` is a table with column names, or has times in its index."""
    index_type = getattr(getattr(value, "index", None), "dtype", None)
    return bool(column_names(value)) or getattr(index_type, "kind", None) in ("m", "M")


def _warn(notes: Sequence[str], stacklevel: int) -> None:
    for note in notes:
        warnings.warn(note, stacklevel=stacklevel + 1)


def unpack_dataframes(
    normal: Any,
    fault: Any,
    rate: float | None,
    channels: Sequence[str] | None,
    exclusion: Exclusion | None = None,
    calendar: str | None = None,
    of_cycles: bool = False,
) -> tuple[Any, Any, float | None, Sequence[str] | None]:
    """These arguments of `fit`, with each data frame as its unbroken stretches, and its rate and names.

    The normal recordings lose the spans of `exclusion`, whether they are data frames or arrays. With a
    `calendar`, each stretch has its Unix times as a last column. With `of_cycles`, each cycle is a stretch.
    """
    layouts: list[Layout] = []
    notes: list[str] = []

    def of_dataframe(dataframe: Any, is_normal: bool) -> list[Floats]:
        from streamdet.recordings.classes import rows_of_class

        wanted = tuple(map(str, channels or ()))
        if not column_names(dataframe) or are_positions(wanted):
            wanted = ()
        reading = ReadOptions(columns=wanted, rate=rate, zone=calendar, cycle="auto" if of_cycles else None)
        recording = recordings.read(dataframe, reading, layouts[0] if layouts else None)
        layouts.append(layout := recording.layout)
        if exclusion and is_normal:
            zone = _time_zone(dataframe, layout.time or "") or calendar or UTC
            zone = zone_named(zone) if isinstance(zone, str) else zone
            recording = replace(recording, pieces=exclusion.cut(recording.pieces, layout.rate, zone))
        arrays, left_out = rows_of_class(with_timed_samples(recording) if calendar else recording, is_normal)
        notes.extend([*recording.notes, *left_out])
        return arrays

    def of_part(part: Any, is_normal: bool) -> list[Any]:
        if _says_more_than_an_array(part):
            return of_dataframe(part, is_normal)
        if not (exclusion and is_normal):
            return [part]
        samples = np.atleast_1d(as_numbers(part, None))
        chunk = Chunk(samples, times=samples[:, -1] if calendar and samples.ndim == 2 else None)
        kept = exclusion.cut([chunk], rate, zone_named(calendar) if calendar else UTC)
        return [piece.samples for piece in kept]

    def unpacked(given: Any, is_normal: bool) -> Any:
        if isinstance(given, Mapping):
            return {name: unpacked(each, is_normal) for name, each in given.items()}
        parts = given if isinstance(given, list | tuple) else [given]
        # A long list is rows of numbers, which need no looking through.
        if not parts or np.isscalar(parts[0]) or not any(map(_says_more_than_an_array, parts)):
            if not (exclusion and is_normal):
                return given
            parts = separate_recordings(given)
        return [array for part in parts for array in of_part(part, is_normal)]

    normal, fault = unpacked(normal, True), unpacked(fault, False)
    if exclusion:
        exclusion.check_some_left()
        notes += exclusion.notes()
    _warn(notes, stacklevel=3)
    rate = rate or next((layout.rate for layout in layouts if layout.rate), None)
    if channels is None and layouts and layouts[0].named:
        channels = layouts[0].channels
    return normal, fault, rate, channels


def detect(model: "Model", frame: Any, **reading: Any) -> Any:
    """The decisions on a pandas or Polars data frame, as one of the same kind with a row for each window.

    No window spans a gap in its times. `time` is that of a window's last sample, and for pandas it is
    the index. The keywords are those of `streamdet.recordings.ReadOptions`.
    """
    import pyarrow as pa

    from streamdet.recordings.replay import replay_with_times

    library = type(frame).__module__.partition(".")[0]
    if library not in ("pandas", "polars") or not hasattr(frame, "columns"):
        raise InputError(
            f"expected a pandas or Polars DataFrame, not {type(frame).__name__}: use `Detector.push`"
        )
    detector, decisions, times = model.detector(), [], []
    with recordings.Reader(frame, ReadOptions(**reading), model) as reader:
        for chunk in reader:
            made, made_at = replay_with_times(detector, chunk)
            decisions += made
            times += made_at
    _warn(reader.notes, stacklevel=2)
    kinds = {"end": "int64", "decision": "string", "statistic": "double", "threshold": "double"}
    kinds |= {"reason": "string", "label": "string"}
    columns = {name: pa.array([getattr(d, name) for d in decisions], kind) for name, kind in kinds.items()}
    alarms = (", ".join(f"{alarm.kind} {alarm.state}" for alarm in d.alarms) or None for d in decisions)
    columns["alarms"] = pa.array(alarms, "string")
    columns["health"] = pa.array([None if d.decision == "invalid" else d.health for d in decisions], "double")
    if reader.layout.time is not None:
        zone = _time_zone(frame, reader.layout.time)
        columns = {"time": _time_column(times, zone, reader.layout.zone)} | columns
    if library == "polars":
        import polars

        return polars.from_arrow(pa.table(columns))
    result = pa.table(columns).to_pandas()
    return result.set_index("time") if "time" in columns else result


def _time_zone(dataframe: Any, column: str) -> Any:
    if column in getattr(dataframe, "columns", ()):
        dtype = dataframe[column].dtype
    else:
        dtype = getattr(getattr(dataframe, "index", None), "dtype", None)
    return getattr(dtype, "tz", None) or getattr(dtype, "time_zone", None)


def _time_column(times: list[float | None], zone: Any, read_in: str | None) -> Any:
    """In the data frame's `zone`. Where it has none, as its own dates stand, which were `read_in` a zone."""
    import pyarrow as pa

    if not any(time is not None and units.is_date(time) for time in times[:100]):
        return pa.array(times, "double")
    if read_in and not zone:
        shifts = offsets(zone_named(read_in), np.array([time or 0.0 for time in times])).tolist()
        times = [time and time + shift for time, shift in zip(times, shifts, strict=True)]
    return pa.array([None if time is None else round(time * 1e6) for time in times], pa.timestamp("us", zone))
