"""Simulated readings a second through each source of a real daemon, from the first sent to the last decided.

python -m benchmarks.sources
"""

import contextlib
import http.client
import json
import os
import pty
import tempfile
import time
import tty
from functools import partial
from pathlib import Path

import numpy as np

import streamdet
from tests.client.commands import Started, at
from tests.daemon.harness import Daemon, collect, free_port, wait_for
from tests.plugins.test_mqtt import broker, client

START, WINDOW, BATCH = 1_700_000_000, 100, 1000
CONFIG = """
[[streams]]
match = "tags*"
model = "m.sdm"
hold = "1min"
[[streams]]
model = "m.sdm"
[[sources]]
plugin = "mqtt"
options = {{ port = {broker}, topic = "readings/+", qos = 0 }}
[[sources]]
plugin = "mqtt"
name = "tags"
options = {{ port = {broker}, topic = "tags/+/+", topic_per_tag = true, qos = 0 }}
[[sources]]
plugin = "http"
options = {{ port = {http}, max_bytes_per_second = 1_000_000_000 }}
"""


def batches(rows):
    return (rows[start : start + BATCH] for start in range(0, len(rows), BATCH))


def post(port, path, body):
    with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as link:
        while True:
            link.request("POST", path, body)
            answer = link.getresponse()
            answer.read()
            if answer.status != http.HTTPStatus.SERVICE_UNAVAILABLE:
                return


def line_protocol(port, stream, rows):
    for batch in batches(rows):
        lines = (f"{stream} x={row['x']},y={row['y']},z={row['z']} {row['time']}" for row in batch)
        post(port, "/write?precision=s", "\n".join(lines))


def http_json(port, stream, rows):
    for batch in batches(rows):
        post(port, f"/samples/{stream}", json.dumps(batch))


def mqtt_arrays(gateway, stream, rows):
    for batch in batches(rows):
        gateway.publish(f"readings/{stream}", json.dumps(batch))


def mqtt_tags(gateway, stream, rows):
    for row in rows:
        for tag in "xyz":
            gateway.publish(f"tags/{stream}/{tag}", json.dumps({"time": row["time"], "value": row[tag]}))


def serial_lines(device, _, rows):
    device.writelines(f"{row['x']},{row['y']},{row['z']}\r\n" for row in rows)
    device.flush()


@contextlib.contextmanager
def serial_device(folder, daemon, stream):
    device, port = pty.openpty()
    tty.setraw(port)
    arguments = "send", os.ttyname(port), "--baud", 115200, "--stream", stream, *at(daemon)
    with os.fdopen(device, "w") as file, os.fdopen(port), Started(folder, *arguments) as send:
        send.says("115200 baud")
        time.sleep(0.5)
        yield file


def measure(daemon, title, stream, count, send):
    samples = np.random.default_rng(count).normal(size=(count + 1, 3)).round(4).tolist()
    rows = [{"time": START + place, "x": x, "y": y, "z": z} for place, (x, y, z) in enumerate(samples)]
    subscriber = daemon.subscriber(streams=[stream], topics=["decision"])
    began = time.perf_counter()
    send(stream, rows)
    collect(subscriber, lambda event: event.end == count, timeout=30)
    seconds = time.perf_counter() - began
    print(f"{title:24} {count:7,} samples {seconds:6.2f} s {count / seconds:8,.0f} a second", flush=True)


def main():
    ports = {"broker": free_port(), "http": free_port()}
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        baseline = np.random.default_rng(0).normal(size=(10_000, 3))
        streamdet.fit(baseline, window=WINDOW, rate=1, channels=["x", "y", "z"]).save(folder / "m.sdm")
        stack.enter_context(broker(folder, ports["broker"], "allow_anonymous true\nmax_queued_messages 0"))
        daemon = stack.enter_context(Daemon(folder, config=CONFIG.format(**ports)))
        wait_for(lambda: (folder / "broker.log").read_text().count("Sending SUBACK") == 2)
        gateway = stack.enter_context(client(ports["broker"]))
        ways = {
            "lines": ("HTTP, line protocol", partial(line_protocol, ports["http"])),
            "json": ("HTTP, JSON arrays", partial(http_json, ports["http"])),
            "arrays": ("MQTT, JSON arrays", partial(mqtt_arrays, gateway)),
            "tags": ("MQTT, a topic a tag", partial(mqtt_tags, gateway)),
        }
        for count in (2000, 20_000):
            for name, (title, send) in ways.items():
                measure(daemon, title, f"{name}{count}", count, send)
            with serial_device(folder, daemon, f"serial{count}") as device:
                measure(daemon, "A pseudo-terminal", f"serial{count}", count, partial(serial_lines, device))


if __name__ == "__main__":
    main()
