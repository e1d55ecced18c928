"""The table and the store together, in this process and on a clock that the test turns."""

import sqlite3
import subprocess
import sys

import numpy as np
import pytest

from streamdet.client.simulation import pump
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.journal import load_clip, read_events
from streamdet.daemon.lessons.examples import abnormal_stretches
from streamdet.daemon.storage import schema
from streamdet.daemon.storage.baselines import read_baseline
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.database import FILE, Database, read_only
from streamdet.daemon.workers import commands
from streamdet.errors import InputError, StorageError
from streamdet.streams.counters import REJECTED
from streamdet.streams.records import Excerpt
from tests.client.commands import pump_model
from tests.daemon.bench import Bench
from tests.daemon.bench import events as published
from tests.daemon.signals import WINDOW, episode, normal


def test_a_silent_stream_goes_stale_comes_back_and_at_last_is_evicted(bench, tmp_path):
    first = bench()
    first.send("a", episode()[:400])
    assert first.wait(9) == []
    assert first.wait(2) == [("a", "stale")]
    assert first.wait(2) == []
    assert published(first.send("a", normal(WINDOW, 2) + 4))[-1].state == "H1"
    assert first.wait(101) + first.wait(1) == [("a", "stale"), ("a", "evicted")]
    assert [(event.state, event.reason) for event in read_events(tmp_path)] == [
        ("raised", None),
        ("cleared", "evicted"),
    ]
    first.stop()
    assert bench().samples() == {}


def test_a_full_table_refuses_newcomers_until_a_stream_is_stale(bench):
    table = bench(streams=2, learned_models=1)
    table.send("new1", normal(1))
    assert table.send("new2", normal(1)).counts == {"rejected:streams": 1}
    table.wait(1)
    table.send("b", normal(1))
    assert table.send("c", normal(1)).counts == {"rejected:streams": 1}
    assert table.send("x", normal(1)).counts == {"rejected:no_model": 1}
    table.wait(20)
    assert table.send("bad", normal(5).T).counts == {"rejected:channels": 1}
    assert table.send("c", normal(1)).counts["evictions"] == 1
    assert table.samples() == {"b": 1, "c": 1}


@pytest.mark.parametrize(("size", "windows"), [(7, 20), (WINDOW, 20), (1000, 20), (WINDOW, 6)])
def test_a_clip_is_the_abnormal_signal_within_its_bound(bench, tmp_path, size, windows):
    table, samples = bench(clip_windows=windows), episode().astype("<f4")
    for index, start in enumerate(range(0, len(samples), size)):
        table.send("a", samples[start : start + size].astype("<f8" if index % 5 == 4 else "<f4"))
    raised = read_events(tmp_path)[0]
    clip = load_clip(tmp_path, raised.id[:6])
    assert (clip.start, str(clip.model), clip.alarm) == (200, "pump.sdm", raised)
    np.testing.assert_array_equal(clip.samples, samples[200:400][: windows * WINDOW])


def test_the_journal_and_the_clips_are_bounded(bench, tmp_path):
    table = bench(journal_events=9, clip_bytes=12_000)
    for index in range(10):
        table.send(f"a{index}", episode()[: 400 if index == 9 else None])
    events = read_events(tmp_path)
    assert [event.stream for event in events] == ["a5", "a5", "a6", "a6", "a7", "a7", "a8", "a8", "a9"]
    assert read_events(tmp_path, only_open=True) == read_events(tmp_path, "*9") == events[-1:]
    assert read_events(tmp_path, last=2) == events[-2:]
    assert len(load_clip(tmp_path, events[-1].id).samples) == 200
    with pytest.raises(InputError, match="no clip any more"):
        load_clip(tmp_path, events[0].id)
    with pytest.raises(InputError, match="no alarm has the id"):
        load_clip(tmp_path, "%")


def test_the_newest_clips_that_fit_are_kept_however_they_grow_and_across_restarts(tmp_path):
    random, database, sizes = np.random.default_rng(0), Database(tmp_path), {}
    for _ in range(60):
        # In steps of 10,000, so that the few bytes around each clip decide nothing.
        written = {str(random.integers(12)): 10_000 * int(random.integers(1, 4)) for _ in range(3)}
        clips = {key: Excerpt("a", 0, 1, "<f8", bytes(size)) for key, size in written.items()}
        database.write(Changes(clips=clips), Limits(clip_bytes=95_000))
        sizes |= written
        while sum(sizes.values()) > 95_000:
            del sizes[next(iter(sizes))]
        with read_only(tmp_path) as stored:
            assert [key for (key,) in stored.execute("SELECT id FROM clips ORDER BY number")] == list(sizes)
        if random.random() < 0.2:
            database.close()
    database.close()


