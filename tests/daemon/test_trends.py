import time

import numpy as np
import pytest

from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage import trends
from streamdet.daemon.storage.database import Database
from streamdet.report.trend import MAX_POINTS, POINT, thin, window_points
from tests.daemon.harness import Daemon
from tests.daemon.signals import episode

DAY = 86400


def windows(*healths):
    return np.array([(time.time(), health) for health in healths]).tobytes()


def test_months_fit_in_bounded_space_and_keep_every_peak_and_count():
    points = np.zeros(0, POINT)
    for day in range(650):
        healths = np.full(DAY // 60, 0.5)
        healths[:2] = 7 if day == 300 else 0.5, np.nan
        points = thin(np.concatenate([points, window_points(day * DAY + np.arange(0.0, DAY, 60), healths)]))
        if day == 299:
            assert (points["judged"].sum(), points["invalid"].sum()) == (300 * 1439, 300)
    assert len(points) == MAX_POINTS
    assert points["start"][-1] - points["start"][0] > 365 * DAY
    assert (points["start"][1:] >= (points["start"] + points["seconds"])[:-1]).all()
    (peak,) = points[points["high"] == 7]
    assert peak["start"] <= 300 * DAY < peak["start"] + peak["seconds"]
    assert peak["mean"] == pytest.approx(0.5 + 6.5 / peak["judged"])


def test_a_trend_is_written_seldom_and_only_an_evicted_streams_gives_way(monkeypatch):
    known = {"a", "b"}
    store = trends.Trends(known.__contains__, lambda _: False)
    store.limits = Limits(trend_streams=1)
    store.add({"a": windows(0.5), "b": windows(2)})
    assert store.due() == {}
    monkeypatch.setattr(trends, "SAVE_SECONDS", 0)
    assert (list(store.due()), store.due(), len(store.points("b"))) == (["a"], {}, 0)
    known.remove("a")
    store.add({"b": windows(2)})
    assert store.due() == {"a": None}
    store.add({"b": windows(3)})
    assert store.points("b")["high"].tolist() == [3]


def test_an_alarm_begins_a_trend_past_the_limit_and_never_costs_an_older_stream_its_own():
    alarmed = {"b", "c", "d"}
    store = trends.Trends(lambda _: True, alarmed.__contains__)
    store.limits = Limits(trend_streams=1)
    store.resume(
        {
            "b": window_points(np.array([9.0]), np.ones(1)).tobytes(),
            "z": window_points(np.ones(1), np.ones(1)).tobytes(),
        }
    )

    def kept():
        store.add({name: windows(2) for name in "zbcde"})
        store.due()
        return "".join(name for name in "zbcde" if len(store.points(name)))

    assert kept() == "zbcd"
    alarmed.remove("b")
    assert kept() == "zbcd"
    alarmed.clear()
    assert (kept(), kept(), kept()) == ("zcd", "zd", "zd")


def test_an_outlook_is_kept_until_its_trend_changes():
    days = np.arange(-20, 0, 0.01)
    store = trends.Trends(lambda _: True, lambda _: False)
    store.add({"a": np.column_stack([time.time() + DAY * days, 2.5 + 0.05 * days]).tobytes()})
    first = store.outlook("a")
    assert first.rise * DAY == pytest.approx(0.05, rel=0.01)
    assert store.outlook("a") is first
    store.add({"a": windows(9)})
    assert (store.outlook("a"), store.outlook("unknown")) == (None, None)


def test_the_trend_goes_on_across_a_new_model_and_a_restart(tmp_path, model, other_model, model_file):
    with Daemon(tmp_path, model_file) as daemon:
        for step in (
            lambda: other_model.save(model_file) or daemon.reload(),
            lambda: daemon.stop() or daemon.start(),
            daemon.stop,
        ):
            with daemon.sender() as sender:
                sender.send("pump", episode())
            step()
    database = Database(daemon.state)
    points = np.frombuffer(database.load().trends["pump"], POINT)
    database.close()
    healths = [each.health for one in (model, other_model) for each in one.detector().push(episode())]
    assert (points["judged"].sum(), points["high"].max()) == (150, pytest.approx(max(healths)))
