"""Long tables, as historians export them: a row for each reading, with its time, its tag and its value."""

import array
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from streamdet.common.arrays import Floats, Integers
from streamdet.errors import InputError
from streamdet.recordings.channels import ChannelReader
from streamdet.recordings.clock import Clock, sample_rate
from streamdet.recordings.column_names import locate, phrase
from streamdet.recordings.columns import LABEL_NAME, Table
from streamdet.recordings.labels import read_labels
from streamdet.recordings.repeated_hours import Span, fold, repeated_spans, unfold
from streamdet.recordings.roles import choose_channels
from streamdet.recordings.tags import JOINT, LongColumns, read_tags
from streamdet.recordings.types import Labels, Layout, SampleBlock
from streamdet.signals import units
from streamdet.signals.hold import SampleAndHold, Ticks, default_max_age
from streamdet.signals.names import find, listed
from streamdet.signals.samples import MAX_CHANNELS
from streamdet.signals.units import significant

_MOST_TAGS = 100_000
_MOST_SAMPLES_A_READING = 1000
_MOST_VALUES_A_READING = 100
_VALUES_AT_ONCE = 1 << 18


class _Series:
    """One tag's readings. These arrays grow in place, where joining NumPy's would need twice the memory."""

    def __init__(self) -> None:
        self._columns: list[array.array[Any]] = [array.array(code) for code in "ddi"]

    def extend(self, columns: Iterable[NDArray[Any]]) -> None:
        """With times, values, and the codes of labels if the table has any."""
        for stored, more in zip(self._columns, columns, strict=False):
            stored.frombytes(more.astype(stored.typecode, copy=False).tobytes())

    def finish(self) -> None:
        """No more readings will come. A tag that runs newest first is turned round."""
        self.times, self.values, self.labels = (np.asarray(each) for each in self._columns)
        steps = self.first_steps()
        if (steps < 0).sum() > (steps > 0).sum():
            self._reorder(slice(None, None, -1))

    def sort(self) -> None:
        if (self.times[1:] < self.times[:-1]).any():
            self._reorder(np.argsort(self.times, kind="stable"))

    def _reorder(self, order: slice | Integers) -> None:
        for column in (self.times, self.values, self.labels):
            column[:] = column[order] if len(column) else column

    def first_steps(self) -> Floats:
        return np.diff(self.times[:_VALUES_AT_ONCE])


