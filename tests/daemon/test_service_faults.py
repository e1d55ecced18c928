"""Faults around a real daemon: of its disk, its workers, its clients and its limits."""

import contextlib
import json
import os
import resource
import shutil
import signal
import socket
import subprocess
import sys
import urllib.error

import psutil
import pytest
import zmq

from streamdet.wire import Keys, Message, Subscriber, encode, keys
from tests.client.commands import at, finished
from tests.daemon.harness import COLD_CHILDREN, PATIENCE, Daemon, collect, wait_for
from tests.daemon.signals import WINDOW, episode, normal


def address(url):
    return "127.0.0.1", int(url.rpartition(":")[2])


def test_with_the_state_folder_deleted_nothing_is_said_to_be_on_disk(model_file, tmp_path):
    (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in normal(200, 5)))
    with Daemon(tmp_path, model_file, "checkpoint_every = '100ms'") as daemon:
        sender = daemon.sender()
        sender.send("a", normal(WINDOW))
        sender.flush()
        shutil.rmtree(daemon.state)
        wait_for(lambda: daemon.metric("storage_ok") == 0, "an idle daemon to notice")
        sender.send("a", normal(WINDOW, 2))
        sender.flush()
        assert (sender.unsaved, daemon.metric("decisions_total")) == (WINDOW, 2)
        said = finished("send", tmp_path / "a.csv", *at(daemon)).stderr
        assert "could not store 200" in said
        assert "all acknowledged" not in said


def test_a_stalled_worker_hides_no_other_and_its_own_streams_are_stale(model_file, tmp_path):
    config = "[[streams]]\nmatch = 'c'\nmodel = 'model.sdm'"
    setup = f"{COLD_CHILDREN}; from streamdet.daemon.workers import handles; handles._STALLED_SECONDS = 2"
    with Daemon(tmp_path, model_file, config, ["--workers", 2], setup=setup) as daemon:
        sender = daemon.sender()
        for name in "ab":
            sender.send(name, normal(WINDOW))
        sender.flush()
        assert [one["stream"] for one in json.loads(daemon.get("/status?match=c"))["streams"]] == ["c"]
        (victim := daemon.workers()[0]).send_signal(signal.SIGSTOP)
        try:
            reasons = {one["stream"]: one["reason"] for one in daemon.status()["streams"]}
            assert reasons == {"a": None, "b": "worker_stalled", "c": "worker_stalled"}
            for seed, samples in enumerate((episode()[:400], normal(1))):
                sender.send("a", samples, time=seed * 4.0)
                sender.flush()
            metric = daemon.metrics()
            assert (metric("stream_alarm", stream="a"), metric("stream_stale", stream="b")) == (1, 1)
            daemon.wait_for_metric("workers_stalled", 1)
            with pytest.raises(urllib.error.HTTPError, match="503"):
                daemon.get("/healthz")
        finally:
            victim.send_signal(signal.SIGCONT)
        wait_for(lambda: daemon.metric("stream_stale_reason", stream="c", reason="never_sent"))
        assert (daemon.metric("stream_stale", stream="b"), daemon.get("/healthz")) == (0, "ok\n")


@pytest.mark.parametrize("tcp", [False, True])
def test_a_plain_sender_that_closes_loses_nothing(model_file, tmp_path, tcp):
    with Daemon(tmp_path, model_file, tcp=tcp) as daemon:
        for burst in range(3):
            frames = [encode(Message(f"s{burst}", normal(5, seq), seq)) for seq in range(2000)]
            with zmq.Context() as context, context.socket(zmq.PUSH) as push:
                push.connect(daemon.ingest)
                for frame in frames:
                    push.send(frame)
        daemon.wait_for_metric("samples_total", 30_000)
        assert daemon.metric("gaps_total") == 0


@pytest.mark.parametrize("tcp", [False, True])
def test_at_its_limit_of_open_files_it_says_so_and_goes_on(model_file, tmp_path, tcp):
    with Daemon(tmp_path, model_file, tcp=tcp) as daemon, contextlib.ExitStack() as crowd:
        sender = daemon.sender()
        sender.send("a", normal(WINDOW))
        sender.flush()
        psutil.Process(daemon.process.pid).rlimit(resource.RLIMIT_NOFILE, (200, 200))
        for _ in range(250):
            client = crowd.enter_context(socket.socket(socket.AF_INET if tcp else socket.AF_UNIX))
            client.connect(address(daemon.ingest) if tcp else daemon.ingest.removeprefix("ipc://"))
        assert "200 open files" in daemon.wait_for_log("too_many_connections")["message"]
        daemon.wait_for_metric("connections_turned_away_total", 100)
        daemon.socket().send(encode(Message("late", normal(WINDOW))))
        sender.send("a", normal(WINDOW, 2))
        sender.flush()
        assert (sender.unsaved, daemon.metric("stream_decisions_total", stream="a")) == (0, 2)
        crowd.close()
        daemon.wait_for_metric("stream_decisions_total", 1, stream="late")


