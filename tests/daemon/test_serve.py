"""The daemon as its users meet it: a real process, real sockets and the real commands."""

import json
import os
import re
import shutil
import signal
import socket
import urllib.error
from pathlib import Path

import msgspec
import numpy as np
import pytest
import zmq

import streamdet
from streamdet.daemon.storage.folder import running_daemon
from streamdet.daemon.web import server as web
from streamdet.errors import InputError
from streamdet.wire import AlarmEvent, DeliveryError, Keys, Message, Sender, Subscriber, encode
from tests.daemon.forking import Forked
from tests.daemon.harness import PATIENCE, Daemon, collect, free_port, wait_for
from tests.daemon.signals import WINDOW, alarms, episode, normal, verdicts
from tests.machine import run

DOCS = Path(__file__).parents[2] / "docs"


@pytest.fixture(scope="module")
def daemon(model, tmp_path_factory):
    folder = tmp_path_factory.mktemp("serve")
    model.save(folder / "model.sdm")
    with Daemon(folder, config='[[streams]]\nmatch = "[!x]*"\nmodel = "model.sdm"') as daemon:
        yield daemon


@pytest.fixture
def own_daemon(model_file, tmp_path):
    """For a test of what the whole daemon shows, which other tests' streams would change."""
    with Daemon(tmp_path, model_file) as daemon:
        yield daemon


def test_plain_pyzmq_gets_the_librarys_decisions_in_both_encodings(daemon, model):
    results, push, samples = daemon.socket(zmq.SUB), daemon.socket(), episode()
    for topic in ("decision.json ", "decision.packed ", "welcome.test "):
        results.subscribe(topic)
    assert results.recv() == b'welcome.test {"protocol":1}'
    for piece in np.array_split(samples, 7):
        push.send_json({"stream": "json", "samples": piece.tolist()})
        push.send_json({"stream": "json2", "samples": piece.tolist()})
        fields = {"stream": "packed", "data": piece.tobytes(), "shape": piece.shape, "dtype": "<f8"}
        push.send(msgspec.msgpack.encode(fields))
    events = [json.loads(results.recv().partition(b" ")[2]) for _ in range(100)]
    for stream in ("json", "packed"):
        found = [(one["end"], one["decision"], one["statistic"]) for one in events if one["stream"] == stream]
        assert found == verdicts(model.detector().push(samples))
    metric = daemon.metrics()
    assert metric("stream_decisions_total", stream="json") == 50
    assert metric("stream_statistic", stream="packed") == found[-1][2]
    assert metric("latency_seconds_count") >= 21


def test_bad_messages_are_counted_logged_sparingly_and_touch_no_stream(daemon, model):
    subscriber, push = daemon.subscriber(streams=["calm"], topics=["decision"]), daemon.socket()
    before, samples = daemon.metrics(), normal(WINDOW)
    push.send(encode(Message("calm", samples[:9])))
    bad = {
        "encoding": b"\xc1",
        "size": b"x" * (2 << 20),
        "channels": encode(Message("calm", samples.T)),
        "no_model": encode(Message("x", samples)),
    }
    for _ in range(20):
        push.send_multipart([encode(Message("calm", samples))] * 2)
        for frame in bad.values():
            push.send(frame)
    push.send(encode(Message("calm", samples[9:])))
    assert verdicts(collect(subscriber, bool)) == verdicts(model.detector().push(samples))
    after = daemon.metrics()
    for reason in [*bad, "multipart"]:
        assert after("rejected_total", reason=reason) - before("rejected_total", reason=reason) == 20
    assert 1 <= len(daemon.logs("rejected_multipart")) < 20
    assert after("received_total") == after("messages_total") + after("rejected_total")


