"""The steps that the command and the page share: draft a lesson, take it, undo one."""

import contextlib
import secrets
from pathlib import Path

from msgspec.structs import replace

from streamdet.daemon.control_socket import Request, ask
from streamdet.daemon.lessons.book import Book
from streamdet.daemon.lessons.gathering import chosen_alarms, select
from streamdet.daemon.lessons.preview import preview
from streamdet.daemon.lessons.wishes import Draft, Lines, Wish
from streamdet.daemon.storage.folder import running_daemon
from streamdet.daemon.storage.lessons import Lesson
from streamdet.daemon.storage.records import Origin
from streamdet.errors import StreamdetError


def draft(folder: Path, wish: Wish) -> Draft:
    """What `wish` would learn and do. Nothing is changed."""
    wish.check()
    alarms = chosen_alarms(folder, wish)
    wish = replace(wish, stream=alarms[0].shown.stream) if alarms else wish
    if running_daemon(folder):
        ask(folder, Request("save_history", wish.stream))
    selection = select(folder, wish, alarms)
    material, times = selection.material(wish), selection.times or [each.since for each in alarms]
    lesson = Lesson(
        id=secrets.token_hex(4),
        stream=wish.stream,
        for_all=wish.for_all,
        model=selection.model.fingerprint,
        path=str(selection.path),
        name=wish.name,
        normal=wish.meaning == "normal",
        since=min(times),
        until=max(times),
        alarms=len(alarms),
    )
    return preview(folder, lesson, material, selection)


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
    taken = "taken", f"as lesson {lesson.id}, which can be undone{ending}"
    return [taken, *_put_in_force(folder, book, lesson)]


def undo(folder: Path, which: str, by: Origin) -> Lines:
    Book(folder).find(which)  # A wrong folder gets this error, and no files.
    with Book.editing(folder) as book:
        book.undo(lesson := book.find(which), by)
    return [("undone", f"lesson {lesson.id}: {lesson.meaning}"), *_put_in_force(folder, book, lesson)]
