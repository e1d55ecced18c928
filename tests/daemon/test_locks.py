"""Races over locks, played out step by step: a rival acts at the worst moment of a call to `flock`."""

import contextlib
import fcntl

import pytest

from streamdet.daemon.lessons.book import Book
from streamdet.daemon.storage.folder import RunningDaemon, announced, claim, running_daemon
from streamdet.errors import InputError

DAEMON = RunningDaemon(1234, "ipc:///in", "ipc:///out", None)


def at_the_next_flock(monkeypatch, before=lambda: None, after=lambda: None):
    real = fcntl.flock

    def flock(*arguments):
        monkeypatch.setattr(fcntl, "flock", real)
        before()
        real(*arguments)
        after()

    monkeypatch.setattr(fcntl, "flock", flock)


def test_a_lesson_that_starts_as_another_ends_still_keeps_out_a_third(tmp_path, monkeypatch):
    first = contextlib.ExitStack()
    first.enter_context(Book.editing(tmp_path))
    at_the_next_flock(monkeypatch, before=first.close)
    with Book.editing(tmp_path), pytest.raises(InputError, match="another lesson"), Book.editing(tmp_path):
        pass


@pytest.fixture
def left_behind(tmp_path):
    """The state folder of a daemon that has ended."""
    with claim(tmp_path), announced(tmp_path, DAEMON):
        assert running_daemon(tmp_path) == DAEMON
    return tmp_path


def test_looking_for_a_daemon_does_not_keep_one_from_starting(left_behind, monkeypatch):
    with contextlib.ExitStack() as daemon:

        def start():
            daemon.enter_context(claim(left_behind))
            daemon.enter_context(announced(left_behind, DAEMON))

        at_the_next_flock(monkeypatch, after=start)
        assert running_daemon(left_behind) is None
        assert running_daemon(left_behind) == DAEMON


def test_two_who_look_do_not_take_each_other_for_a_daemon(left_behind, monkeypatch):
    found = []
    at_the_next_flock(monkeypatch, after=lambda: found.append(running_daemon(left_behind)))
    found.append(running_daemon(left_behind))
    assert found == [None, None]


def test_looking_for_a_daemon_writes_nothing(tmp_path):
    assert running_daemon(tmp_path) is None
    assert list(tmp_path.iterdir()) == []
