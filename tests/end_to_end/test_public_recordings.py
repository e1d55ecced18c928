"""Captures and slow process data, as their authors published them, through every command and the daemon."""

import json

import numpy as np
import pytest

from tests.client.commands import at, finished
from tests.common import DATA, real_data
from tests.daemon.harness import Daemon
from tests.machine import run


def wearout(folder):
    with np.load(DATA / "wearout" / "bearing_3_1.npz") as stored:
        captures = stored["captures"][::3] * stored["g_per_count"]
    folder.mkdir()
    for number, capture in enumerate(captures):
        np.savetxt(folder / f"acc_{number}.csv", capture, "%.3f", ",", header="x,y", comments="")
    return folder, ("--files", "1-20", "--window", "capture", "--rate", 25600), folder, (), len(captures)


def water(_):
    files, dates = DATA / "water", ("--time-format", "%d/%m/%y %H", "--label", "ATT_FLAG")
    return files / "healthy_year.csv", ("--window", "1d", "--until", "90d"), files / "attacks.csv", dates, 174


def temperature(_):
    file = DATA / "temperature" / "machine.csv"
    return file, ("--window", "2h"), file, (), 945


@real_data
@pytest.mark.parametrize("prepare", [wearout, water, temperature])
def test_offline_and_live_decisions_are_equal(tmp_path, prepare):
    baseline, fitting, later, reading, windows = prepare(tmp_path / "captures")
    model = tmp_path / "m.sdm"
    run("fit", baseline, *fitting, *reading, "-o", model)
    offline = [json.loads(line) for line in run("detect", model, later, *reading).stdout.splitlines()]
    assert len(offline) == windows
    scores = json.loads(run("evaluate", model, later, *reading, "--json").stdout)[0]
    assert (
        0.8 * windows
        < sum(scores[f"{kind}_windows"] for kind in ("healthy", "fault", "unlabelled"))
        <= windows
    )
    with Daemon(tmp_path, model) as daemon:
        subscriber = daemon.subscriber(streams=["machine"], topics=["decision"])
        finished("send", later, "--stream", "machine", *reading, *at(daemon))
        live = [subscriber.receive(30) for _ in offline]
    assert [(event.end, event.decision) for event in live] == [(d["end"], d["decision"]) for d in offline]
