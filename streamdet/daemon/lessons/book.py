"""Taking and undoing lessons. A stream's model is its model file with its lessons, in the order of taking."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator
from pathlib import Path

import msgspec
from msgspec.structs import replace

from streamdet.common.files import write_atomically
from streamdet.daemon.lessons.examples import examples_of
from streamdet.daemon.locks import lock
from streamdet.daemon.storage import lessons as stored
from streamdet.daemon.storage.database import RECENT_ALARMS
from streamdet.daemon.storage.lessons import ALL_STREAMS, INDEX, MATERIAL, Index, Lesson, Material
from streamdet.daemon.storage.records import Action, Origin
from streamdet.errors import InputError, StorageError
from streamdet.fitting.teaching.examples import Examples
from streamdet.fitting.teaching.lessons import teach
from streamdet.model import Model, load


@contextlib.contextmanager
def _as_owner_of(folder: Path) -> Iterator[None]:
    """So that the daemon can read what root writes, and root follows no link that its user has made."""
    if os.geteuid() != 0:
        yield
        return
    status, group = folder.stat(), os.getegid()
    os.setegid(status.st_gid)
    os.seteuid(status.st_uid)
    try:
        yield
    finally:
        os.seteuid(0)
        os.setegid(group)


class Book:
    """The lessons of a state folder. `take` and `undo` need `editing`."""

    def __init__(self, state: Path) -> None:
        self._state, self._folder = state, stored.index_path(state).parent
        self.index = stored.read_index(state)

    @classmethod
    @contextlib.contextmanager
    def editing(cls, state: Path) -> Iterator["Book"]:
        """Two at once would each start from the same index, and one be lost."""
        folder = stored.index_path(state).parent
        with _as_owner_of(state):
            folder.mkdir(0o700, exist_ok=True)
            held = lock(folder / "lock", "another lesson is being taken: try again when it has finished")
        with held:
            yield cls(state)

    def path_of(self, lesson: Lesson) -> Path:
        """The file of the model that the stream of `lesson` has, while it is under the same fitted model."""
        name = stored.taught_file(self.index.models, lesson.model, lesson.stream)
        return self._folder / name if name else Path(lesson.path)

    def _examples(self, lesson: Lesson, base: Model) -> Examples:
        path = self._folder / f"{lesson.id}.lesson"
        return examples_of(lesson, MATERIAL.open(path.read_bytes(), str(path)), base)

    def _replayed(self, lessons: list[Lesson], base: Model, stream: str) -> Model:
        own = (each for each in lessons if each.is_for(base.fingerprint, stream))
        return teach(base, [self._examples(each, base) for each in own])

    def model(self, base: Model, stream: str) -> Model:
        if (name := stored.taught_file(self.index.models, base.fingerprint, stream)) is None:
            return base
        try:
            return load(self._folder / name)
        except (StorageError, FileNotFoundError):
            return self._replayed(self.index.lessons, base, stream)

    def _affected(self, lesson: Lesson) -> set[str]:
        return {ALL_STREAMS, *self.index.models.get(lesson.model, ())} if lesson.for_all else {lesson.stream}

    def take(self, lesson: Lesson, material: Material, by: Origin) -> None:
        if any(each.id == lesson.id for each in self.index.lessons):
            raise InputError(f"lesson {lesson.id} has been taken already")
        base, lesson = _base_of(lesson), replace(lesson, time=time.time())
        examples = [examples_of(lesson, material, base)]
        models = {stream: teach(self.model(base, stream), examples) for stream in self._affected(lesson)}
        self._write(f"{lesson.id}.lesson", MATERIAL.seal(msgspec.msgpack.encode(material)))
        self._commit(lesson, models, by, undo=False)

    def undo(self, lesson: Lesson, by: Origin) -> None:
        base = _base_of(lesson)
        left = [each for each in self.index.lessons if each != lesson and each.model == lesson.model]
        owners = {ALL_STREAMS if each.for_all else each.stream for each in left}
        models = {stream: self._replayed(left, base, stream) for stream in self._affected(lesson) & owners}
        self._commit(lesson, models, by, undo=True)

    def _write(self, name: str, content: bytes) -> None:
        with _as_owner_of(self._state):
            write_atomically(self._folder / name, content, 0o600)

    def _commit(self, lesson: Lesson, models: dict[str, Model], by: Origin, undo: bool) -> None:
        """An affected stream that is not among `models` has no lesson of its own any more."""
        before, affected = self.index, self._affected(lesson)
        names = {key: one for key, one in before.models.get(lesson.model, {}).items() if key not in affected}
        for stream, model in models.items():
            names[stream] = f"{model.fingerprint}-{secrets.token_hex(4)}.sdm"
            self._write(names[stream], model.to_bytes())
        taught = {key: each for key, each in (before.models | {lesson.model: names}).items() if each}
        lessons = [each for each in before.lessons if each != lesson] if undo else [*before.lessons, lesson]
        action = Action(lesson.stream, "lesson", time.time(), by, undo, note=lesson.story, lesson=lesson.id)
        self.index = Index(lessons, taught, [*before.actions, action][-RECENT_ALARMS:])
        self._write("index", INDEX.seal(msgspec.msgpack.encode(self.index)))
        # The files of the index before stay until the next time, as a daemon may be reading them just now.
        kept = {name for each in (*before.models.values(), *taught.values()) for name in each.values()}
        kept |= {f"{each.id}.lesson" for each in lessons}
        with _as_owner_of(self._state):
            for path in self._folder.iterdir():
                if path.name not in kept and path.suffix in (".sdm", ".lesson", ".tmp"):
                    path.unlink()

    def find(self, which: str) -> Lesson:
        """The lesson whose id begins with `which`, or the latest of the model file that it names."""
        if Path(which).is_file():
            fingerprint = load(which).fingerprint
            if found := [each for each in self.index.lessons if each.model == fingerprint]:
                return found[-1]
            raise InputError(f"{which} has no lesson in {self._state}, so there is nothing to undo")
        found = [each for each in self.index.lessons if each.id.startswith(which)]
        if len(found) != 1 or not which:
            raise InputError(f"{which!r} is not the id of one lesson in {self._state}: --list shows them")
        return found[0]


def _base_of(lesson: Lesson) -> Model:
    if not Path(lesson.path).exists() or (base := load(lesson.path)).fingerprint != lesson.model:
        raise InputError(f"{lesson.path} has been replaced, and lesson {lesson.id} is for the model before")
    return base
