"""The history of window summaries: what is kept of months, in how much room, and with how much writing."""

import numpy as np
import pytest

import streamdet
from streamdet.client.simulation import pump
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.lessons.past import summaries
from streamdet.daemon.storage import histories
from streamdet.daemon.storage.changes import Changes
from streamdet.daemon.storage.database import Database, read_only
from streamdet.daemon.workers.commands import FindStale
from streamdet.fitting.describing import Columns, describe
from streamdet.streams.summaries import Block, row_type, thin_groups
from tests.daemon.bench import Bench

DAY = 86400


def block(stream, times, changed=0, kind="k"):
    rows = np.zeros(len(times), row_type(60))
    rows["time"], rows["changed"] = times, changed
    return Block(stream, "m.sdm", kind, 60, rows.tobytes())


@pytest.mark.parametrize("hop", [100, 50])
def test_the_summaries_are_those_that_fitting_makes_however_the_samples_come(tmp_path, hop):
    model = streamdet.fit(pump(10_000, 0), window=100, hop=hop)
    bench, samples = Bench(model, tmp_path), np.r_[pump(2000, 1), pump(1000, 2, speed=1.3)]
    replies = [bench.send("pump", piece) for piece in np.split(samples, [1, 2, 150, 2333])]
    rows = np.concatenate(
        [each.rows() for reply in [*replies, bench.execute(FindStale)] for each in reply.history]
    )
    bench.stop()
    changed = [each.end for each in model.detector().push(samples) if each.decision == "H1"]
    assert rows["end"][rows["changed"] > 0].tolist() == changed
    assert rows["end"][rows["changed"] == 0].tolist() == [100, 900, 1700]
    windows = describe(samples, rows["end"] - 100, Columns(model.contents.spec.frames, 100), 100)
    assert rows["means"] == pytest.approx(windows.means, abs=1e-5)
    assert rows["spreads"] == pytest.approx(windows.spreads, abs=1e-5)


def test_months_stay_in_bounds_and_a_brief_alarm_of_weeks_ago_remains(tmp_path):
    store, waiting, limits = Database(tmp_path), histories.Histories(), Limits(history_bytes=3 << 20)
    for hour in range(0, 90 * 24, 6):
        times = hour * 3600 + np.arange(0, 6 * 3600, 120.0)
        changed = (times > 50 * DAY) & (times < 50 * DAY + 400)
        due = [each for stream in "abc" for each in waiting.add(block(stream, times, changed))]
        store.write(Changes(history=due), limits)
    with read_only(tmp_path) as database:
        assert 2 << 20 < database.execute("SELECT sum(length(record)) FROM history").fetchone()[0] <= 3 << 20
    rows = summaries(tmp_path, "b").rows()
    assert rows["changed"].sum() == 3
    assert np.histogram(rows["time"], np.arange(6, 91, 7) * DAY)[0].min() >= 8
    store.write(Changes(checkpoints={"b": None}), limits)
    assert summaries(tmp_path, "b") is None
    store.close()


def test_a_fast_stream_is_written_seldom_and_thinly(monkeypatch):
    waiting, written = histories.Histories(), []
    for second in range(3600):
        monkeypatch.setattr(histories.time, "monotonic", lambda second=second: second)
        written += waiting.add(block("a", second + np.arange(20) / 20, 1)) + waiting.due()
    assert 5 <= len(written) <= 6
    assert max(len(each.rows()) for each in written) <= 257


def test_summaries_of_another_kind_are_not_mixed_in(tmp_path):
    store, waiting = Database(tmp_path), histories.Histories()
    due = waiting.add(block("a", [1.0], kind="old")) + waiting.add(block("a", [2.0], kind="new"))
    store.write(Changes(history=due + waiting.due(stopping=True)), Limits())
    assert summaries(tmp_path, "a").rows()["time"].tolist() == [2]
    store.close()


@pytest.mark.parametrize("seed", range(15))
def test_thinning_keeps_as_many_as_asked_and_spares_small_groups(seed):
    random = np.random.default_rng(seed)
    groups, most = random.geometric(0.2, random.integers(1, 400)), int(random.integers(1, 300))
    sizes, kept = np.bincount(groups), thin_groups(groups, most)
    left = np.bincount(groups[kept], minlength=len(sizes))
    assert kept.sum() == min(most, len(groups))
    assert (left[left < sizes] >= left.max() - 1).all()
