import json

import numpy as np
import pytest

from streamdet.client.simulation import pump
from streamdet.daemon import journal
from tests.client.commands import pump_file
from tests.daemon.harness import Daemon
from tests.machine import run


@pytest.fixture(scope="module")
def state(tmp_path_factory):
    """A journal in which two streams take turns to raise and clear alarms. The last of each stays open."""
    folder = tmp_path_factory.mktemp("events")
    with Daemon(folder, pump_file(folder)) as daemon, daemon.sender() as sender:
        for seed, stream in enumerate(["a", "b"] * 3):
            sender.send(stream, np.concatenate([pump(3000, seed), pump(1000, 10 + seed, imbalance=1)]))
            sender.flush()
    return daemon.state


@pytest.mark.parametrize("options", [(), ("--stream", "b"), ("--open",), ("--last", "5")])
def test_a_journal_that_is_read_in_batches_is_listed_whole_and_in_order(state, monkeypatch, options):
    def listed():
        return [json.loads(line) for line in run("events", "--state", state, *options).stdout.splitlines()]

    at_once = listed()
    assert len(at_once) >= 2
    assert [event["time"] for event in at_once] == sorted(event["time"] for event in at_once)
    monkeypatch.setattr(journal, "_EVENTS_AT_ONCE", 1)
    assert listed() == at_once
