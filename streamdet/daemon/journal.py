"""The alarm journal and its clips, for other programs to read whether or not a daemon is running."""

import math
from collections.abc import Iterator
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


def _alarm(text: object, folder: Path) -> AlarmEvent:
    if (alarm := parse_row(text, AlarmEvent)) is None:
        raise StorageError(f"an event in {folder / FILE} is damaged: read the later ones with --since")
    return alarm


def _fits(stream: object, match: str) -> bool:
    return stream == match or fnmatchcase(str(stream), match)


def iter_events(
    folder: Path, match: str = "*", since: float = 0, only_open: bool = False, newest_first: bool = False
) -> Iterator[AlarmEvent]:
    """The journal's events for the streams that fit `match`, from Unix time `since` on."""
    beyond, order, number = ("<", "DESC", math.inf) if newest_first else (">", "ASC", -math.inf)
    query = f"SELECT number, stream, event FROM journal AS this WHERE number {beyond} ? AND time >= ?"
    if only_open:
        # Of an alarm that has got worse, only the latest event.
        query += (
            " AND NOT EXISTS (SELECT 1 FROM journal WHERE id = this.id"
            " AND (state = 'cleared' OR number > this.number))"
        )
    query += f" ORDER BY number {order} LIMIT {_EVENTS_AT_ONCE}"
    with read_only(folder) as database:
        # A query for each batch, so that a slow reader holds no transaction open against the daemon.
        while rows := database.execute(query, [number, since]).fetchall():
            number = rows[-1][0]
            yield from (_alarm(text, folder) for _, stream, text in rows if _fits(stream, match))


def read_events(
    folder: Path, match: str = "*", since: float = 0, only_open: bool = False, last: int | None = None
) -> list[AlarmEvent]:
    """The same as a list, oldest first; or only the `last` of them."""
    return list(islice(iter_events(folder, match, since, only_open, newest_first=True), last))[::-1]


def read_actions(folder: Path, match: str = "*", since: float = 0, last: int | None = None) -> list[Action]:
    """What operators did, chosen as by `read_events`."""
    with read_only(folder) as database:
        if format_of(database) == 1:
            return []
        query = "SELECT stream, action FROM actions WHERE time >= ? ORDER BY number DESC"
        texts = (text for stream, text in database.execute(query, [since]) if _fits(stream, match))
        actions = [parse_row(text, Action) for text in islice(texts, last)]
    if None in actions:
        raise StorageError(f"an action in {folder / FILE} is damaged: read the later ones with --since")
    return list(filter(None, reversed(actions)))


def read_history(folder: Path, stream: str, last: int) -> list[AlarmEvent | Action]:
    """One stream's `last` alarm events, and as many actions. Damaged rows are passed over."""
    with read_only(folder) as database:
        latest = "WHERE stream = ? ORDER BY number DESC LIMIT ?"
        events = database.execute(f"SELECT event FROM journal {latest}", [stream, last]).fetchall()
        actions = database.execute(f"SELECT action FROM actions {latest}", [stream, last]).fetchall()
    entries = (
        [parse_row(text, AlarmEvent) for (text,) in events],
        [parse_row(text, Action) for (text,) in actions],
    )
    return [entry for some in entries for entry in reversed(some) if entry]


def read_alarm(folder: Path, alarm_id: str) -> list[AlarmEvent]:
    """The events, oldest first, of the alarm whose id is, or alone begins with, `alarm_id`."""
    with read_only(folder) as database:
        # Ids are hexadecimal, so all that begin alike sort before the same with a "g".
        query = "SELECT DISTINCT id FROM journal WHERE id >= ? AND id < ? LIMIT 2"
        ids = database.execute(query, [alarm_id, f"{alarm_id}g"]).fetchall()
        if len(ids) != 1:
            cause = "more than one alarm has an id that begins with" if ids else "no alarm has the id"
            raise InputError(f"{cause} {alarm_id!r} in {folder}: `streamdet events` lists them")
        rows = database.execute("SELECT event FROM journal WHERE id = ? ORDER BY number", ids[0])
        return [_alarm(text, folder) for (text,) in rows]


def load_clip(folder: Path, alarm_id: str) -> Clip:
    """The clip of the alarm whose id is, or alone begins with, `alarm_id`."""
    alarm = read_alarm(folder, alarm_id)[0]
    return _load(folder, alarm, alarm.id)


def load_clip_at(folder: Path, alarm: AlarmEvent) -> Clip:
    """The signal behind this event: the alarm's clip, or the windows at which it got worse."""
    return _load(folder, alarm, clip_key(alarm))


def _load(folder: Path, alarm: AlarmEvent, key: str) -> Clip:
    with read_only(folder) as database:
        row = database.execute("SELECT record FROM clips WHERE id = ?", [key]).fetchone()
    if row is None:
        raise InputError(f"alarm {alarm.id} has no clip any more: limits.clip_bytes bounds how many are kept")
    if (clip := unseal(EXCERPT, key, row[0])) is None:
        raise StorageError(f"the clip of alarm {alarm.id} in {folder} is damaged")
    samples = clip.samples()
    samples, times = (samples[:, :-1], samples[:, -1]) if clip.timed else (samples, None)
    return Clip(alarm, samples, clip.start, Path(clip.model), clip.gaps, times)
