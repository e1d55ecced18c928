"""The alarm journal and its clips, for other programs to read whether or not a daemon is running."""

import math
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.daemon.storage.database import FILE, read_only
from streamdet.daemon.storage.records import EXCERPT, Action, parse_row, unseal
from streamdet.daemon.storage.schema import format_of
from streamdet.errors import InputError, StorageError
from streamdet.model import Model
from streamdet.signals.plant_clock import with_times
from streamdet.streams.clips import clip_key
from streamdet.wire.events import AlarmEvent

_EVENTS_AT_ONCE = 500
_IS_LATEST_OF_OPEN_ALARM = (
    "NOT EXISTS (SELECT 1 FROM journal WHERE id = this.id AND (state = 'cleared' OR number > this.number))"
)


class Clip(msgspec.Struct, frozen=True):
    """The raw signal of an alarm, from its onset on."""

    alarm: AlarmEvent
    samples: Floats
    start: int
    """The stream's samples before the first of these."""
    model: Path
    """The model file that served the stream."""
    gaps: tuple[int, ...] = ()
    """The places in `samples` before which some are missing, as between two captures."""
    times: Floats | None = None
    """The Unix time of each sample, if the model has a calendar."""

    def stretches(self, start: int = 0, stop: int | None = None) -> list[Floats]:
        """`samples[start:stop]`, split at its gaps."""
        part = self.samples[start:stop]
        return np.split(part, [gap - start for gap in self.gaps if 0 < gap - start < len(part)])

    def as_taken_by(self, model: Model) -> "Clip | None":
        """With the times as a last column if `model` has a calendar. None if it cannot judge this clip."""
        if self.samples.shape[1] != len(model.channels):
            return None
        if not model.calendar:
            return self
        if self.times is None:
            return None
        return msgspec.structs.replace(self, samples=with_times(self.samples, self.times))


def _rows(
    folder: Path, kind: type, condition: str, value: object, newest_first: bool = True
) -> Iterator[tuple[object, object]]:
    """The stream and the JSON of each event or action that meets `condition`, which takes `value`."""
    source = "action FROM actions" if kind is Action else "event FROM journal AS this"
    beyond, order, number = ("<", "DESC", math.inf) if newest_first else (">", "ASC", -math.inf)
    query = f"SELECT number, stream, {source} WHERE number {beyond} ? AND {condition} ORDER BY number {order}"
    with read_only(folder) as database:
        if kind is Action and format_of(database) == 1:
            return
        # A query for each batch, so that a slow reader holds no transaction open against the daemon.
        while rows := database.execute(f"{query} LIMIT {_EVENTS_AT_ONCE}", [number, value]).fetchall():
            number = rows[-1][0]
            yield from ((stream, text) for _, stream, text in rows)


def _parsed[Entry](
    folder: Path, kind: type[Entry], rows: Iterable[tuple[object, object]], match: str = "*"
) -> Iterator[Entry]:
    for stream, text in rows:
        if stream == match or fnmatchcase(str(stream), match):
            if (entry := parse_row(text, kind)) is None:
                what = "an action" if kind is Action else "an event"
                raise StorageError(f"{what} in {folder / FILE} is damaged: read the later ones with --since")
            yield entry


def iter_events(
    folder: Path, match: str = "*", since: float = 0, only_open: bool = False, newest_first: bool = False
) -> Iterator[AlarmEvent]:
    """The journal's events for the streams that fit `match`, from Unix time `since` on."""
    condition = f"time >= ? AND {_IS_LATEST_OF_OPEN_ALARM}" if only_open else "time >= ?"
    return _parsed(folder, AlarmEvent, _rows(folder, AlarmEvent, condition, since, newest_first), match)


def read_events(
    folder: Path, match: str = "*", since: float = 0, only_open: bool = False, last: int | None = None
) -> list[AlarmEvent]:
    """The same as a list, oldest first; or only the `last` of them."""
    return list(islice(iter_events(folder, match, since, only_open, newest_first=True), last))[::-1]


def read_actions(folder: Path, match: str = "*", since: float = 0, last: int | None = None) -> list[Action]:
    """What operators did, chosen as by `read_events`."""
    return list(islice(_parsed(folder, Action, _rows(folder, Action, "time >= ?", since), match), last))[::-1]


def read_latest[Entry](folder: Path, kind: type[Entry], stream: str, last: int) -> list[Entry]:
    """One stream's `last` events or actions, oldest first. Damaged rows are passed over."""
    rows = islice(_rows(folder, kind, "stream = ?", stream), last)
    return [entry for _, text in rows if (entry := parse_row(text, kind))][::-1]


def read_alarm(folder: Path, alarm_id: str) -> list[AlarmEvent]:
    """The events, oldest first, of the alarm whose id is, or alone begins with, `alarm_id`."""
    with read_only(folder) as database:
        # Ids are hexadecimal, so all that begin alike sort before the same with a "g".
        query = "SELECT DISTINCT id FROM journal WHERE id >= ? AND id < ? LIMIT 2"
        ids = database.execute(query, [alarm_id, f"{alarm_id}g"]).fetchall()
        if len(ids) != 1:
            cause = "more than one alarm has an id that begins with" if ids else "no alarm has the id"
            raise InputError(f"{cause} {alarm_id!r} in {folder}: `streamdet events` lists them")
        rows = database.execute("SELECT stream, event FROM journal WHERE id = ? ORDER BY number", ids[0])
        return list(_parsed(folder, AlarmEvent, rows))


def load_clip(folder: Path, alarm_id: str) -> Clip:
    """The clip of the alarm whose id is, or alone begins with, `alarm_id`."""
    alarm = read_alarm(folder, alarm_id)[0]
    return load_clip_at(folder, alarm, alarm.id)


def load_clip_at(folder: Path, alarm: AlarmEvent, key: str = "") -> Clip:
    """The signal behind this event: the alarm's clip, or the windows at which it got worse."""
    key = key or clip_key(alarm)
    with read_only(folder) as database:
        row = database.execute("SELECT record FROM clips WHERE id = ?", [key]).fetchone()
    if row is None:
        raise InputError(f"alarm {alarm.id} has no clip any more: limits.clip_bytes bounds how many are kept")
    if (clip := unseal(EXCERPT, key, row[0])) is None:
        raise StorageError(f"the clip of alarm {alarm.id} in {folder} is damaged")
    samples = clip.samples()
    samples, times = (samples[:, :-1], samples[:, -1]) if clip.timed else (samples, None)
    return Clip(alarm, samples, clip.start, Path(clip.model), clip.gaps, times)
