import os
from pathlib import Path

import numpy as np
import pytest

from tests.client.commands import Started, at, finished
from tests.daemon.harness import Daemon
from tests.evaluation.machine import save


@pytest.mark.skipif("STREAMDET_DATA" not in os.environ, reason="STREAMDET_DATA does not name the data folder")
def test_a_daemon_tells_a_real_phones_jogging_from_its_walking(tmp_path):
    for name, rows in (("baseline", slice(2400)), ("walking", slice(2400, None)), ("jogging", slice(None))):
        activity = "jogging" if name == "jogging" else "walking"
        with np.load(Path(os.environ["STREAMDET_DATA"]) / "wisdm685" / f"u685_{activity}.npz") as phone:
            save(tmp_path / f"{name}.csv", phone["x"][rows], times=phone["t"][rows])
    finished("fit", "baseline.csv", "--window", 100, "-o", "phone.sdm", cwd=tmp_path)
    with (
        Daemon(tmp_path, tmp_path / "phone.sdm", tcp=True) as daemon,
        Started(tmp_path, "watch", "--count", 36 + 14, *at(daemon)) as watch,
    ):
        watch.says("watching")
        for name in ("walking.csv", "jogging.csv"):
            finished("send", name, "--stream", "phone", *at(daemon), cwd=tmp_path)
        watch.ends()
        assert daemon.metric("stream_decisions_total", stream="phone") == 50
        assert daemon.metric("stream_alarm", stream="phone") == 1
    decisions = [event["decision"] for event in watch.events() if event["event"] == "decision"]
    assert decisions[:36].count("H0") >= 34
    assert decisions[36:] == ["H1"] * 14