def test_an_alarm_is_journalled_when_heard_and_a_late_subscriber_learns_of_it(own_daemon):
    daemon = own_daemon
    subscriber = daemon.subscriber(streams=["<script>"], topics=["alarm"])
    daemon.socket().send(encode(Message("<script>", episode()[:400])))
    (alarm,) = collect(subscriber, bool)
    listed = run("events", "--state", daemon.state, "--stream", "<script>", "--open", "--since", "1h")
    assert msgspec.json.decode(listed.stdout, type=AlarmEvent) == alarm
    (state,) = collect(daemon.subscriber(streams=["<script>"]), bool)
    assert (state.state, state.alarm, state.samples) == ("H1", alarm, 400)
    status = daemon.status()
    assert (status["streams"][0]["stream"], status["alarms"][0]["id"]) == ("<script>", alarm.id)
    assert len(status["streams"][0]["history"]) == 20
    assert [one["stream"] for one in json.loads(daemon.get("/status?match=%3Cscr"))["streams"]] == [
        "<script>"
    ]


def test_samples_go_only_to_those_who_ask_for_them(daemon):
    everything, samples = daemon.socket(zmq.SUB), normal(500).astype("<f4")
    everything.subscribe("")
    everything.subscribe("welcome.all ")
    while not everything.recv().startswith(b"welcome"):
        pass
    recorder = daemon.subscriber(streams=["taped"], topics=["samples"])
    with daemon.sender() as sender:
        sender.send("taped2", samples)
        sender.send("taped", samples[:400], time=50)
        sender.gap("taped")
        sender.send("taped", samples[400:], time=60)
    events = collect(recorder, lambda event: event.end == 500)
    np.testing.assert_array_equal(np.concatenate([event.samples for event in events]), samples)
    assert [(event.start, event.time) for event in events if event.gap] == [(400, 60)]
    topics = set()
    while b"ack.taped" not in topics:
        topics.add(everything.recv().partition(b" ")[0])
    assert b"decision.taped" in topics
    assert not any(topic.startswith(b"samples") for topic in topics)


def test_a_sender_hears_why_it_was_refused_and_can_go_on(daemon):
    sender = daemon.sender()
    sender.send("fussy", np.ones((5, 2)))
    with pytest.raises(DeliveryError, match="2 channels, but the stream has 3"):
        sender.flush()
    sender.send("fussy", normal(WINDOW))
    sender.flush()
    assert daemon.metric("stream_decisions_total", stream="fussy") == 1
    sender.send("x", normal(1))
    with pytest.raises(DeliveryError, match=r"no .*rule"):
        sender.flush()
    sender.close()


def test_http_is_read_only_and_keeps_to_itself(daemon):
    assert daemon.get("/healthz") == daemon.get("/readyz") == "ok\n"
    assert daemon.open("/status").headers["Content-Security-Policy"].startswith("default-src 'none'")
    foreign, scraping = (
        {"Host": "site.example"},
        {"X-Prometheus-Scrape-Timeout-Seconds": "10", "Accept-Encoding": "gzip"},
    )
    assert daemon.open("/metrics", **foreign | scraping).status == 200
    assert daemon.open("/metrics", **foreign | scraping | {"Accept-Encoding": "zstd,gzip"}).status == 200
    for path, headers, code in (
        ("/../state/state.db", {}, 404),
        ("/status", foreign, 403),
        ("/metrics", foreign, 403),
        ("/metrics", foreign | scraping | {"Accept-Encoding": "gzip, deflate"}, 403),
        ("/status", foreign | scraping, 403),
    ):
        with pytest.raises(urllib.error.HTTPError, match=str(code)):
            daemon.open(path, **headers)
    with socket.create_connection(("127.0.0.1", int(daemon.url.rpartition(":")[2]))) as connection:
        connection.sendall(b"POST /status HTTP/1.0\r\n\r\n")
        assert b" 403 " in connection.recv(100)


def test_the_page_is_served_with_its_policy(daemon):
    with daemon.open("/") as response:
        assert b'<script src="page.js"' in response.read()
        assert "script-src 'self';" in response.headers["Content-Security-Policy"]
        assert response.headers["Content-Type"] == "text/html; charset=utf-8"
        assert "frame-ancestors 'none'" in response.headers["Content-Security-Policy"]


def test_a_taken_http_port_is_an_error_only_if_it_was_asked_for(daemon, monkeypatch):
    taken = daemon.url.removeprefix("http://")
    with pytest.raises(InputError, match="change --metrics"):
        web.listen(taken, None, None)
    monkeypatch.setattr(web, "METRICS", taken)
    assert web.listen(None, None, None) != daemon.url


