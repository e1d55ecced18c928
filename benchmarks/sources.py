"""Simulated readings a second through each source of a daemon.

Single ones are set beside a bare program that only decodes them, and batches beside single ones over ZeroMQ.

python -m benchmarks.sources [--only PART...]
"""

import argparse
import contextlib
import http.client
import itertools
import json
import os
import pty
import tempfile
import textwrap
import time
import tty
from functools import partial
from pathlib import Path

import numpy as np

from benchmarks import traffic
from benchmarks.daemon import HOLD, default_model, share
from benchmarks.timing import format_duration, table
from benchmarks.traffic import CHANNELS, RATE, START, WINDOW, bare, cpu_seconds, served, take
from tests.client.commands import Started, at
from tests.daemon.gateways import broker, client, is_listening
from tests.daemon.harness import free_port, wait_for
from tests.daemon.signals import normal

STREAMS, ROUNDS, BATCH = 10, 3, 1000
# Each bare program decodes with msgspec, or only splits lines, and speaks once after each `count` payloads.
_COUNTING = """
import itertools
counter = itertools.count(1)
def decode(payload):
    msgspec.json.decode(payload) if payload[:1] in b"[{{" else [line.split() for line in payload.splitlines()]
    if next(counter) % {count} == 0:
        send(b"decision.")
"""
_PAHO = """
import paho.mqtt.client as paho
client = paho.Client(paho.CallbackAPIVersion.VERSION2)
client.on_message = lambda _, __, message: decode(message.payload)
client.connect("127.0.0.1", {port})
client.subscribe("bare/#")
client.loop_forever()
"""
_WAITRESS = """
import logging, waitress
logging.disable()
def answer(request, start_response):
    decode(request["wsgi.input"].read())
    start_response("204 No Content", [])
    return [b""]
waitress.serve(answer, host="127.0.0.1", port={port}, threads=1)
"""


def _bare(loop, port, count):
    program = _COUNTING.format(count=count) + loop.format(port=port)
    return bare(traffic.BARE.format(textwrap.indent(program, 8 * " ")))


def _source(plugin, options):
    return f'[[sources]]\nplugin = "{plugin}"\noptions = {{ {options} }}'


def _payloads(write, each):
    """Pairs of a stream's name and what `write` makes of `each` of its readings, for the streams in turn."""
    rows = normal(9973).round(4).tolist()
    for first, stream in ((first, stream) for first in itertools.count(0, each) for stream in range(STREAMS)):
        readings = [
            dict(
                zip(CHANNELS, rows[(place + 97 * stream) % len(rows)], strict=True), time=START + place / RATE
            )
            for place in range(first, first + each)
        ]
        yield from write(f"machine{stream}", readings)


def as_json(stream, readings):
    yield stream, json.dumps(readings if len(readings) > 1 else readings[0])


def as_tags(stream, readings):
    [reading] = readings
    for tag in CHANNELS:
        yield f"{stream}/{tag}", json.dumps({"time": reading["time"], "value": reading[tag]})


def as_lines(stream, readings):
    lines = (f"{stream} x={one['x']},y={one['y']},z={one['z']} {one['time'] * 1000:.0f}" for one in readings)
    yield stream, "\n".join(lines)


@contextlib.contextmanager
def _broker():
    port = free_port()
    settings = "allow_anonymous true\nmax_queued_messages 0\nlog_type subscribe"
    with tempfile.TemporaryDirectory() as folder, broker(Path(folder), port, settings):
        yield port, Path(folder) / "broker.log"


@contextlib.contextmanager
def over_mqtt(write, count):
    """Functions that time `count` payloads: through the daemon, and through a bare paho-mqtt loop.

    Each gives seconds and CPU seconds, up to as many events as it is told.
    """

    def flood(link, prefix, payloads, events):
        def publish(payloads):
            for topic, payload in payloads:
                gateway.publish(f"{prefix}/{topic}", payload)
            gateway.publish("end", qos=1).wait_for_publish()

        return link.flood(payloads, events, publish)

    by_tag = write is as_tags
    with _broker() as (port, log), client(port) as gateway:
        options = f'port = {port}, qos = 0, topic = "ours/#", topic_per_tag = {json.dumps(by_tag)}'
        rule = f"{HOLD if by_tag else ''}\n{_source('mqtt', options)}"
        with served(default_model(), rule) as (_, ours), _bare(_PAHO, port, count) as limit:
            wait_for(lambda: "ours/#" in log.read_text() and "bare/#" in log.read_text())
            yield partial(flood, ours, "ours"), partial(flood, limit, "bare")


