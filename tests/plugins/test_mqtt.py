import contextlib
import json
import shutil
import socket
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import msgspec
import numpy as np
import psutil
import pytest

from streamdet.client.simulation import pump
from streamdet.daemon.config.reading import read_config
from streamdet.daemon.loading import load_config
from streamdet.wire import DecisionEvent, MessageError, decode
from tests.client.commands import ROOT, pump_file, pump_model
from tests.daemon.gateways import broker, client, needs_broker
from tests.daemon.harness import PATIENCE, Daemon, free_port, wait_for

mqtt = pytest.importorskip("streamdet_plugins.mqtt")
EVENT = DecisionEvent("a/#+", "H1", 2.0, 1.0, 100, 0.0, "9f2c41d0")


def events(messages):
    return [(message.topic, json.loads(message.payload)) for message in messages]


@needs_broker
def test_samples_in_and_events_out_across_a_restart_of_the_broker(tmp_path):
    port, samples = free_port(), np.concatenate([pump(300, 1), pump(300, 2, imbalance=1)])
    config = f"""
        [[sources]]
        plugin = "mqtt"
        options = {{ port = {port}, topic = "plant/+/accel" }}
        [[sinks]]
        plugin = "mqtt"
        topics = ["decision", "alarm"]
        options = {{ port = {port}, prefix = "out" }}
    """

    def subscriptions():
        return (tmp_path / "broker.log").read_text().count("plant/+/accel (QoS 1)")

    with Daemon(tmp_path, pump_file(tmp_path), config) as daemon:
        assert "cannot reach the broker" in daemon.wait_for_log("source_failed")["message"]
        with broker(tmp_path, port), client(port) as sensor:
            wait_for(subscriptions)
            sensor.publish("plant/pump1/accel", b"nonsense", 1)
            sensor.publish("plant/pump1/accel", json.dumps(samples[:350].tolist()), 1)
            daemon.wait_for_metric("plugin_events_total", 3, role="sink", outcome="delivered")
            wait_for(lambda: len(sensor.heard) == 3)
        with broker(tmp_path, port), client(port) as later:
            wait_for(lambda: subscriptions() == 2)
            later.publish("plant/pump1/accel", msgspec.msgpack.encode({"samples": samples[300:].tolist()}), 1)
            wait_for(lambda: len(later.heard) == 4)
        assert (daemon.metric("rejected_total"), daemon.metric("gaps_total")) == (1, 1)
        assert daemon.stop() == 0
    heard = events(sensor.heard + later.heard)
    assert [event["statistic"] for topic, event in heard if topic == "out/decision/pump1"] == [
        decision.statistic for decision in pump_model().detector().push(samples)
    ]
    assert [event["state"] for topic, event in heard if topic == "out/alarm/pump1"] == ["raised"]


@needs_broker
def test_a_kept_session_gets_what_it_missed_and_nothing_retained_or_from_an_earlier_topic(tmp_path):
    port, delivered = free_port(), []

    def listen(until, topic="in/#"):
        source = mqtt.MqttSource(port=port, topic=topic, client_id="kept")
        stopping = threading.Event()
        thread = threading.Thread(target=source.run, args=(delivered.append, stopping))
        thread.start()
        try:
            wait_for(until)
        finally:
            stopping.set()
            thread.join()

    with broker(tmp_path, port), client(port) as sensor:
        sensor.publish("in/old", b"[1]", 1, retain=True).wait_for_publish(PATIENCE)
        listen(lambda: "PUBACK from kept" in (tmp_path / "broker.log").read_text())
        sensor.publish("in/new", b"[2]", 1).wait_for_publish(PATIENCE)
        listen(lambda: delivered)
        for topic in ("in/pump/heat", "in/pump/accel"):
            sensor.publish(topic, json.dumps([len(topic)]), 1).wait_for_publish(PATIENCE)
        listen(lambda: delivered[1:], "in/+/accel")
    found = [(message.stream, message.samples.item()) for message in map(decode, delivered)]
    assert found == [("new", 2), ("pump", len("in/pump/accel"))]


@needs_broker
def test_a_shared_subscription_keeps_machines_apart(tmp_path):
    port, delivered, stopping = free_port(), [], threading.Event()
    source = mqtt.MqttSource(port=port, topic="$share/group/plant/+/accel")
    with broker(tmp_path, port), client(port) as sensor, ThreadPoolExecutor() as threads:
        threads.submit(source.run, delivered.append, stopping)
        try:
            wait_for(lambda: "accel (QoS 1)" in (tmp_path / "broker.log").read_text())
            for name in ("pump1", "pump2"):
                sensor.publish(f"plant/{name}/accel", b"[1]", 1)
            wait_for(lambda: delivered[1:])
        finally:
            stopping.set()
    assert [decode(sent).stream for sent in delivered] == ["pump1", "pump2"]


