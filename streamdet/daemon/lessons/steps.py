"""The steps that the command and the page share: draft a lesson, take it, undo one."""

import contextlib
from pathlib import Path

from streamdet.daemon.control_socket import Request, ask
from streamdet.daemon.lessons.book import Book
from streamdet.daemon.lessons.examples import examples_of
from streamdet.daemon.lessons.gathering import chosen_alarms, gather
from streamdet.daemon.lessons.preview import preview
from streamdet.daemon.lessons.wishes import Draft, Lines, Wish
from streamdet.daemon.storage.folder import running_daemon
from streamdet.daemon.storage.lessons import Lesson
from streamdet.daemon.storage.records import Origin
from streamdet.errors import StreamdetError
from streamdet.fitting.teaching.lessons import teach


def draft(folder: Path, wish: Wish) -> Draft:
    """What `wish` would learn and do. Nothing is changed."""
    wish.check()
    alarms = chosen_alarms(folder, wish)
    stream = alarms[0].shown.stream if alarms else wish.stream
    if running_daemon(folder):
        ask(folder, Request("save_history", stream))
    gathered = gather(folder, wish, stream, alarms)
    before = Book(folder).model(gathered.base, stream)
    after = teach(before, [examples_of(gathered.lesson, gathered.material, gathered.base)])
    return preview(folder, gathered, before, after)


def _put_in_force(folder: Path, book: Book, lesson: Lesson) -> Lines:
    outcome = f"none is running from {folder}: the model is in force from its next start"
    if running_daemon(folder):
        outcome = "it did not answer, and looks for lessons by itself every second"
        with contextlib.suppress(StreamdetError):
            serves_it = ask(folder, Request("load_lessons", lesson.stream)).startswith(lesson.model)
            outcome = (
                "reloaded" if serves_it else f"it does not serve the present {lesson.path}: send it SIGHUP"
            )
    return [("model", str(book.path_of(lesson))), ("daemon", outcome)]


def take(folder: Path, confirmed: Draft, by: Origin) -> Lines:
    lesson = confirmed.lesson
    with Book.editing(folder) as book:
        book.take(lesson, confirmed.material, by)
    ending = ". An open alarm clears once the stream's next windows are normal" * lesson.normal
    return [
        ("taken", f"as lesson {lesson.id}, which can be undone{ending}"),
        *_put_in_force(folder, book, lesson),
    ]


def undo(folder: Path, which: str, by: Origin) -> Lines:
    Book(folder).find(which)  # A wrong folder gets this error, and no files.
    with Book.editing(folder) as book:
        book.undo(lesson := book.find(which), by)
    return [("undone", f"lesson {lesson.id}: {lesson.meaning}"), *_put_in_force(folder, book, lesson)]
