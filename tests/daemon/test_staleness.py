"""A stream that is not being judged never shows as H0. All samples are simulated."""

import json

import numpy as np
import pytest

from streamdet.daemon.workers.commands import FindStale
from streamdet.wire import DecisionEvent
from tests.client.commands import finished
from tests.daemon.bench import Bench, events
from tests.daemon.signals import WINDOW, normal, small_model, verdicts

HALF = WINDOW // 2
FAULTS = {
    "duplicates": lambda turn: {"samples": normal(WINDOW, turn), "run": "r", "seq": turn},
    "restarts": lambda turn: {"samples": normal(HALF, turn), "run": "ab"[turn % 2], "seq": turn // 2},
    "empty": lambda turn: {"samples": normal(0), "run": "r", "seq": 101 + turn},
    "lost_messages": lambda turn: {"samples": normal(HALF, turn), "run": "r", "seq": 102 + 2 * turn},
    "channels": lambda turn: {"samples": normal(HALF).T, "run": "r", "seq": 101 + turn, "first": 101},
    "gaps": lambda turn: {"samples": normal(HALF, turn), "run": "r", "time": 60.0 * turn},
    "rate": lambda turn: {"samples": normal(WINDOW, turn), "rate": 50},
    "refused": lambda turn: {"samples": normal(HALF, turn), "time": 1e15},
    "slow": lambda turn: {"samples": normal(1, turn), "run": "r", "seq": 101 + turn},
}


@pytest.mark.parametrize("reason", FAULTS)
def test_messages_without_decisions_make_a_stream_stale_with_the_reason(bench, reason):
    table = bench()
    table.send("a", normal(WINDOW), run="r", seq=100)
    for turn in range(11):
        assert table.state("a") == ("H0", None)
        table.send("a", **FAULTS[reason](turn))
        table.clock += 1
    assert table.state("a") == ("stale", reason)
    assert table.streams()["a"].explanation
    *_, decision, state = events(table.send("a", normal(WINDOW), run="mended", seq=0))
    assert (decision.decision, state.state, state.reason) == ("H0", "H0", None)


def test_a_restart_does_not_freshen_a_stream_whose_messages_bring_no_decision(bench):
    first = bench()
    first.send("a", normal(WINDOW))
    first.clock += 9
    first.send("a", normal(1))
    first.stop()
    assert bench(clock=first.clock + 2).state("a")[0] == "stale"
    assert bench(clock=first.clock).state("a")[0] == "H0"
    assert bench(clock=-3600).state("a")[0] == "stale"


def test_a_named_stream_is_stale_until_it_sends_and_is_never_evicted(bench):
    table = bench(named=["a"], streams=1)
    assert table.state("a") == ("stale", "never_sent")
    table.send("a", normal(HALF).T)
    assert table.state("a") == ("stale", "channels")
    table.wait(500)
    table.send("a", normal(HALF))
    assert table.state("a") == ("waiting", None)
    assert table.wait(500) + table.wait(500) == [("a", "stale")]
    assert table.send("b", normal(1)).counts == {"rejected:streams": 1}


def test_a_name_that_leaves_the_config_unused_leaves_the_table(bench):
    bench(named=["a"]).stop()
    assert bench().samples() == {}


def test_by_default_the_timeout_follows_captures_across_a_restart(bench):
    table = bench(stale_after=None)
    for capture in range(8):
        table.send("a", normal(3 * WINDOW, capture), time=table.clock)
        table.clock += 299
        assert (table.state("a")[0] == "stale") == (capture < 2)
    table.stop()
    table = bench(stale_after=None, clock=table.clock + 590)
    assert (table.state("a")[0], table.streams()["a"].stale_after) == ("H0", 897)
    table.clock += 10
    assert table.state("a") == ("stale", "silent")


def test_outages_do_not_lengthen_the_timeout_of_a_steady_stream(bench):
    table = bench(stale_after=None)
    for turn in range(30):
        table.clock += 3600 if turn % 10 == 0 else 10
        table.send("a", normal(WINDOW, turn))
    assert table.streams()["a"].stale_after == 60


def test_by_default_a_slow_sensor_has_time_for_its_window_but_not_for_silence():
    table = Bench(small_model(rate=0.1), None, stale_after=None)
    for turn in range(3 * WINDOW):
        table.send("a", normal(1, turn))
        assert table.wait(10) == []
    assert table.wait(51) == [("a", "stale")]


def play(seed, table, name):
    """Send a random mix of faults. Returns the decisions, and the time and samples of each good message."""
    chance = np.random.default_rng(seed)
    kinds = ["good", "lost", "duplicate", "restart", "shape", "empty", "jump", "silence"]
    decisions, rows, run, seq, time, decided_at, sent = [], [], 0, 0, 1.8e9, None, None
    states, interrupted = set(), False
    for _ in range(12):
        # Each spell has its own mix, so that some have no whole window for long.
        shares = chance.dirichlet([1.5] + [0.25] * 7)
        for kind in chance.choice(kinds, 40, p=shares) if sent else ["good"]:
            samples = chance.normal(size=(chance.integers(3, 30), 3)) + 3 * (chance.random() < 0.05)
            message = {"samples": samples, "run": run, "seq": seq, "time": time}
            table.clock += 4 if kind == "silence" else 0.5
            if kind in ("good", "empty"):
                sent = message = message | ({} if kind == "good" else {"samples": samples[:0]})
                count = len(message["samples"])
                rows += [[time + index / 100, *sample] for index, sample in enumerate(message["samples"])]
                seq, time, interrupted = seq + 1, time + count / 100, interrupted and not count
            elif kind == "duplicate":
                message = sent
            elif kind != "silence":
                # The sensor's clock moves on, so that the recording has a pause where the stream has a gap.
                time += 0 if interrupted else int(chance.choice([60, 3600]))
                run, seq = (run + 1, 0) if kind == "restart" else (run, seq + (kind != "jump"))
                message, interrupted = (
                    message | {"samples": samples[:, :2]} if kind == "shape" else None,
                    True,
                )
            if message and kind != "silence":
                made = [one for one in events(table.send(name, **message)) if isinstance(one, DecisionEvent)]
                decisions += made
                decided_at = table.clock if made else decided_at
            states.add(state := table.state(name)[0])
            if state == "H0":
                assert decisions[-1].decision == "H0"
                assert table.clock - decided_at <= 10
    table.clock += 5
    decisions += [one for one in events(table.execute(FindStale)) if isinstance(one, DecisionEvent)]
    return decisions, rows, states


def test_under_any_mix_of_faults_green_is_recent_and_decisions_are_those_of_detect(
    model, model_file, tmp_path
):
    live, states = [], set()
    (tmp_path / "recordings").mkdir()
    for seed in range(8):
        decisions, rows, seen = play(seed, Bench(model, None), "a")
        path = tmp_path / "recordings" / f"{seed}.csv"
        np.savetxt(path, rows, "%.17g", ",", header="time,x,y,z", comments="")
        live += [verdict[1:] for verdict in verdicts(decisions)]
        states |= seen
    lines = finished("detect", model_file, tmp_path / "recordings").stdout.splitlines()
    assert live == [(one["decision"], one["statistic"]) for one in map(json.loads, lines)]
    assert states >= {"H0", "H1", "stale"}
