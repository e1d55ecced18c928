"""Cycles through the commands and a real daemon, on a simulated press."""

import json
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import streamdet
from benchmarks.cyclic_machines import PRESS, RATE, STROKE_FAULTS, press
from streamdet.daemon.journal import read_events
from streamdet.daemon.learning.files import learned_path
from streamdet.daemon.workers.commands import FindStale, ProcessMessages
from streamdet.recordings import ReadOptions, read
from streamdet.wire import Message, encode
from tests.client.commands import at, finished
from tests.daemon.bench import Bench, events
from tests.daemon.harness import Daemon, collect, free_port, wait_for
from tests.detection.test_cycles import fitted, rng, strokes
from tests.end_to_end.recipes import block
from tests.end_to_end.test_recipes import follow
from tests.machine import run

NEW_PRODUCT = {"force": 1.3, "slower": 1.4}


def table(samples, **further):
    return pd.DataFrame(samples, columns=PRESS).assign(time=np.arange(len(samples)) / RATE, **further)


def save_numbered(name, cycles, title="stroke", **options):
    numbers = np.repeat(1001 + np.arange(len(cycles)), [len(each) for each in cycles])
    times = np.concatenate([np.arange(len(each)) / RATE for each in cycles])
    table(np.concatenate(cycles), **{title: numbers}).assign(time=times).to_csv(name, index=False, **options)


def detected(*arguments):
    return [json.loads(line) for line in run("detect", *arguments, "--json").stdout.splitlines()]