def test_it_lifts_its_soft_limit_and_slow_clients_do_not_shut_out_metrics(model_file, tmp_path):
    setup = "import resource; resource.setrlimit(resource.RLIMIT_NOFILE, (256, 2048))"
    with Daemon(tmp_path, model_file, setup=setup) as daemon, contextlib.ExitStack() as crowd:
        clients = [crowd.enter_context(socket.create_connection(address(daemon.url))) for _ in range(100)]
        for client in clients:
            client.sendall(b"GET /metrics HTTP/1.1\r\nX-Slow: ")
        assert daemon.metric("process_max_fds") == 2048
        # Answered because room was made, and not because every slow client had timed out.
        clients[-1].sendall(b"yes\r\n\r\n")
        assert b" 200 " in clients[-1].recv(100)


def test_a_key_works_once_it_is_admitted_and_stops_once_it_is_removed(model_file, tmp_path):
    (tmp_path / "clients").mkdir()
    for name in ("daemon", "clients/old", "new"):
        keys.generate(tmp_path / name)
    old, new = (
        Keys.load(tmp_path / f"{name}.key", tmp_path / "daemon.pub") for name in ("clients/old", "new")
    )
    config = "[security]\nkey = 'daemon.key'\nallowed = ['clients']"
    with (
        Daemon(tmp_path, model_file, config, tcp=True) as daemon,
        Subscriber(daemon.publish, topics=["decision"], keys=new) as newcomer,
    ):
        leaving, joining = daemon.sender(keys=old), daemon.sender(keys=new)
        leaver = daemon.subscriber(topics=["decision"], streams=["new"], keys=old)
        leaving.send("old", normal(WINDOW))
        leaving.flush()
        daemon.wait_for_metric("refused_clients_total", 3)
        (tmp_path / "clients" / "old.pub").unlink()
        shutil.copy(tmp_path / "new.pub", tmp_path / "clients")
        assert daemon.reload()
        leaving.send("old", normal(WINDOW, 2))
        assert newcomer.wait(PATIENCE)
        joining.send("new", normal(WINDOW))
        joining.flush()
        assert collect(newcomer, bool)[0].stream == "new"
        assert leaver.receive(0.2) is None
        assert daemon.metric("stream_decisions_total", stream="old") == 1


@pytest.mark.parametrize("tcp", [False, True])
def test_a_message_that_zeromq_will_not_read_is_counted_as_refused(model_file, tmp_path, tcp):
    with Daemon(tmp_path, model_file, tcp=tcp) as daemon:
        with zmq.Context() as context, context.socket(zmq.PUSH) as leaving:
            leaving.connect(daemon.ingest)
            leaving.send(encode(Message("a", normal(WINDOW))))
        daemon.wait_for_metric("disconnects_total", 1)
        daemon.socket().send(bytes(5 << 20))
        daemon.wait_for_metric("disconnects_total", 2)
        wait_for(lambda: daemon.metric("rejected_total", reason="size"))
        assert (daemon.metric("received_total"), daemon.metric("rejected_total")) == (2, 1)
        assert "send fewer samples" in daemon.logs("rejected_size")[0]["message"]


def test_a_numba_that_cannot_be_imported_is_only_slower(tmp_path):
    (tmp_path / "numba.py").write_text("raise ImportError('Numba needs NumPy 1.0 or less')")
    (tmp_path / "a.csv").write_text("\n".join(",".join(map(str, row)) for row in normal(600, 5)))
    broken, model = {"PYTHONPATH": str(tmp_path)}, tmp_path / "a.sdm"
    command = [sys.executable, "-m", "streamdet", "fit", tmp_path / "a.csv", "-o", model, "--window", "20"]
    fit = subprocess.run(command, env=os.environ | broken, capture_output=True, text=True, check=True)
    assert "numba cannot be imported (Numba needs NumPy 1.0 or less)" in fit.stderr
    with Daemon(tmp_path, model, env=broken) as daemon:
        daemon.socket().send(encode(Message("a", normal(WINDOW))))
        daemon.wait_for_metric("decisions_total", 1)
        assert "numba cannot be imported" in daemon.log_path.read_text()
