"""Taking and undoing lessons. A stream's model is its model file with its lessons, in the order of taking."""

import contextlib
import os
import secrets
import time
from collections.abc import Iterator, Mapping
from pathlib import Path

import msgspec
from msgspec.structs import replace

from streamdet.common.files import write_atomically
from streamdet.daemon.lessons.examples import examples_of
from streamdet.daemon.locks import lock
from streamdet.daemon.storage.database import RECENT_ALARMS
from streamdet.daemon.storage.lessons import (
    ALL_STREAMS,
    INDEX,
    MATERIAL,
    Index,
    Lesson,
    Material,
    index_path,
    read_index,
    taught_file,
)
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
        self._state, self._folder = state, index_path(state).parent
        self.index = read_index(state)

    @classmethod
    @contextlib.contextmanager
    def editing(cls, state: Path) -> Iterator["Book"]:
        """Two at once would each start from the same index, and one be lost."""
        folder = index_path(state).parent
        with _as_owner_of(state):
            folder.mkdir(0o700, exist_ok=True)
            held = lock(folder / "lock", "another lesson is being taken: try again when it has finished")
        with held:
            yield cls(state)

    def path_of(self, lesson: Lesson) -> Path:
        """The file of the model that the stream of `lesson` has, while it is under the same fitted model."""
        name = taught_file(self.index.models, lesson.model, lesson.stream)
        return self._folder / name if name else Path(lesson.path)

    def _examples(self, lesson: Lesson, base: Model) -> Examples:
        path = self._folder / f"{lesson.id}.lesson"
        return examples_of(lesson, MATERIAL.open(path.read_bytes(), str(path)), base)

    def _replayed(self, lessons: list[Lesson], base: Model, stream: str) -> Model:
        return teach(
            base, [self._examples(each, base) for each in lessons if each.is_for(base.fingerprint, stream)]
        )

    def model(self, base: Model, stream: str) -> Model:
        if (name := taught_file(self.index.models, base.fingerprint, stream)) is None:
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
        files = {f"{lesson.id}.lesson": MATERIAL.seal(msgspec.msgpack.encode(material))}
        self._commit([*self.index.lessons, lesson], lesson, models, files, _action(lesson, by, undo=False))

    def undo(self, lesson: Lesson, by: Origin) -> None:
        base, lessons = _base_of(lesson), [each for each in self.index.lessons if each != lesson]
        owners = {
            ALL_STREAMS if each.for_all else each.stream for each in lessons if each.model == lesson.model
        }
        models = {
            stream: self._replayed(lessons, base, stream) if stream in owners else None
            for stream in self._affected(lesson)
        }
        self._commit(lessons, lesson, models, {}, _action(lesson, by, undo=True))

    def _commit(
        self,
        lessons: list[Lesson],
        about: Lesson,
        models: Mapping[str, Model | None],
        files: dict[str, bytes],
        action: Action,
    ) -> None:
        """A stream with None among `models` has no lesson of its own any more."""
        names = {
            stream: name
            for stream, name in self.index.models.get(about.model, {}).items()
            if stream not in models
        }
        for stream, model in models.items():
            if model:
                names[stream] = f"{model.fingerprint}-{secrets.token_hex(4)}.sdm"
                files[names[stream]] = model.to_bytes()
        taught = {key: each for key, each in (self.index.models | {about.model: names}).items() if each}
        index = Index(lessons, taught, [*self.index.actions, action][-RECENT_ALARMS:])
        # The files of the index before stay until the next time, as a daemon may be reading them just now.
        both = [*self.index.models.values(), *taught.values()]
        kept = {name for each in both for name in each.values()}
        kept |= {f"{each.id}.lesson" for each in lessons}
        with _as_owner_of(self._state):
            for name, content in (files | {"index": INDEX.seal(msgspec.msgpack.encode(index))}).items():
                write_atomically(self._folder / name, content, 0o600)
            for path in self._folder.iterdir():
                if path.name not in kept and path.suffix in (".sdm", ".lesson", ".tmp"):
                    path.unlink()
        self.index = index

    def find(self, which: str) -> Lesson:
        """The lesson whose id begins with `which`, or the latest of the model file that it names."""
        if Path(which).is_file():
            fingerprint = load(which).fingerprint
            if not (found := [each for each in self.index.lessons if each.model == fingerprint][-1:]):
                raise InputError(f"{which} has no lesson in {self._state}, so there is nothing to undo")
        elif (
            len(found := [each for each in self.index.lessons if each.id.startswith(which)]) != 1 or not which
        ):
            raise InputError(f"{which!r} is not the id of one lesson in {self._state}: --list shows them")
        return found[0]


def _base_of(lesson: Lesson) -> Model:
    if not Path(lesson.path).exists() or (base := load(lesson.path)).fingerprint != lesson.model:
        raise InputError(f"{lesson.path} has been replaced, and lesson {lesson.id} is for the model before")
    return base


def _action(lesson: Lesson, by: Origin, undo: bool) -> Action:
    return Action(lesson.stream, "lesson", time.time(), by, undo=undo, note=lesson.story, lesson=lesson.id)