@needs_broker
def test_a_tag_in_the_middle_of_the_topic_and_a_setpoint_that_is_only_retained(tmp_path):
    port = free_port()
    config = f"""
        [[streams]]
        learn = 60
        hold = "3s"
        fit = {{ rate = 1, window = 5, channels = ["heat", "fan", "target"] }}
        [[sources]]
        plugin = "mqtt"
        options = {{ port = {port}, topic = "{{stream}}/+/{{tag}}/state", setpoints = ["target"] }}
    """
    with broker(tmp_path, port), client(port) as sensor:
        sensor.publish("old oven/number/target/state", b"180", 1, retain=True)
        sensor.publish("old oven/sensor/heat/state", b"20", 1, retain=True).wait_for_publish(PATIENCE)
        with Daemon(tmp_path, config=config) as daemon:
            wait_for(lambda: "/state (QoS 1)" in (tmp_path / "broker.log").read_text())
            for second, heat in enumerate(np.random.default_rng(0).normal(180, size=101).tolist()):
                for topic, value in (("sensor/heat", heat), ("binary_sensor/fan", "ON")):
                    reading = {"time": 1706792400 + second, "value": value}
                    sensor.publish(f"old oven/{topic}/state", json.dumps(reading), 1)
            wait_for(lambda: daemon.metric("decisions_total") >= 7)
            assert (
                daemon.metric("decisions_total", decision="invalid"),
                daemon.metric("rejected_total"),
            ) == (0, 0)
            assert "old_oven" in daemon.get("/status")


def test_a_wrong_field_name_is_reported_at_the_first_payload(caplog):
    source = mqtt.MqttSource(fields=["x", "Y"])
    for _ in range(2):
        source.messages("a", b'{"x": 1, "y": 2}', set())
    assert caplog.messages == ["fields: the payload has no 'Y'; its keys are ['x', 'y']"]
    with pytest.raises(MessageError):
        decode(*source.messages("a", b'{"a": 1}', set()))


@needs_broker
def test_a_name_stays_one_level_of_the_topic(tmp_path):
    port = free_port()
    with broker(tmp_path, port), client(port) as reader:
        with contextlib.closing(mqtt.MqttSink(port=port, prefix="out")) as sink:
            sink.send(EVENT)
        ((topic, event),) = events(wait_for(lambda: reader.heard))
    assert (topic, event["stream"]) == ("out/decision/a%2F%23%2B", "a/#+")


@needs_broker
@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_tls_and_passwords(tmp_path):
    port = free_port()
    for command in (
        "openssl req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=b "
        "-addext subjectAltName=IP:127.0.0.1",
        "mosquitto_passwd -c -b passwords me SECRET",
    ):
        subprocess.run(command.split(), cwd=tmp_path, check=True, capture_output=True)
    (tmp_path / "right").write_text("SECRET\n")
    (tmp_path / "wrong").write_text("SECRET2\n")
    settings = (
        f"certfile {tmp_path}/cert\nkeyfile {tmp_path}/key\npassword_file {tmp_path}/passwords\nlog_type all"
    )
    good = {
        "port": port,
        "ca_file": f"{tmp_path}/cert",
        "username": "me",
        "password_file": f"{tmp_path}/right",
    }
    with broker(tmp_path, port, settings):
        with contextlib.closing(mqtt.MqttSink(**good)) as sink:
            sink.send(EVENT)
        for change, cause in (
            ({"password_file": f"{tmp_path}/wrong"}, "refused the connection: Not authorized"),
            ({"ca_file": None, "tls": True}, "certificate verify failed"),
        ):
            with pytest.raises(ConnectionError, match=cause):
                mqtt.MqttSource(**good | change).run(print, threading.Event())
    assert "Received PUBLISH" in (tmp_path / "broker.log").read_text()


def test_a_sink_without_a_broker_fails_in_time():
    sink = mqtt.MqttSink(port=free_port(), timeout=0.1)
    with contextlib.closing(sink), pytest.raises(ConnectionError, match=r"the broker at 127\.0\.0\.1"):
        sink.send(EVENT)


@pytest.mark.parametrize(
    ("options", "payload", "stream", "rows"),
    [
        ({"topic": "a/+/c"}, b"[1, 2]", "b", [[1, 2]]),
        ({"topic": "a/#"}, b" [[1, NaN], [3, 4]]", "b/c", [[1, np.nan], [3, 4]]),
        ({"topic": "a/b/c"}, msgspec.msgpack.encode([1, 2]), "c", [[1, 2]]),
        ({"topic": "#"}, b'{"stream": "own", "samples": [[1]]}', "own", [[1]]),
        (
            {"topic": "#", "fields": ["y", "acc.x", "z"]},
            b'{"acc": {"x": 1}, "y": 2}',
            "a/b/c",
            [[2, 1, np.nan]],
        ),
    ],
)
def test_payloads(options, payload, stream, rows):
    source, heard = mqtt.MqttSource(**options), set()
    first, second = (decode(*source.messages("a/b/c", payload, heard)) for _ in range(2))
    assert (first.stream, first.gap, second.gap) == (stream, True, False)
    np.testing.assert_array_equal(first.samples, rows)