def test_the_recipe(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    today = strokes(1, 6) + strokes(2, 1, second=0) + strokes(3, 8) + strokes(4, 1, slower=1.15)
    for name, cycles in (("healthy.csv", strokes(0, 300)), ("today.csv", today)):
        table(press(rng(0), cycles)).to_csv(name, index=False)
    summary, alarms, _ = follow("cycles.md")
    assert ("with 300 cycles" in summary, summary.count("a product")) == (True, 3)
    assert re.search(r"(?s)force \(kN\) is \d+% low from 55 to 65% of the cycle.*the cycle took", alarms)
    assert Path("press.html").read_text().count('class="signal cycle"') == 2
    assert "--trigger 'ram>" in " ".join(run("fit", "healthy.csv", "-o", "a.sdm").stdout.split())


def test_files_and_a_column_give_the_librarys_model_and_name_the_bad_cycle(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    baseline, later = strokes(0, 300), strokes(1, 2) + strokes(2, 1, force=1.4)
    for name, cycles in (("good", baseline), ("later", later)):
        Path(name).mkdir()
        for number, each in enumerate(cycles):
            table(each).to_csv(f"{name}/{number}.csv", index=False)
        save_numbered(f"{name}.csv", cycles)
    save_numbered("other.csv", baseline, "Teil", sep=";", decimal=",")
    for given in (["good"], ["good.csv"], ["other.csv", "--cycle", "Teil"]):
        run("fit", *given, "--window", "cycle", "-o", "a.sdm")
        found = [streamdet.load("a.sdm").detector().push_cycle(each).statistic for each in later]
        assert found == pytest.approx([fitted().detector().push_cycle(each).statistic for each in later])
    for name, key, title in (("later", "file", "2.csv"), ("later.csv", "cycle_number", "1003")):
        assert [each[key] for each in detected("a.sdm", name) if each["decision"] != "H0"] == [title]


def test_a_count_of_cycles_is_no_channel(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    samples = press(rng(0), strokes(0, 30))
    table(samples, cycle_no=np.cumsum(np.diff(samples[:, 1] > 9, prepend=0) > 0)).to_csv("a.csv", index=False)
    run("fit", "a.csv", "--trigger", "ram>2", "-o", "a.sdm")
    assert streamdet.load("a.sdm").channels == PRESS


def test_cycles_whose_times_begin_anew_are_not_mixed_when_no_one_asked_for_cycles(tmp_path):
    cycles = strokes(0, 60)
    save_numbered(tmp_path / "a.csv", cycles)
    assert [len(each) for each in read(tmp_path / "a.csv").arrays] == [len(each) for each in cycles]


def test_the_number_of_a_product_is_not_taken_for_that_of_a_cycle(tmp_path):
    parts = (table(each, part_no=n // 10, shot=n) for n, each in enumerate(strokes(0, 30)))
    pd.concat(parts).to_csv(tmp_path / "a.csv", index=False)
    assert len(read(tmp_path / "a.csv", ReadOptions(cycle="auto")).arrays) == 30


def test_evaluate_counts_each_bad_part(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    cycles, bad = strokes(1, 40), {10: 1.4, 12: 0.0, 30: 1.4}
    parts = (table(x * [bad.get(n, 1), 1], shot=n, label=int(n in bad)) for n, x in enumerate(cycles))
    pd.concat(parts).to_csv("a.csv", index=False)
    fitted().save("a.sdm")
    scores = run("evaluate", "a.sdm", "a.csv", "--report", "a.html").stdout
    assert "cycle 30" in Path("a.html").read_text()
    assert re.search(r"(?s)False alarms +0 .*Faults missed +0 of 3", scores)


@pytest.mark.parametrize("has_trigger", [False, True])
def test_the_daemon_decides_as_detect_does_across_a_restart(tmp_path, monkeypatch, has_trigger):
    monkeypatch.chdir(tmp_path)
    faulty = [strokes(2, 60, **fault) for fault in STROKE_FAULTS.values()]
    cycles = [*strokes(1, 300), *(each for part in faulty for each in part)]
    fitted(has_trigger).save("a.sdm")
    if has_trigger:
        samples = press(rng(1), cycles)
        table(samples).to_csv("all.csv", index=False)
        middle = 50_000 + samples[50_000:, 1].argmax()  # of a stroke
        halves = [table(each) for each in np.split(samples, [middle])]
    else:
        save_numbered("all.csv", cycles)
        whole = pd.read_csv("all.csv")
        halves = [whole[whole["stroke"] < 1200], whole[whole["stroke"] >= 1200]]
    expected, found = detected("a.sdm", "all.csv"), []
    with Daemon(tmp_path, "a.sdm") as daemon:
        sender = daemon.sender()
        for half, sent in zip(halves, np.cumsum([len(each) for each in halves]), strict=True):
            subscriber = daemon.subscriber(topics=["decision"])
            if has_trigger:
                sender.send("press", half[list(PRESS)].to_numpy())
                sender.flush()
            else:
                half.to_csv("half.csv", index=False)
                finished("send", "half.csv", "--stream", "press", "--model", "a.sdm", *at(daemon))
            last = max(each["end"] for each in expected if each["end"] <= sent)
            found += collect(subscriber, lambda event, last=last: event.end == last)
            if half is halves[0]:
                daemon.stop()
                daemon.start()
    assert [(each.end, each.decision) for each in found] == [(d["end"], d["decision"]) for d in expected]
    flagged = np.array([each.decision == "H1" for each in found])
    assert flagged[:300].mean() <= 0.02
    assert flagged[300:].reshape(-1, 60).mean(axis=1).min() >= 0.95


@pytest.mark.parametrize("stream", ["press1", "screwdriver1"])
def test_the_recipes_streams_learn_show_a_bad_cycle_and_accept_a_product(tmp_path, stream):
    def send(cycles):
        if stream == "press1":
            sender.send(stream, press(rng(0), cycles))
        else:
            for each in cycles:
                sender.send(stream, each, whole=True)
        sender.flush()

    def decisions(cycles):
        send(cycles)
        return [subscriber.receive(60).decision for _ in cycles]

    with Daemon(tmp_path, config=block("cycles.md", "toml"), tcp=True) as daemon:
        sender = daemon.sender()
        send(strokes(0, 330))
        daemon.wait_for_log("learned")
        assert len(streamdet.load(learned_path(daemon.state, stream)).report["regimes"]) == 3
        wait_for(lambda: daemon.status()["streams"][0]["state"] == "H0")
        subscriber = daemon.subscriber(topics=["decision"])
        assert decisions(strokes(1, 90, **NEW_PRODUCT)[::3]) == ["H1"] * 30
        alarm = wait_for(lambda: read_events(daemon.state))[-1]
        wait_for(lambda: 'class="signal cycle"' in daemon.get(f"/alarm?id={alarm.id}"))
        finished("accept", alarm.id, "--normal", "lids", "--yes", "--state", daemon.state)
        assert decisions(strokes(2, 60, **NEW_PRODUCT)[::3]).count("H0") >= 19
        assert decisions(strokes(3, 3, second=0)) == ["H1"] * 3


def test_a_record_over_http_is_one_cycle(tmp_path):
    client, port = pytest.importorskip("urllib3"), free_port()
    fitted().save(tmp_path / "a.sdm")
    config = f'[[streams]]\nmodel = "a.sdm"\n[[sources]]\nplugin = "http"\noptions.port = {port}'
    with Daemon(tmp_path, config=config) as daemon:
        subscriber = daemon.subscriber(topics=["decision"])
        for each in strokes(1, 2) + strokes(2, 1, second=0):
            record = {"force": each[:, 0].tolist(), "ram": each[:, 1].tolist()}
            assert client.request("POST", f"http://127.0.0.1:{port}/samples/a", json=record).status < 300
        assert [subscriber.receive(60).decision for _ in range(3)] == ["H0", "H0", "H1"]


def test_single_readings_give_the_librarys_decisions(tmp_path):
    bench, samples = Bench(fitted(True), tmp_path), press(rng(0), strokes(1, 3) + strokes(2, 1, second=0))
    frames = [encode(Message("a", row[None])) for row in samples]
    found = [(each.end, each.decision) for each in events(bench.execute(ProcessMessages, frames))]
    assert found == [(each.end, each.decision) for each in fitted(True).detector().push(samples)]
    bench.stop()


def test_a_bad_cycle_that_comes_late_raises_an_alarm(tmp_path):
    bench = Bench(fitted(), tmp_path, clock=1.8e9)
    for number, each in enumerate(strokes(1, 9)):
        bench.send("a", each, time=1.8e9 - 100 + 5 * number)
    for number, each in enumerate(strokes(2, 2) + strokes(3, 1, second=0)):
        bench.send("a", each, time=1.8e9 - 1000 + 5 * number)
    bench.clock += 9
    bench.execute(FindStale)
    (alarm,) = bench.streams()["a"].alarms
    assert (alarm.kind, alarm.reason, alarm.findings[0].kind) == ("change", "late", "curve")
    bench.stop()


def test_idle_time_is_stale_only_beyond_the_streams_own_pace(tmp_path):
    bench, rest = Bench(fitted(True), tmp_path, stale_after=None), rng(0).normal(0, 0.05, (RATE, 2))

    def idle(seconds):
        found = []
        for _ in range(seconds):
            bench.send("a", rest)
            found += bench.wait(1)
        return found

    for each in strokes(1, 12):
        idle(1)
        bench.send("a", each)
        assert ("a", "stale") not in idle(8)
    assert ("a", "stale") in idle(300)
    assert bench.state("a") == ("stale", "idle")
    bench.stop()


def test_a_part_of_a_cycle_is_refused_and_not_judged(tmp_path):
    bench = Bench(fitted(), tmp_path)
    reply = bench.send("a", strokes(1, 1)[0][:1])
    assert not events(reply)
    assert not bench.samples()
    bench.stop()