class LongTable:
    """Reads a whole long table, since its series may follow one another, and puts its tags on one clock."""

    def __init__(self, table: Table, long: LongColumns, clock: Clock) -> None:
        self._table, self._long, self._clock, self._tally = table, long, clock, table.tally
        self._label_codes: dict[str, int] = {}
        self._repeated: list[Span] = []
        if table.options.label is None:
            self._label = next(iter(table.of_kind("label")), None)
        else:
            self._label = find(table.options.label, [column.name for column in table.columns])

    def read(self, source: str) -> tuple[Layout, Iterator[SampleBlock]]:
        table = self._table
        if not self._clock.in_seconds:
            raise InputError("its tags cannot be put on one clock without the unit of time: give --time-unit")
        series = self._collect()
        names = list(series)
        label_tag = self._label_tag(names)
        usable = {name: at for at, name in enumerate(names) if np.isfinite(series[name].values).any()}
        usable.pop(label_tag or "", None)
        places = choose_channels(table, names, names, list(usable.values()))
        chosen = {names[place]: series[names[place]] for place in places}
        if not 0 < len(chosen) <= MAX_CHANNELS:
            raise InputError(
                f"{len(chosen):,} tags have numbers, and a model takes 1 to {MAX_CHANNELS:,}: "
                "choose with --columns"
            )
        busiest = max(chosen.values(), key=lambda each: len(each.times))
        _refuse_shared_tags(chosen)
        max_ages = self._max_ages(chosen, busiest)
        rate = table.options.rate or (table.like and table.like.rate) or _pace(busiest)
        _refuse_too_fine(list(chosen.values()), rate, float(max_ages.min()))
        used = {*self._long.tags, *self._clock.places, self._long.value, self._label}
        unused = [each for at, each in enumerate(table.columns) if at not in used and not each.mark]
        ignored = [(column.title, "not a tag or value") for column in unused if column.name]
        others = [name for name in names if name not in chosen and name != label_tag]
        ignored += [(name, "not chosen" if name in usable else "no numbers") for name in others]
        layout = Layout(
            source=source,
            channels=tuple(chosen),
            named=True,
            columns=tuple(chosen),
            rate=rate,
            time=self._clock.title,
            label=label_tag if self._label is None else table.columns[self._label].title,
            ignored=tuple(ignored),
        )
        labelled = busiest if self._label is not None else series.get(label_tag or "")
        return layout, self._blocks(chosen, rate, max_ages, labelled)

    def _collect(self) -> dict[str, _Series]:
        found: dict[str, _Series] = defaultdict(_Series)
        reader, label_codes = ChannelReader(self._table, [self._long.value]), self._label_codes
        for batch in self._table.raw.batches:
            times = self._clock.read(batch.columns)
            columns = [times, reader.read(batch, is_long=True)[0][:, 0]]
            if self._label is not None:
                labels = read_labels(batch.columns[self._label])
                columns.append(np.array([label_codes.setdefault(text, len(label_codes)) for text in labels]))
            tags = read_tags(batch.columns, self._long.tags)
            # NumPy sorts small integers by counting, which is much quicker.
            codes = tags.indices.to_numpy().astype(np.min_scalar_type(len(tags.dictionary)))
            rows = np.flatnonzero(np.isfinite(times))
            if len(rows) < len(times):
                self._tally.add("readings without a time, skipped", len(times) - len(rows))
            rows = rows[np.argsort(codes[rows], kind="stable")]
            for own in np.split(rows, np.flatnonzero(np.diff(codes[rows])) + 1) if len(rows) else ():
                tag = re.sub(rf"[^\S{JOINT}]+", " ", tags[int(own[0])].as_py())
                if tag.partition(JOINT)[0] in ("", "nan"):
                    self._tally.add("readings without a tag, skipped", len(own))
                else:
                    found[tag].extend(column[own] for column in columns)
            if len(found) > _MOST_TAGS:
                raise InputError(f"there are over {_MOST_TAGS:,} tags: choose rows with --where")
        for series in found.values():
            series.finish()
        self._repeated = repeated_spans((series.times, series.values) for series in found.values())
        for span in self._repeated:
            self._tally.add("spans of time that come twice, read one after the other", 1, _describe(span))
        for series in found.values():
            unfold(series.times, self._repeated)
            series.sort()
        return dict(zip(_channel_names(list(found)), found.values(), strict=True))

    def _label_tag(self, names: list[str]) -> str | None:
        given = self._table.options.label
        if self._label is not None or (given or "").lower() == "none":
            return None
        if given is not None:
            return names[locate("--label", given, names)]
        return next((name for name in names if LABEL_NAME.fullmatch(phrase(name))), None)

    def _max_ages(self, chosen: dict[str, _Series], busiest: _Series) -> Floats:
        if self._table.options.hold is not None:
            return np.full(len(chosen), units.seconds(self._table.options.hold))
        # A single reading shows no pace of its own.
        paced = (each if len(each.times) > 1 else busiest for each in chosen.values())
        return np.array([default_max_age(each.first_steps()) for each in paced])

    def _blocks(
        self, chosen: dict[str, _Series], rate: float, max_ages: Floats, labelled: _Series | None
    ) -> Iterator[SampleBlock]:
        hold = SampleAndHold(rate, max_ages)
        ages = " to ".join(dict.fromkeys(map(units.format_seconds, (max_ages.min(), max_ages.max()))))
        self._tally.add(
            f"a long table: its tags are sampled every {units.format_seconds(hold.period)} (--every), "
            f"and a reading is held for at most {ages} (--hold)"
        )
        for held in _held(list(chosen.values()), hold):
            breaks = np.zeros(len(held.times), dtype=np.bool_)
            breaks[0] = held.gap
            labels = None if labelled is None else self._labels_at(labelled, held.times + hold.period / 2)
            times = self._clock.in_utc(fold(held.times, self._repeated), rate)
            yield SampleBlock(held.samples, breaks, times, labels)
        if hold.expired.any():
            count, example = int(hold.expired.sum()), list(chosen)[np.flatnonzero(hold.expired)[0]]
            self._tally.add("values with no recent reading, read as missing", count, repr(example))
        if hold.replaced:
            self._tally.add("readings not used, as a later one fell on the same sample", hold.replaced)

    def _labels_at(self, series: _Series, times: Floats) -> Labels:
        rows = np.searchsorted(series.times, times) - 1
        if self._label is None:
            labels = read_labels(pa.array(series.values[rows], from_pandas=True))
        else:
            labels = np.array(list(self._label_codes), dtype=object)[series.labels[rows]]
        return np.where(rows >= 0, labels, "")


