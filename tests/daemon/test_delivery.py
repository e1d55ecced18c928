"""Simulated gateways that reorder, repeat and flush, at a daemon that is stopped, reloaded and killed."""

import contextlib
import functools
import json
import random
import socket
import threading
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from streamdet.daemon.journal import load_clip, read_events
from streamdet.daemon.storage.database import read_only
from streamdet.daemon.storage.records import CHECKPOINT, unseal
from streamdet.streams.records import SNAPSHOT
from tests.daemon.gateways import MOSQUITTO, HttpGateway, MqttGateway, needs_broker
from tests.daemon.harness import Daemon, wait_for
from tests.daemon.signals import WINDOW, normal, verdicts
from tests.streams.test_order import NAMES, START, delayed, episodes, model_at

# The wait is long, so that a busy test machine cannot end it.
RULES = """
[[streams]]
match = "*tags"
model = "model.sdm"
hold = "10min"
wait = "5min"
[[streams]]
model = "model.sdm"
wait = "5min"
"""


class ZeroMqGateway(contextlib.ExitStack):
    """A `Sender`, which numbers readings as it sends them."""

    plugin = "zmq"

    def __init__(self, folder):
        super().__init__()

    def config(self, queue=1000, options=""):
        return ""

    def wait(self):
        pass

    def send(self, stream, payloads):
        for reading in map(json.loads, payloads):
            time = reading.pop("time", None)
            self.sender.send(stream, [list(reading.values())], time, channels=list(reading))
        self.sender.flush()


# Several gateways share a daemon, so that its starts and its waits are spent only once.
SOURCES = [MqttGateway, HttpGateway] if MOSQUITTO else [HttpGateway]


def config_of(gateways, rules=RULES, **options):
    return rules + "".join(gateway.config(**options) for gateway in gateways)


@contextlib.contextmanager
def served(kinds, folder, rate=1.0, rules=RULES, workers=1, **options):
    model_at(rate).save(folder / "model.sdm")
    with contextlib.ExitStack() as stack:
        gateways = [stack.enter_context(kind(folder)) for kind in kinds]
        config = config_of(gateways, rules, **options)
        daemon = stack.enter_context(Daemon(folder, config=config, options=["--workers", workers]))
        for gateway in gateways:
            gateway.sender = daemon.sender()
            gateway.wait()
        yield daemon, gateways


def readings(samples, first=0, by_tag=False, timed=True, rate=1.0):
    return [
        json.dumps({"time": START + (first + row) / rate} if timed else {})[:-1]
        + ", " * timed
        + json.dumps({NAMES[column]: values[column] for column in columns})[1:]
        for row, values in enumerate(samples.tolist())
        for columns in (([0], [1], [2]) if by_tag else ([0, 1, 2],))
    ]


def status_of(daemon, stream):
    return next((one for one in daemon.status()["streams"] if one["stream"] == stream), {"samples": 0})


def wait_for_samples(daemon, stream, count):
    wait_for(lambda: status_of(daemon, stream)["samples"] >= count, f"{count} samples of {stream}")
    return status_of(daemon, stream)


def facts(alarms):
    return [(alarm.kind, alarm.state, alarm.onset, alarm.end) for alarm in alarms]