@contextlib.contextmanager
def over_http(write, count):
    """The same, with a bare waitress server. Each request waits for the answer to the one before."""

    def post(link, port, payloads, events):
        with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            cpu, began = cpu_seconds(link.process), time.perf_counter()
            for stream, payload in payloads:
                path, status = "/write?precision=ms" if write is as_lines else f"/samples/{stream}", None
                while status != http.HTTPStatus.NO_CONTENT:
                    assert status in (None, http.HTTPStatus.SERVICE_UNAVAILABLE)
                    connection.request("POST", path, payload.encode())
                    with connection.getresponse() as answer:
                        _, status = answer.read(), answer.status
        link.wait(events)
        return time.perf_counter() - began, cpu_seconds(link.process) - cpu

    ports = free_port(), free_port()
    rule = _source("http", f"port = {ports[0]}, max_bytes_per_second = 1_000_000_000")
    with served(default_model(), rule) as (_, ours), _bare(_WAITRESS, ports[1], count) as limit:
        wait_for(lambda: all(map(is_listening, ports)))
        yield partial(post, ours, ports[0]), partial(post, limit, ports[1])


def single_readings(transport, write, samples):
    """Seconds and CPU seconds a sample, through the daemon and through the bare program."""
    payloads, each = _payloads(write, 1), 3 if write is as_tags else 1
    with transport(write, samples * each) as (ours, limit):
        if write is as_tags:  # A sample is complete only when the next begins.
            ours(take(payloads, each * STREAMS), 0)
        rounds = (take(payloads, samples * each) for _ in range(ROUNDS))
        return np.min([(ours(some, samples // WINDOW), limit(some, 1)) for some in rounds], axis=0) / samples


def batches(transport, write, samples):
    """The same in batches, and then singly over ZeroMQ: with the same time and names, and with neither."""
    payloads, events = _payloads(write, BATCH), samples // WINDOW
    spellings = traffic.readings(STREAMS, ("time", "channels")), traffic.readings(STREAMS)
    with (
        transport(write, 1) as (ours, _),
        served(default_model()) as (_, timed),
        served(default_model()) as (_, untimed),
    ):
        sides = (
            (ours, payloads, samples // BATCH),
            *zip((timed.flood, untimed.flood), spellings, [samples] * 2, strict=True),
        )
        turns = [[send(take(source, count), events) for send, source, count in sides] for _ in range(ROUNDS)]
    return np.min(turns, axis=0) / samples


def over_serial(samples):
    """Samples a second from a pseudo-terminal, which has no baud limit, through `streamdet send`."""
    device, port = pty.openpty()
    tty.setraw(port)
    lines = [f"{x},{y},{z}\r\n" for x, y, z in normal(samples + 1).round(4).tolist()]
    with served(default_model()) as (daemon, link), os.fdopen(device, "w") as file, os.fdopen(port):
        arguments = "send", os.ttyname(port), "--baud", 115200, "--stream", "serial", *at(daemon)
        with Started(daemon.folder, *arguments) as send:
            send.says("115200 baud")
            time.sleep(0.5)
            began = time.perf_counter()
            file.writelines(lines)
            file.flush()
            link.wait(samples // WINDOW)
            return samples / (time.perf_counter() - began)


SINGLY = {
    "MQTT, one JSON reading a payload": (over_mqtt, as_json, 3000),
    "MQTT, a topic for each of three tags": (over_mqtt, as_tags, 2000),
    "HTTP, one JSON reading a request": (over_http, as_json, 1000),
    "HTTP, one line of line protocol a request": (over_http, as_lines, 1000),
}
IN_BATCHES = {
    "MQTT, 1,000 JSON readings a payload": (over_mqtt, as_json, 30_000),
    "HTTP, 1,000 JSON readings a request": (over_http, as_json, 30_000),
    "HTTP, 1,000 lines a request": (over_http, as_lines, 30_000),
}


def _measured(measure, ways):
    for title, (transport, write, usual) in ways.items():
        for samples in (usual, 10 * usual):
            yield title, f"{samples:,}", measure(transport, write, samples)


def print_batches():
    header = "Source", "Samples", "Share of ZeroMQ's rate", "Of that without times and names", "CPU a sample"
    lines = (
        (*case, share(times[:2]), share(times[::2]), " against ".join(map(format_duration, times[:2, 1])))
        for *case, times in _measured(batches, IN_BATCHES)
    )
    table("Batches, against the same readings sent singly over ZeroMQ. The target is 100%", header, lines)


def print_singly():
    header = "Source", "Samples", "Share of a bare program", "CPU a sample", "CPU of the bare program"
    cases = _measured(single_readings, SINGLY)
    lines = ((*case, share(times), *map(format_duration, times[:, 1])) for *case, times in cases)
    table("Single readings", header, lines)


def print_serial():
    rates = ((f"{samples:,}", f"{over_serial(samples):,.0f}") for samples in (20_000, 200_000))
    table("`send --baud` on a pseudo-terminal", ("Samples", "A second"), rates)


def main():
    parts = {"batches": print_batches, "singly": print_singly, "serial": print_serial}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    names = parser.parse_args().only
    traffic.compile_first()
    print(f"Three channels, {STREAMS} streams, the default model.")
    for name in names:
        parts[name]()


if __name__ == "__main__":
    main()