def _describe(span: Span) -> str:
    start = units.format_time(span.start) if units.is_date(span.start) else f"{span.start:,.0f} s"
    return f"{units.format_seconds(span.length)} from {start}"


def _channel_names(tags: list[str]) -> list[str]:
    """Each tag by its first column, and by those others in which the tags differ."""
    parts = [tag.split(JOINT) for tag in tags]
    differing = [place for place, column in enumerate(zip(*parts, strict=False)) if len(set(column)) > 1]
    if len({each[0] for each in parts}) == len(tags):
        differing = [0]
    return [" ".join(each[place] for place in differing) for each in parts]


def _refuse_shared_tags(chosen: dict[str, _Series]) -> None:
    for name, series in chosen.items():
        steps = series.first_steps()
        conflicts = (steps == 0) & (np.abs(np.diff(series.values[: len(steps) + 1])) > 0)
        if conflicts.sum() > max(len(steps) / 4, 2):
            raise InputError(
                f"{listed([name])} has several values at the same time, so it may stand for several sensors: "
                "choose one with --where, or export finer times"
            )


def _pace(series: _Series) -> float:
    """The rate of a tag's readings; their mean rate, if they come in flurries with long rests between."""
    steps = series.first_steps()
    steps = steps[(steps > 0) & (steps <= default_max_age(steps))]
    if (rate := sample_rate(steps)) is None:
        raise InputError("no tag has two readings, so the rate is unknown: give --every")
    return rate if rate * steps.mean() < 2 else significant(1 / steps.mean(), 5)


def _refuse_too_fine(series: list[_Series], rate: float, longest_silence: float) -> None:
    readings = sum(len(each.times) for each in series)
    span = max(each.times[-1] for each in series) - min(each.times[0] for each in series)
    samples = rate * min(span, readings * longest_silence)
    too_many_values = samples * len(series) > max(_MOST_VALUES_A_READING * readings, 1e8)
    if too_many_values or samples > max(_MOST_SAMPLES_A_READING * readings, 1e6):
        raise InputError(
            f"a sample every {units.format_seconds(1 / rate)} would make {samples:,.0f} samples of "
            f"{len(series):,} tags from {readings:,} readings: give a longer --every, or fewer --columns"
        )


def _held(series: list[_Series], hold: SampleAndHold) -> Iterator[Ticks]:
    """Merge the series by time, a slice at a time, so that neither readings nor samples pile up."""
    most = max(_VALUES_AT_ONCE // len(series), 1)
    starts = [0] * len(series)
    while ahead := [
        s.times[at : at + most + 1] for s, at in zip(series, starts, strict=True) if at < len(s.times)
    ]:
        until = min(times[0] for times in ahead) + most * hold.period
        until = min([until, *(times[most] for times in ahead if len(times) > most)])
        stops = [int(np.searchsorted(each.times, until, side="right")) for each in series]
        parts = [(each, slice(a, b)) for each, a, b in zip(series, starts, stops, strict=True)]
        times = np.concatenate([each.times[part] for each, part in parts])
        values = np.concatenate([each.values[part] for each, part in parts])
        channels = np.repeat(np.arange(len(series)), np.subtract(stops, starts))
        order = np.argsort(times, kind="stable")
        yield from hold.push(times[order], channels[order], values[order])
        starts = stops
    yield from hold.flush()