@pytest.mark.parametrize("seed", [1, 2])
def test_late_and_repeated_readings_stops_and_reloads_change_no_decision(seed, tmp_path):
    chance, samples, model = random.Random(seed), episodes(20, seed), model_at(1.0)
    unsent = {}
    for stream, size in (("rows", 1), ("tags", 3)):
        # Under `hold`, the last sample is complete only when another begins.
        given = readings(samples, by_tag=size > 1) + readings(normal(size // 3), len(samples))
        unsent[stream] = given[:size] + delayed(given[size:], chance, 0.05, 20 * size)

    def send(share):
        for stream, payloads in unsent.items():
            count = len(payloads) // share
            for gateway in gateways:
                gateway.send(f"{gateway.plugin}-{stream}", payloads[:count])
            del payloads[:count]

    decisions, expected = [], model.detector().push(samples)
    with served([ZeroMqGateway, *SOURCES], tmp_path, workers=seed) as (daemon, gateways):
        streams = [f"{gateway.plugin}-{stream}" for gateway in gateways for stream in unsent]
        subscribers = [daemon.subscriber(topics=["decision"])]
        for turn, mishap in enumerate(chance.sample(["stop", "reload", "reload", "stop"], 4)):
            send(5 - turn)
            if mishap == "stop":
                assert daemon.stop() == 0
                subscribers.append(daemon.start().subscriber(topics=["decision"]))
            else:
                daemon.config.write_text(config_of(gateways, queue=100 + turn))
                assert daemon.reload()
        send(1)
        for stream in streams:
            status = wait_for_samples(daemon, stream, len(samples))
            assert (status["samples"], status["statistic"]) == (len(samples), expected[-1].statistic), stream
        assert daemon.stop() == 0
        for subscriber in subscribers:
            decisions += iter(functools.partial(subscriber.receive, 0.1), None)
    assert set(verdicts(decisions)) <= set(verdicts(expected))
    for gateway in gateways:  # A subscriber misses the decisions that are made before it has connected again.
        assert len({each for each in decisions if each.stream.startswith(gateway.plugin)}) > len(expected)
    for stream in streams:
        assert facts(read_events(daemon.state, stream)) == facts(a for one in expected for a in one.alarms)


def test_beyond_the_wait_each_reading_is_counted_and_no_fault_passes_without_an_alarm(tmp_path):
    rules, samples = RULES.replace('wait = "5min"', "").replace("10min", "1h"), normal(300)
    samples[100:200, 1] += 60
    tags = readings(samples, by_tag=True)
    with served([ZeroMqGateway, *SOURCES], tmp_path, rules=rules) as (daemon, gateways):
        names = [gateway.plugin for gateway in gateways]
        for name, gateway in zip(names, gateways, strict=True):
            gateway.send(f"{name}-danger", readings(normal(100) + 60) + readings(normal(200, 2), -10_800))
            gateway.send(f"{name}-backlog", readings(normal(100)) + readings(samples, -10_800))
            gateway.send(
                f"{name}-tags", [one for at, one in enumerate(tags[:600]) if at < 300 or at % 3 != 1]
            )
            gateway.send(f"{name}-tags", tags[301:600:3] + tags[600:630])
        # The last reading of the late tag was in time.
        daemon.wait_for_metric("late_samples_total", len(names) * (200 + 300 + 99))
        wait_for(lambda: len({alarm.stream for alarm in read_events(daemon.state)}) == 3 * len(names))
        metric = daemon.metrics()
        assert metric("received_total") == metric("messages_total")
        for name in names:
            danger = status_of(daemon, f"{name}-danger")
            assert (danger["state"], danger["alarm"]["severity"]) == ("H1", "danger")
            assert status_of(daemon, f"{name}-backlog")["state"] == "H0"
    for name in names:
        (found,) = read_events(daemon.state, f"{name}-backlog", only_open=True)
        assert (found.kind, found.reason, found.channels[0]) == ("change", "late", "y")
        assert load_clip(daemon.state, found.id).samples[-1, 1] > 50
        alarms = read_events(daemon.state, f"{name}-tags")
        assert ("sensor", ("y",)) in [(alarm.kind, alarm.channels) for alarm in alarms]


def batches(samples, size):
    return ["[" + ",".join(readings(part, timed=False)) + "]" for part in samples.reshape(-1, size, 3)]


def test_a_stop_loses_no_line_that_got_its_answer(tmp_path):
    samples = normal(30_000)
    lines = [f"a x={x},y={y},z={z}" for x, y, z in samples.tolist()]
    with served([HttpGateway], tmp_path) as (daemon, [gateway]):
        answers = {gateway.post("/write", "\n".join(lines[at : at + 5000])) for at in range(0, 30_000, 5000)}
        assert (answers, daemon.stop()) == ({204}, 0)
        assert not daemon.logs("plugin_unfinished") + daemon.logs("abandoned")
        daemon.start()
        gateway.send("a", batches(normal(WINDOW), WINDOW))
        assert wait_for_samples(daemon, "a", 30_000 + WINDOW)["samples"] == 30_000 + WINDOW
        assert daemon.metric("gaps_total") == 0


@pytest.mark.parametrize(
    ("kind", "qos"),
    [*(pytest.param(MqttGateway, qos, marks=needs_broker) for qos in (1, 2)), (HttpGateway, None)],
)
def test_reloads_and_a_stop_under_load_lose_and_repeat_nothing_that_has_no_time(kind, qos, tmp_path):
    samples, options, sent = normal(400_000), f"qos = {qos}" if qos else "", 0
    done = threading.Event()

    def send():
        nonlocal sent
        while not done.is_set():
            gateway.send("a", batches(samples[sent : sent + 200], 10), **({"qos": qos} if qos else {}))
            sent += 200
            done.wait(0.02)

    with served([kind], tmp_path, options=options) as (daemon, [gateway]), ThreadPoolExecutor() as threads:
        sending = threads.submit(send)
        try:
            for queue in (10, 2000, 0, 30):
                wait_for_samples(daemon, "a", sent + 400)
                if queue:
                    daemon.config.write_text(RULES + gateway.config(queue, options))
                    assert daemon.reload()
                else:
                    assert daemon.stop() == 0
                    daemon.start()
        finally:
            done.set()
        sending.result()
        status = wait_for_samples(daemon, "a", sent)
    last = model_at(1.0).detector().push(samples[sent - WINDOW : sent])[0]
    assert (status["samples"], status["gaps"], status["statistic"]) == (sent, 0, last.statistic)


def stored_samples(folder, stream):
    with read_only(folder) as database:
        row = database.execute("SELECT record FROM checkpoints WHERE stream = ?", [stream]).fetchone()
    return row and SNAPSHOT.open(unseal(CHECKPOINT, stream, row[0]).snapshot, stream).position


def test_what_a_crash_loses_is_a_counted_gap(tmp_path):
    given, rules = readings(normal(100), rate=100), f"checkpoint_every = '1h'\n{RULES}"
    expected = model_at(100.0).detector().push(normal(100)[25:])[-1]
    with served(SOURCES, tmp_path, rate=100.0, rules=rules) as (daemon, gateways):
        daemon.wait_for_metric("checkpoints_total", 1)  # the one that follows the start
        for gateway in gateways:
            gateway.send(gateway.plugin, given[:25])
            wait_for_samples(daemon, gateway.plugin, 25)
            wait_for(
                functools.partial(stored_samples, daemon.state, gateway.plugin),
                "its first sample to be stored",
            )
        daemon.kill()
        daemon.config.write_text(config_of(gateways, RULES.replace('"5min"', '"1s"')))
        daemon.start()
        for gateway in gateways:
            gateway.send(gateway.plugin, given[25:])
        for gateway in gateways:
            # The first window's readings were stored as they waited, and the five after them lost.
            status = wait_for_samples(daemon, gateway.plugin, 95)
            assert (status["gaps"], status["statistic"]) == (1, expected.statistic)
        assert daemon.metric("gaps_total") == len(gateways)


def test_slow_connections_do_not_shut_out_a_gateway(tmp_path):
    with served([HttpGateway], tmp_path) as (daemon, [gateway]), contextlib.ExitStack() as slow:
        for _ in range(100):
            connection = slow.enter_context(socket.create_connection(("127.0.0.1", gateway.port)))
            connection.send(b"POST /write HTTP/1.1\r\nHost: a\r\nContent-Length: 1000\r\n\r\na")
        assert gateway.send("a", batches(normal(WINDOW), WINDOW)) == [204]
        # The server's own timeout would have made room too, after half a minute.
        assert daemon.metric("http_source_displaced_total") >= 100 - 64


def test_the_http_source_answers_when_the_daemon_has_over_a_thousand_files_open(tmp_path):
    with served([HttpGateway], tmp_path) as (daemon, [gateway]), contextlib.ExitStack() as senders:
        while psutil.Process(daemon.process.pid).num_fds() < 1100:
            (sender := senders.enter_context(socket.socket(socket.AF_UNIX))).connect(daemon.ingest[6:])
            sender.recv(1)
        assert gateway.send("a", batches(normal(WINDOW), WINDOW)) == [204]