def test_a_baseline_outlasts_a_restart_and_is_split_at_gaps(bench, tmp_path):
    first, samples = bench(), normal(400)
    first.send("new", samples[:100], seq=0)
    first.stop()
    second = bench()
    second.send("new", samples[100:150], seq=1)
    assert second.send("new", samples[150:], seq=3).wants_checkpoint
    assert second.execute(commands.TakeCheckpoints).changes.checkpoints["new"].baseline_complete
    before, after = read_baseline(tmp_path, "new")
    np.testing.assert_array_equal(before, samples[:150])
    np.testing.assert_array_equal(after, samples[150:300])
    second.execute(commands.RestartBaseline, "new")
    second.stop()
    assert read_baseline(tmp_path, "new") == []


def test_only_changed_streams_are_checkpointed(bench):
    table = bench()
    table.send("a", normal(1))
    table.send("b", normal(1))
    table.execute(commands.TakeCheckpoints)
    table.send("b", normal(1))
    assert list(table.execute(commands.TakeCheckpoints).changes.checkpoints) == ["b"]
    assert not table.execute(commands.TakeCheckpoints).changes


def edit(folder, statement):
    database = sqlite3.connect(folder / FILE, isolation_level=None)
    database.execute(statement)
    database.close()


def test_one_damaged_checkpoint_costs_one_stream(bench, tmp_path):
    first = bench()
    first.send("a", normal(5))
    first.send("b", normal(6))
    first.stop()
    edit(tmp_path, "UPDATE checkpoints SET record = substr(record, 1, 50) WHERE stream = 'a'")
    second = bench()
    assert second.samples() == {"b": 6}
    assert "'a' is damaged" in second.store.damage[0]


def test_a_damaged_database_is_set_aside_and_its_journal_rescued(bench, tmp_path):
    first = bench()
    first.send("a", episode())
    first.stop()
    events = read_events(tmp_path)
    with (tmp_path / FILE).open("r+b") as file:
        file.seek(4096)
        file.write(b"\xff" * 4096)
    assert "state.damaged" in bench().store.damage[0]
    assert read_events(tmp_path) == events != []


def test_a_statement_that_sqlite_does_not_understand_is_not_taken_for_damage(bench, tmp_path, monkeypatch):
    first = bench()
    first.send("a", normal(5))
    first.stop()
    monkeypatch.setattr("streamdet.daemon.storage.writing._REPLACE_RECORD", "ON SOME LATER SYNTAX")
    first.send("a", normal(5))
    with pytest.raises(sqlite3.OperationalError, match="syntax error"):
        first.stop()
    assert (first.store.damage, bench().samples()) == ([], {"a": 5})


def test_newer_state_is_refused(bench, tmp_path):
    bench().stop()
    edit(tmp_path, f"PRAGMA user_version = {schema.FORMAT + 1}")
    for read in (bench, lambda: read_events(tmp_path)):
        with pytest.raises(StorageError, match="newer streamdet"):
            read()


def test_a_misspelt_label_fails_where_it_is_counted():
    with pytest.raises(KeyError):
        REJECTED.add({}, "sise")


def test_a_worker_brings_no_server_along():
    code = "import sys, streamdet.daemon.workers.process; print({'prometheus_client'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_a_clip_goes_on_across_the_sleep_between_captures(tmp_path):
    model = pump_model()
    bench, captures = Bench(model, tmp_path), [pump(103, seed, imbalance=1) for seed in range(1, 13)]
    for capture in captures:
        bench.send("pump", capture, gap=True)
    bench.stop()
    clip = load_clip(tmp_path, read_events(tmp_path)[0].id)
    first = clip.start // 103
    assert len(clip.stretches()) == 12 - first >= 9
    np.testing.assert_array_equal(abnormal_stretches(clip.stretches(), model), captures[first + 1 : -1])