def test_missing_values_are_counted_and_raise_a_sensor_alarm(daemon):
    subscriber, before = daemon.subscriber(streams=["holes"]), daemon.metric("missing_samples_total")
    daemon.socket().send_json({"stream": "holes", "samples": [[1, float("nan"), None]] * WINDOW})
    events = collect(subscriber, lambda event: isinstance(event, AlarmEvent))
    assert verdicts(events) == [(WINDOW, "invalid", None)]
    assert (events[-1].kind, events[-1].reason) == ("sensor", "missing")
    assert daemon.metric("missing_samples_total") - before == WINDOW


def test_the_manual_and_the_daemon_have_the_same_metrics(daemon):
    served = set(re.findall(r"^# TYPE (\w+)", daemon.get("/metrics"), re.MULTILINE))
    written = set(re.findall(r"`(streamdet_\w+)`", (DOCS / "metrics.md").read_text()))
    assert {name for name in served if not name.startswith("streamdet_process_")} == written


def test_state_and_sockets_are_private_and_locked(daemon, model_file):
    paths = [daemon.state, *daemon.state.iterdir(), Path(daemon.ingest.removeprefix("ipc://"))]
    assert [path for path in paths if path.stat().st_mode & 0o077] == []
    assert running_daemon(daemon.state).pid == daemon.process.pid
    free, log = ["--publish", "tcp://127.0.0.1:*", "--metrics", "off"], model_file.with_name("log")
    for ingest, state, cause in (
        ("tcp://127.0.0.1:*", daemon.state, "another daemon is using the state folder"),
        (daemon.ingest, "off", "is in use"),
        (f"ipc://{model_file}", "off", "is not a socket"),
    ):
        second = Forked(["serve", model_file, "--ingest", ingest, "--state", state, *free], log)
        assert (second.wait(PATIENCE), log.read_text().count("\n")) == (1, 1)
        assert cause in log.read_text()
    check = Forked(["serve", "--config", daemon.config, "--state", daemon.state, "--check"], log)
    assert (check.wait(PATIENCE), log.read_text().splitlines()[0]) == (0, "The configuration is good.")


