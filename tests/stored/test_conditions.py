"""Models and state of format 5, checkpoints of format 4 and lessons of format 2 go on.

`python -m tests.stored.test_conditions` wrote them, once, from simulated samples.
"""

import contextlib
import shutil
from pathlib import Path

import numpy as np

import streamdet
from streamdet.daemon.journal import load_clip, read_events
from streamdet.daemon.lessons import steps
from streamdet.daemon.lessons.book import Book
from streamdet.daemon.lessons.past import summaries
from streamdet.daemon.lessons.wishes import Wish
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.workers.commands import FindStale
from streamdet.signals.plant_clock import with_times
from tests.daemon.bench import Bench, events
from tests.stored.scenario import noise

STORED = Path(__file__).with_name("5-state")
MONDAY, WEEK = 1704067200.0, 168
STOP = 2 * WEEK + 3
"""The hour, in mid-window, at which the daemon is stopped."""


def plant(seed, count, warmth=0):
    """Hourly from a Monday: the weather, and a power that follows it and rises on weekdays."""
    weather, error, _ = noise(seed, count).T
    weather = 10 * weather + warmth
    return np.column_stack([weather, 100 + 3 * weather + 50 * (np.arange(count) % WEEK < 120) + error])


def store():
    STORED.mkdir()
    with contextlib.chdir(STORED):
        baseline = with_times(plant("healthy", 4 * WEEK), MONDAY + 3600 * np.arange(4 * WEEK))
        streamdet.fit(baseline, window=6, inputs=[0], calendar="UTC").save("pump.sdm")
        table = Bench(streamdet.load("pump.sdm"), Path(), clip_windows=4)
        replies = table.send("a", plant("summer", STOP, 30), time=MONDAY), table.execute(FindStale)
        table.store.write(Changes(history=[b for each in replies for b in each.history]), table.limits)
        table.stop()
        wish = Wish(name="summer", meaning="normal", stream="a", since=0)
        steps.take(Path(), steps.draft(Path(), wish), "command")


def decisions(warmth, factor=1.0):
    model = Book(Path()).model(streamdet.load("pump.sdm"), "a")
    return {each.decision for each in model.detector().push(plant("later", 48, warmth) * [1, factor], MONDAY)}


def test_the_model_and_its_taught_range_go_on(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "state"))
    assert [decisions(0), decisions(30), decisions(30, 1.2)] == [{"H0"}, {"H0"}, {"H1"}]
    assert summaries(Path(), "a").rows()["samples"].any()
    # Undoing a later lesson makes the model anew, from what the first one stored.
    wish = Wish(name="again", meaning="normal", stream="a", since=0)
    steps.take(Path(), steps.draft(Path(), wish), "command")
    steps.undo(Path(), Book(Path()).index.lessons[1].id, "command")
    assert decisions(30) == {"H0"}
    steps.undo(Path(), Book(Path()).index.lessons[0].id, "command")
    assert decisions(30) == {"invalid"}


def test_the_stream_and_its_clip_keep_their_times(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "state"))
    (notice,) = read_events(Path())
    clip = load_clip(Path(), notice.id)
    assert clip.times.tolist() == (MONDAY + 3600 * (clip.start + np.arange(len(clip.samples)))).tolist()
    table = Bench(Book(Path()).model(streamdet.load("pump.sdm"), "a"), Path())
    found = events(table.send("a", plant("summer", STOP + 3, 30)[STOP:], time=MONDAY + 3600 * STOP))
    table.stop()
    assert [(each.end, each.decision) for each in found] == [(STOP + 3, "H0")]


if __name__ == "__main__":
    store()