@pytest.mark.parametrize(
    "payload",
    [b"", b"on", b"{", b'["a"]', b"\xdd\xff\xff\xff\xff", b"[" * 100_000, b'{"x": "a"}'],
    ids=range(7),
)
def test_bad_payloads_are_left_for_the_daemon_to_count(payload):
    [sent] = mqtt.MqttSource().messages("streamdet/samples/a", payload, set())
    with pytest.raises(MessageError):
        decode(sent)


@pytest.mark.parametrize("options", [{"topic": "a/#/b"}, {"qos": 3}, {"hots": "a"}, {"password_file": "/a"}])
def test_bad_options_are_refused_by_name(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        mqtt.MqttSource(**options)


def test_the_sample_config_is_good():
    assert len(load_config(read_config(ROOT / "plugins" / "mqtt" / "sample.toml")).plugins) == 2


def retained(port):
    """What a subscriber that comes now is told, by topic."""
    with client(port) as reader:
        reader.publish("out/end", b"0", 1)
        wait_for(lambda: any(message.topic == "out/end" for message in reader.heard))
    return dict(events(message for message in reader.heard if message.retain))


@needs_broker
def test_the_retained_topics_tell_the_truth(tmp_path):
    port, dead = free_port(), pump(1200, 3, imbalance=5)
    dead[:200, 0] = np.nan
    config = f"""
        [[sinks]]
        plugin = "mqtt"
        topics = ["decision", "alarm", "state"]
        options = {{ port = {port}, prefix = "out", retain = true }}
    """

    def told(state, alarm, alarms):
        def is_so():
            topics = retained(port)
            found, last = topics.get("out/state/a", {}), topics.get("out/alarm/a", {})
            return (
                found.get("state"),
                len(found.get("alarms", ())),
                last.get("kind"),
                last.get("state"),
            ) == (state, alarms, *alarm) and topics

        return wait_for(is_so, f"the state {state} to be retained")

    def send(samples):
        sender.send("a", samples)
        sender.flush()

    with Daemon(tmp_path, pump_file(tmp_path), config) as daemon:
        sender = daemon.sender()
        with broker(tmp_path, port):
            send(pump(300, 1))
            told("H0", (None, None), 0)
            send(np.concatenate([pump(500, 2, imbalance=5), dead[:200]]))
            wait_for(lambda: daemon.metric("open_alarms") == 2 and not daemon.metric("plugin_queued"))
            daemon.stop()
            topics = told("stale", ("change", "raised"), 2)
            assert topics["out/status"] == {"online": False}
            wait_for(lambda: "out/decision/a" not in retained(port))
            daemon.start()
            send(dead[200:])
            wait_for(lambda: daemon.metric("open_alarms") == 1 and not daemon.metric("plugin_queued"))
            assert told("H1", ("change", "raised"), 1)["out/alarm/a"]["severity"] == "danger"
        with broker(tmp_path, port):  # This one has forgotten everything.
            told("H1", ("change", "raised"), 1)
            wait_for(lambda: retained(port).get("out/status") == {"online": True})  # It follows the others.
            send(pump(1500, 4))
            told("H0", ("change", "cleared"), 0)
            daemon.kill()
            wait_for(lambda: retained(port)["out/status"] == {"online": False})


@needs_broker
def test_it_connects_when_the_process_has_over_a_thousand_files_open(tmp_path):
    port = free_port()
    config = f"""
        sources = [{{ plugin = "mqtt", options = {{ port = {port}, topic = "in/#" }} }}]
        sinks = [{{ plugin = "mqtt", topics = ["decision"], options = {{ port = {port}, prefix = "out" }} }}]
    """
    with Daemon(tmp_path, pump_file(tmp_path), config, tcp=True) as daemon, contextlib.ExitStack() as senders:
        process, address = psutil.Process(daemon.process.pid), ("127.0.0.1", int(daemon.ingest.split(":")[2]))
        while process.num_fds() < 1100:
            senders.enter_context(socket.create_connection(address)).recv(1)
        with broker(tmp_path, port), client(port) as sensor:
            wait_for(lambda: "in/# (QoS 1)" in (tmp_path / "broker.log").read_text())
            sensor.publish("in/a", json.dumps(pump(100, 1).tolist()), 1)
            assert wait_for(lambda: sensor.heard)[0].topic == "out/decision/a"
