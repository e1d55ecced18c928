"""Killed daemons and workers, full disks, fuzz and a soak. benchmarks/ runs the last three at full size."""

import resource
import shutil
import signal

import numpy as np
import psutil
import pytest

from benchmarks import crashes, fuzz, soak
from streamdet.daemon.journal import read_events
from streamdet.wire import Message, encode
from tests.daemon.gateways import needs_broker
from tests.daemon.harness import COLD_CHILDREN, Daemon, collect, wait_for
from tests.daemon.signals import WINDOW, alarms, episode, normal, verdicts


def wrong(figures):
    return {name: count for name, count in figures.items() if name.startswith("wrong") and count}


@needs_broker
def test_kills_lose_nothing_and_double_nothing(tmp_path):
    figures = crashes.run(3, tmp_path, settle=0)
    assert wrong(figures) == {}
    assert min(figures["alarm events"], figures["windows heard"], figures["messages resent"]) > 0


def test_a_restart_with_a_refitted_model_takes_no_sample_twice(other_model, model_file, tmp_path):
    samples = normal(5 * WINDOW)
    with Daemon(tmp_path, model_file, config="checkpoint_every = '1h'") as daemon:
        sender = daemon.sender()
        sender.send("a", samples[:30])
        sender.flush()
        sender.send("a", samples[30:])
        daemon.wait_for_metric("samples_total", len(samples))
        daemon.kill()
        other_model.save(model_file)
        daemon.start()
        sender.flush()
        (status,) = daemon.status()["streams"]
    assert (status["samples"], status["model"]) == (len(samples), other_model.fingerprint[:8])
    assert status["statistic"] == other_model.detector().push(samples)[-1].statistic


def test_a_dead_worker_costs_a_plain_sender_nothing(model, model_file, tmp_path):
    signals = {
        f"s{index}": np.concatenate([episode(4 * index + turn) for turn in range(4)]) for index in range(4)
    }
    config = "checkpoint_every = '300ms'"
    with Daemon(tmp_path, model_file, config, ["--workers", 2], setup=COLD_CHILDREN) as daemon:
        subscriber, push = daemon.subscriber(topics=["decision"]), daemon.socket()
        for seq in range(400):
            for name, samples in signals.items():
                push.send(encode(Message(name, samples[10 * seq : 10 * seq + 10], seq)))
            if seq in (33, 250):
                daemon.wait_for_metric("samples_total", 40 * seq)
                (victim := daemon.workers()[0]).send_signal(signal.SIGSTOP)
            elif seq in (90, 300):
                victim.kill()
                daemon.wait_for_metric("worker_restarts_total", 1 + seq // 300)
        events = [collect(subscriber, bool)[0] for _ in range(800)]
        wait_for(lambda: daemon.metric("stream_decisions_total") == 800)
        assert (daemon.metric("decisions_total"), daemon.metric("gaps_total")) == (800, 0)
        workers = daemon.workers()
        assert daemon.stop() == 0
        assert not any(map(psutil.Process.is_running, workers))
    for name, samples in signals.items():
        unbroken = model.detector().push(samples)
        assert verdicts(event for event in events if event.stream == name) == verdicts(unbroken)
        expected = [alarm.end for decision in unbroken for alarm in decision.alarms]
        assert [event.end for event in read_events(daemon.state, name)] == expected


def test_a_light_stream_overtakes_a_heavy_one_from_the_same_sender(model_file, tmp_path):
    heavy = np.split(normal(30 * 2000 * WINDOW).astype("<f4"), 30)
    with Daemon(tmp_path, model_file) as daemon:
        subscriber, push = daemon.subscriber(streams=["light", "heavy"], topics=["alarm"]), daemon.socket()
        for seed in range(30):
            push.send(encode(Message("heavy", heavy[seed])))
        for stream in ("heavy", "light"):
            push.send(encode(Message(stream, episode()[:400])))
        # So long a signal may raise an alarm by chance before its episode.
        heard = collect(subscriber, lambda event: event.raised_at > 30 * len(heavy[0]))
        assert "light" in [event.stream for event in heard]
        assert daemon.metric("decisions_total") == 60_040


def test_on_a_full_disk_detection_goes_on_and_the_journal_catches_up(model_file, tmp_path):
    with Daemon(tmp_path, model_file, config="checkpoint_every = '100ms'") as daemon:
        subscriber, sender = daemon.subscriber(topics=["alarm"]), daemon.sender(buffer=30_000)
        sender.send("a", normal(WINDOW))
        sender.flush()
        # No file may grow past the size of the database's log, which makes writes fail as a full disk does.
        process, unlimited = psutil.Process(daemon.process.pid), resource.RLIM_INFINITY
        process.rlimit(
            resource.RLIMIT_FSIZE, ((daemon.state / "state.db-wal").stat().st_size // 4, unlimited)
        )
        for seed in range(3):
            sender.send("a", episode(seed))
        sender.flush()
        heard = [collect(subscriber, bool)[0] for _ in range(6)]
        assert (sender.unsaved, daemon.metric("storage_ok"), daemon.metric("decisions_total")) == (
            3000,
            0,
            151,
        )
        assert "detection goes on" in daemon.logs("storage_failed")[0]["message"]
        process.rlimit(resource.RLIMIT_FSIZE, (unlimited, unlimited))
        daemon.wait_for_metric("storage_ok", 1)
        assert read_events(daemon.state) == alarms(heard)


@pytest.mark.skipif(not shutil.which("prlimit"), reason="prlimit is not installed")
@pytest.mark.parametrize("workers", [1, 2])
@needs_broker
def test_fuzzed_messages_harm_nothing(tmp_path, workers):
    figures = fuzz.fuzz_messages(4000, tmp_path, seed=workers, workers=workers)
    assert wrong(figures) == {}
    assert 0 < figures["refused"] < 4000


def test_fuzzed_files_are_refused_or_repaired(tmp_path):
    figures = fuzz.fuzz_files(45, tmp_path)
    assert wrong(figures) == {}
    assert figures["databases read or repaired"] > 0


@needs_broker
def test_a_soak_accounts_for_every_message(tmp_path):
    ledger, _, _ = soak.run(25_000, tmp_path, streams=100)
    assert all(sent == counted > 0 for sent, counted in ledger.values()), ledger


def test_a_workers_replacement_has_a_stream_whose_last_checkpoint_came_with_its_alarm(model_file, tmp_path):
    with Daemon(tmp_path, model_file, "checkpoint_every = '1h'", ["--workers", 2]) as daemon:
        daemon.socket().send(encode(Message("a", episode()[:400])))
        daemon.wait_for_metric("alarms_total", 1)
        with daemon.sender() as sender:  # This has every worker take a checkpoint, in which "a" is not.
            sender.send("b", normal(1))
        for worker in daemon.workers():
            worker.kill()
        daemon.wait_for_metric("worker_restarts_total", 2)
        wait_for(
            lambda: (
                {each["stream"]: each["samples"] for each in daemon.status()["streams"]} == {"a": 400, "b": 1}
            )
        )
