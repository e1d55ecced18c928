"""What a worker does with a stream that has no model yet. All samples are simulated."""

import numpy as np
import pytest

from streamdet.daemon.journal import load_clip, read_events
from streamdet.daemon.storage.baselines import read_baseline
from streamdet.streams.baseline import Baseline, BaselineLength
from tests.daemon.bench import events
from tests.daemon.signals import episode, normal, verdicts


@pytest.mark.parametrize("channels", [0, 3])
def test_one_wrong_first_message_does_not_lock_the_stream(bench, tmp_path, channels):
    table, samples = bench(channels=channels), normal(300)
    assert ("rejected:channels" in table.send("new", normal(10)[:, :2]).counts) == bool(channels)
    table.send("new", samples[:100])
    assert "rejected:channels" in table.send("new", normal(10)[:, :2]).counts
    table.send("new", samples[100:])
    table.stop()
    np.testing.assert_array_equal(np.concatenate(read_baseline(tmp_path, "new")), samples)


def test_a_channel_without_values_is_reported_before_any_fit(bench):
    table = bench()
    for turn in range(12):
        reply = table.send("new", normal(50, turn) * [1, np.nan, 1])
        table.clock += 1
    assert "channel 2 of 3 has no value" in reply.log["baseline_waiting"].text
    assert (table.state("new"), reply.counts["unjudged_samples"]) == (("stale", "missing"), 50)
    table.send("new", normal(150))
    assert (table.state("new"), table.streams()["new"].learned) == (("learning", None), 0.5)


def test_an_evicted_stream_frees_its_slot_and_comes_back_to_its_model(bench):
    table = bench(learned_models=1)
    table.send("new1", normal(300))
    table.configure(learned=["new1"])
    assert table.send("new2", normal(1)).counts == {"rejected:streams": 1}
    assert ("new1", "evicted") in table.wait(101)
    table.send("new2", normal(1))
    table.send("new1", normal(20))
    assert (table.state("new1")[0], table.state("new2")[0]) == ("H0", "learning")


def test_samples_that_wait_for_the_fit_are_judged_even_after_a_restart(bench, model, tmp_path):
    first, samples, detector = bench(), episode(), model.detector()
    first.send("new", np.concatenate([normal(300, 9), samples[:45]]))
    first.send("new", samples[45:507], gap=True)
    first.stop()
    second = bench()
    found = events(second.configure(learned=["new"])) + events(second.send("new", samples[507:]))
    expected = detector.push(samples[:45])
    detector.gap()
    expected += detector.push(samples[45:])
    assert verdicts(found) == [(300 + end, *rest) for end, *rest in verdicts(expected)]
    raised, _ = read_events(tmp_path)
    assert len(load_clip(tmp_path, raised.id).samples) >= 200
    second.stop()
    assert len(read_baseline(tmp_path, "new")[0]) == 300


def test_waiting_samples_are_bounded_and_those_given_up_are_counted(bench):
    table = bench(windows_per_message=10)
    table.send("new", normal(300))
    given_up = [table.send("new", normal(100, seed)).counts.get("unjudged_samples") for seed in range(4)]
    assert given_up == [None, None, 100, 100]
    reply = table.configure(learned=["new"])
    assert [end for end, *_ in verdicts(events(reply))] == [*range(520, 701, 20)]
    assert not reply.changes.checkpoints["new"].held


def seconds_learnt(steps):
    baseline = Baseline("a", 10**6, BaselineLength(seconds=8 * 3600))
    for time in np.cumsum([1.7e9, *steps]):
        baseline.add(normal(1), False, time, ())
    return baseline.seconds


@pytest.mark.parametrize(
    ("steps", "seconds"),
    [
        ([1] * 15 + [9 * 3600] + [1] * 15, 30),
        ([1] * 15 + [4 * 3600] + [1] * 15 + [5 * 3600, 1], 31),
        ([300] * 10, 3000),
        ([300] * 5 + [9 * 3600] + [300] * 5, 3900),
        ([9 * 3600] + [300] * 5, 2400),
    ],
)
def test_an_outage_does_not_count_towards_a_timed_baseline_but_a_sensors_sleep_does(steps, seconds):
    assert seconds_learnt(steps) == seconds
