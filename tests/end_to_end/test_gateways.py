"""Simulated machines behind gateways, through a real broker, a real InfluxDB client and a real daemon."""

import json
import shlex
import shutil
import subprocess
from datetime import UTC, datetime

import numpy as np
import pytest
import xlsxwriter

import streamdet
from tests.client.commands import at, finished
from tests.daemon.harness import PATIENCE, Daemon, free_port, wait_for
from tests.end_to_end.recipes import block
from tests.machine import run
from tests.plugins.test_mqtt import broker, client, needs_broker

influx = pytest.importorskip("influxdb_client")
START, TAGS = 1_706_745_600, ("flow", "pressure", "temperature")


def date(time):
    return datetime.fromtimestamp(time, UTC).isoformat()


def wait_for_subscriptions(folder, count):
    wait_for(lambda: (folder / "broker.log").read_text().count("Sending SUBACK") >= count)


@needs_broker
def test_one_signal_gives_the_same_decisions_however_it_comes(tmp_path):
    random = np.random.default_rng(0)
    streamdet.fit(random.normal(size=(2000, 3)), window=20, rate=1 / 300, channels=TAGS).save(
        tmp_path / "plant.sdm"
    )
    samples = random.normal(size=(205, 3)).round(3) + 3 * (np.arange(205) >= 150)[:, None]
    times = [START + 300 * row + 86400 * (row >= 70) for row in range(205)]
    rows = [
        (time, dict(zip(TAGS, row, strict=True))) for time, row in zip(times, samples.tolist(), strict=True)
    ]
    singles = [(time, tag, value) for time, values in rows for tag, value in values.items()]

    table = [("time", *TAGS), *((date(time), *values.values()) for time, values in rows)]
    (tmp_path / "wide.csv").write_text("".join(",".join(map(str, row)) + "\n" for row in table))
    (tmp_path / "long.csv").write_text(
        "time,tag,value\n" + "".join(f"{date(t)},{n},{v}\n" for t, n, v in singles)
    )
    with xlsxwriter.Workbook(tmp_path / "book.xlsx") as book:
        sheet = book.add_worksheet()
        for place, row in enumerate(table):
            sheet.write_row(place, 0, row)
    found = {}
    for name in ("wide.csv", "long.csv", "book.xlsx"):
        decisions = map(
            json.loads, run("detect", tmp_path / "plant.sdm", tmp_path / name).stdout.splitlines()
        )
        found[name] = [
            (each["end"], each["decision"], pytest.approx(each["statistic"], 1e-5)) for each in decisions
        ]

    port, http_port = free_port(), free_port()
    config = block("process-data.md", "toml").replace("1883", str(port))
    config += f"""
        [[streams]]
        model = "plant.sdm"
        [[sources]]
        plugin = "mqtt"
        name = "readings"
        options = {{ port = {port}, topic = "gateway/+" }}
        [[sources]]
        plugin = "http"
        options = {{ port = {http_port}, stream_tags = ["machine"] }}
    """
    with broker(tmp_path, port), Daemon(tmp_path, config=config) as daemon:
        wait_for_subscriptions(tmp_path, 2)
        subscriber = daemon.subscriber(topics=["decision"])
        with (
            client(port) as gateway,
            influx.InfluxDBClient(f"http://127.0.0.1:{http_port}", org="a") as database,
        ):
            readings = [{"ts": 1000 * t, "battery": 3} | {n: str(v[n]) for n in TAGS[::-1]} for t, v in rows]
            for start in range(0, len(readings), 7):
                gateway.publish("gateway/readings", json.dumps(readings[start : start + 7]), 1)
            for time, tag, value in singles:
                gateway.publish(f"plant/unit1/{tag}", json.dumps({"time": date(time), "value": value}), 1)
            points = [("lines", time, values) for time, values in rows]
            points += [("unit2", time, {tag: value}) for time, tag, value in singles]
            database.write_api(influx.client.write_api.SYNCHRONOUS).write(
                "any",
                record=[
                    {"measurement": "plc", "tags": {"machine": name}, "fields": values, "time": date(time)}
                    for name, time, values in points
                ],
            )
            finished("send", tmp_path / "long.csv", "--stream", "unit3", *at(daemon))
            events = [subscriber.receive(PATIENCE) for _ in range(5 * 9)]
        assert daemon.metric("rejected_total") == 0
    ends = [20, 40, 60, *range(90, 205, 20)]
    assert [end for end, _, _ in found["wide.csv"]] == ends
    assert {decision for _, decision, _ in found["wide.csv"]} == {"H0", "H1"}
    for stream in ("readings", "unit1", "lines", "unit2", "unit3"):
        own = [event for event in events if event.stream == stream]
        assert [event.time for event in own] == pytest.approx([times[end - 1] for end in ends], abs=0.01)
        for expected in found.values():
            assert [(event.end, event.decision, event.statistic) for event in own] == expected, stream


@needs_broker
@pytest.mark.skipif(not shutil.which("mosquitto_sub"), reason="mosquitto's clients are not installed")
def test_the_recipe_for_a_fleet(tmp_path):
    port, random = free_port(), np.random.default_rng(0)
    check, serve, listen = map(
        shlex.split, block("mqtt-fleet.md", "sh").replace("1883", str(port)).splitlines()
    )
    config = block("mqtt-fleet.md", "toml").replace("1883", str(port))
    (tmp_path / "fleet.toml").write_text(config)
    finished(*check[1:], cwd=tmp_path)
    assert serve == check[:-1]  # The harness runs it, on endpoints of its own.
    [example] = json.loads(block("mqtt-fleet.md", "json"))
    with broker(tmp_path, port), Daemon(tmp_path, config=config) as daemon:
        wait_for_subscriptions(tmp_path, 1)
        with client(port) as gateway:
            for machine, fault in (("pump1", 1), ("pump2", 4)):
                samples = random.normal(size=(7000, 3))
                samples[6300:, 1] *= fault
                readings = [
                    example | {"time": date(START + row / 10), "x": x, "y": str(y), "z": z}
                    for row, (x, y, z) in enumerate(samples.tolist())
                ]
                for start in range(0, 7000, 50):
                    gateway.publish(f"plant/{machine}/vibration", json.dumps(readings[start : start + 50]), 1)
            heard = subprocess.run([*listen, "-C", "1"], capture_output=True, timeout=PATIENCE, check=True)
            daemon.wait_for_metric("decisions_total", 20)
        assert daemon.metric("alarms_total") == 1
    alarm = json.loads(heard.stdout)
    assert (alarm["stream"], alarm["state"], alarm["channels"][0]) == ("pump2", "raised", "y")
    assert START + 630 < alarm["time"] < START + 700
