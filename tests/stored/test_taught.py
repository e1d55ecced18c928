"""State of format 4, and lessons of format 1, go on.

`python -m tests.stored.test_taught` wrote them, once, from simulated samples.
"""

import contextlib
import shutil
from pathlib import Path

import numpy as np

import streamdet
from streamdet.daemon.lessons import steps
from streamdet.daemon.lessons.book import Book
from streamdet.daemon.lessons.past import summaries
from streamdet.daemon.lessons.wishes import Wish
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.workers.commands import FindStale
from tests.daemon.bench import Bench
from tests.stored.scenario import noise

STORED = Path(__file__).with_name("4-state")
LEVELS = {"warm": 5, "cold": -5}


def store():
    STORED.mkdir()
    with contextlib.chdir(STORED):
        streamdet.fit(noise("healthy", 400), window=8).save("pump.sdm")
        table = Bench(streamdet.load("pump.sdm"), Path(), clip_windows=4)
        for name, level in LEVELS.items():
            table.clock += 1000
            replies = table.send("a", noise(name, 80) + level), table.execute(FindStale)
            table.store.write(Changes(history=[b for each in replies for b in each.history]), table.limits)
            wish = Wish(name=name, meaning="normal", stream="a", since=table.clock - 100)
            steps.take(Path(), steps.draft(Path(), wish), "command")
        table.stop()


def labels():
    model = Book(Path()).model(streamdet.load("pump.sdm"), "a")
    return [model.detector().push(noise("later", 8) + level)[0].label for level in (0, *LEVELS.values())]


def test_the_history_the_taught_model_and_its_lessons_go_on(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(STORED, tmp_path / "state"))
    rows = summaries(Path(), "a").rows()
    assert (rows["end"].tolist(), rows["changed"].all()) == (list(range(8, 161, 8)), True)
    assert np.isfinite([rows["means"], rows["spreads"]]).all()
    assert labels() == [None, "warm", "cold"]
    steps.undo(Path(), Book(Path()).index.lessons[0].id, "command")
    assert labels() == [None, None, "cold"]
    steps.take(
        Path(), steps.draft(Path(), Wish(name="again", meaning="normal", stream="a", since=0)), "command"
    )
    assert labels() == [None, "again", "cold"]


if __name__ == "__main__":
    store()
