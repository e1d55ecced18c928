"""The alarm journal and its clips, for other programs to read whether or not a daemon is running."""

from fnmatch import fnmatchcase
from itertools import islice
from pathlib import Path

import msgspec
import numpy as np

from streamdet.arrays import Floats
from streamdet.daemon.storage.database import FILE, read_only
from streamdet.daemon.storage.records import EXCERPT, parse_alarm, unseal
from streamdet.errors import InputError, StorageError
from streamdet.wire.events import AlarmEvent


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

    def stretches(self, start: int = 0, stop: int | None = None) -> list[Floats]:
        """`samples[start:stop]`, split at its gaps."""
        part = self.samples[start:stop]
        return np.split(part, [gap - start for gap in self.gaps if 0 < gap - start < len(part)])


def _alarm(text: object, folder: Path) -> AlarmEvent:
    if (alarm := parse_alarm(text)) is None:
        raise StorageError(f"an event in {folder / FILE} is damaged: read the later ones with --since")
    return alarm


def read_events(
    folder: Path, match: str = "*", since: float = 0, only_open: bool = False, last: int | None = None
) -> list[AlarmEvent]:
    """The journal's events, oldest first, for the streams that fit `match`, from Unix time `since` on."""
    query = "SELECT stream, event FROM journal AS this WHERE time >= ?"
    if only_open:
        query += " AND NOT EXISTS (SELECT 1 FROM journal WHERE id = this.id AND state = 'cleared')"
    with read_only(folder) as database:
        rows = database.execute(f"{query} ORDER BY number DESC", [since])
        texts = (text for stream, text in rows if stream == match or fnmatchcase(str(stream), match))
        return [_alarm(text, folder) for text in islice(texts, last)][::-1]


def load_clip(folder: Path, alarm_id: str) -> Clip:
    """The clip of the alarm whose id is, or alone begins with, `alarm_id`."""
    with read_only(folder) as database:
        rows = database.execute(
            "SELECT event FROM journal WHERE state = 'raised' AND substr(id, 1, ?) = ? LIMIT 2",
            [len(alarm_id), alarm_id],
        ).fetchall()
        if len(rows) != 1:
            cause = "more than one alarm has an id that begins with" if rows else "no alarm has the id"
            raise InputError(f"{cause} {alarm_id!r} in {folder}: `streamdet events` lists them")
        alarm = _alarm(rows[0][0], folder)
        row = database.execute("SELECT record FROM clips WHERE id = ?", [alarm.id]).fetchone()
    if row is None:
        raise InputError(f"alarm {alarm.id} has no clip any more: limits.clip_bytes bounds how many are kept")
    if (clip := unseal(EXCERPT, alarm.id, row[0])) is None:
        raise StorageError(f"the clip of alarm {alarm.id} in {folder} is damaged")
    return Clip(alarm, clip.samples(), clip.start, Path(clip.model), clip.gaps)