def test_daemons_on_other_ports_keep_their_default_state_apart(model_file, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_STATE_HOME", str(tmp_path / "home"))
    first, second = (Daemon(tmp_path / name, model_file, tcp=True) for name in "ab")
    first.state = second.state = None
    with first, second:
        subscriber = second.subscriber(topics=["alarm"])
        second.socket().send(encode(Message("a", episode()[:400])))
        collect(subscriber, bool)
        listed = [run("events", "--ingest", one.ingest).stdout for one in (first, second)]
    assert [len(one.splitlines()) for one in listed] == [0, 1]


def test_a_reload_loses_no_sample_and_a_bad_one_changes_nothing(model, other_model, model_file, tmp_path):
    samples = normal(10 * WINDOW)
    with Daemon(tmp_path, model_file, config="") as daemon:
        subscriber, sender = daemon.subscriber(topics=["decision"]), daemon.sender()
        sender.send("a", samples[:30])
        sender.flush()
        model_file.write_bytes(b"half a model")
        assert not daemon.reload()
        model.save(model_file)
        daemon.config.write_text("workers = 2")
        assert not daemon.reload()
        assert "workers needs a restart" in daemon.logs("reload_failed")[1]["message"]
        assert daemon.metric("config_ok") == 0
        sender.send("a", samples[30:70])
        sender.flush()
        daemon.config.write_text("stale_after = '200ms'")
        other_model.save(model_file)
        assert daemon.reload()
        sender.send("a", samples[70:])
        events = collect(subscriber, lambda event: event.end == len(samples))
        daemon.wait_for_metric("stream_stale", 1, stream="a")
        assert 'stream_statistic{stream="a"}' not in daemon.get("/metrics")
    old, new = (verdicts(one.detector().push(samples)) for one in (model, other_model))
    assert verdicts(events) == old[:3] + new[3:]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_it_stops_cleanly_past_a_stalled_subscriber_and_resumes_exactly(model, model_file, tmp_path, number):
    samples = episode()
    with Daemon(tmp_path, model_file, config="checkpoint_every = '1h'") as daemon:
        stalled, push = daemon.socket(zmq.SUB), daemon.socket()
        stalled.subscribe("")
        for seed in range(30):
            push.send(encode(Message("flood", normal(1000 * WINDOW, seed))))
        push.send(encode(Message("a", samples[:333])))
        daemon.wait_for_metric("decisions_total", 30_016)
        assert daemon.stop(number) == 0
        assert running_daemon(daemon.state) is None
        assert "Traceback" not in daemon.log_path.read_text()
        subscriber = daemon.start().subscriber(streams=["a"], topics=["decision", "alarm"])
        daemon.socket().send(encode(Message("a", samples[333:])))
        events = collect(subscriber, lambda event: isinstance(event, AlarmEvent))
    assert verdicts(events) == verdicts(model.detector().push(samples))[16:]
    assert [alarm.state for alarm in alarms(events)] == ["cleared"]


def test_an_unknown_key_can_neither_send_nor_subscribe(model_file, tmp_path):
    (tmp_path / "clients").mkdir()
    for name in ("daemon", "clients/known", "unknown"):
        run("keygen", tmp_path / name)
    known, unknown = (
        Keys.load(tmp_path / f"{name}.key", tmp_path / "daemon.pub") for name in ("clients/known", "unknown")
    )
    config = "[security]\nkey = 'daemon.key'\nallowed = ['clients']"
    with Daemon(tmp_path, model_file, config, tcp=True) as daemon:
        listeners = [Subscriber(daemon.publish, keys=keys) for keys in (unknown, None)]
        for keys in (unknown, None):
            daemon.sender(keys=keys).send("intruder", normal(WINDOW))
        daemon.wait_for_metric("refused_clients_total", 3)
        subscriber = daemon.subscriber(keys=known, topics=["decision"])
        with daemon.sender(keys=known) as sender:
            sender.send("a", normal(WINDOW))
        assert collect(subscriber, bool)[0].stream == "a"
        assert [status["stream"] for status in daemon.status()["streams"]] == ["a"]
        for listener in listeners:
            with listener:
                assert (listener.receive(0.1), listener.connections) == (None, 0)
        shutil.copy(tmp_path / "unknown.pub", tmp_path / "clients")
        assert daemon.reload()
        assert daemon.subscriber(keys=unknown).connections == 1


def test_systemd_hears_of_each_stage(model_file, tmp_path):
    name = f"streamdet-test-{os.getpid()}-{free_port()}"
    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as manager:
        manager.bind(f"\0{name}")
        manager.settimeout(60)

        def hear(*states):
            for state in states:
                while not manager.recv(100).startswith(state):
                    pass

        with Daemon(tmp_path, model_file, env={"NOTIFY_SOCKET": f"@{name}"}) as daemon:
            hear(b"READY=1", b"WATCHDOG=1")
            assert daemon.reload()
            hear(b"RELOADING=1\nMONOTONIC_USEC=", b"READY=1")
            assert daemon.stop() == 0
            hear(b"STOPPING=1")


def test_it_serves_from_a_read_only_install_with_no_home(model_file, tmp_path):
    # Root ignores modes, so a file stands wherever a folder would have to be made.
    install, blocked = tmp_path / "install" / "streamdet", tmp_path / "blocked"
    shutil.copytree(Path(streamdet.__file__).parent, install, ignore=shutil.ignore_patterns("__pycache__"))
    for path in [blocked, *(folder.parent / "__pycache__" for folder in install.rglob("__init__.py"))]:
        path.touch()
    env = dict.fromkeys(("HOME", "XDG_STATE_HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"), str(blocked / "x"))
    daemon = Daemon(
        tmp_path, model_file, env=env | {"PYTHONPATH": str(install.parent), "PYTHONSAFEPATH": "1"}
    )
    daemon.state = None
    with daemon, Sender(daemon.ingest, daemon.publish) as sender:
        sender.send("a", normal(WINDOW))
        wait_for(lambda: daemon.metric("decisions_total") == 1)
        assert daemon.metric("storage_ok") == 0
    assert sender.unsaved == WINDOW
