import json

import numpy as np

from benchmarks import board
from tests.client.commands import Started, at
from tests.common import DATA, real_data
from tests.daemon.harness import Daemon
from tests.machine import run, save


@real_data
def test_a_daemon_tells_a_real_phones_jogging_from_its_walking(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, rows in (("baseline", slice(2400)), ("walking", slice(2400, None)), ("jogging", slice(None))):
        activity = "jogging" if name == "jogging" else "walking"
        with np.load(DATA / "wisdm685" / f"u685_{activity}.npz") as phone:
            save(tmp_path / f"{name}.csv", phone["x"][rows], times=phone["t"][rows])
    run("fit", "baseline.csv", "--window", 100, "-o", "phone.sdm")
    with (
        Daemon(tmp_path, tmp_path / "phone.sdm", tcp=True) as daemon,
        Started(tmp_path, "watch", "--count", 36 + 14, *at(daemon)) as watch,
    ):
        watch.says("watching")
        for name in ("walking.csv", "jogging.csv"):
            run("send", name, "--stream", "phone", *at(daemon))
        watch.ends()
        assert daemon.metric("stream_decisions_total", stream="phone") == 50
        assert daemon.metric("stream_alarm", stream="phone") == 1
    decisions = [event["decision"] for event in watch.events() if event["event"] == "decision"]
    assert decisions[:36].count("H0") >= 34
    assert decisions[36:] == ["H1"] * 14


@real_data
def test_a_real_flow_loop_with_no_options_gets_the_same_decisions_live_and_offline(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    case = board.load(DATA, ["flow_loop"])["flow_loop"][0]
    for name, runs in (("healthy.csv", case.baseline), ("later.csv", [each for each, _ in case.later[:2]])):
        times = np.concatenate([1.7e9 + 86_400 * day + np.arange(len(each)) for day, each in enumerate(runs)])
        save(tmp_path / name, np.concatenate(runs), channels=[f"v{c}" for c in range(23)], times=times)
    run("fit", "healthy.csv", "-o", "loop.sdm")
    offline = list(map(json.loads, run("detect", "loop.sdm", "later.csv").stdout.splitlines()))
    with (
        Daemon(tmp_path, tmp_path / "loop.sdm", tcp=True) as daemon,
        Started(tmp_path, "watch", "--count", len(offline), *at(daemon)) as watch,
    ):
        watch.says("watching")
        run("send", "later.csv", *at(daemon))
        watch.ends()
    live = [event for event in watch.events() if event["event"] == "decision"]
    assert {each["decision"] for each in offline} >= {"H0", "H1"}
    for key in ("decision", "statistic", "end"):
        assert [each[key] for each in live] == [each[key] for each in offline]
