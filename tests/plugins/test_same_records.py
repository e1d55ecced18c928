"""The same simulated records mean the same as JSON Lines, over MQTT and over HTTP."""

import json
import random
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import numpy as np
import pytest

from streamdet.recordings import read
from streamdet.wire import decode
from tests.daemon.gateways import broker, client, needs_broker
from tests.daemon.harness import free_port, wait_for
from tests.plugins.test_http import listening

mqtt = pytest.importorskip("streamdet_plugins.mqtt")
START, COUNT = 1706792400, 30
NAMES = ["flow", "Head", "temp_c", "current", "speed", "air_quality"]
QUALITIES = [
    ("quality", "Good", "Bad"),
    ("QUALITY", "GOOD", "bad_sensor"),
    (
        "Quality",
        "The operation succeeded. StatusGood (0x0)",
        "It failed. StatusBadSensorFailure (0x808C0000)",
    ),
    ("quality", 192, 0),
    ("quality", "Good", "Uncertain_LastUsableValue"),
    ("q", True, False),
    ("Validity", 1, 0),
    ("StatusCode", 0, 0x808C0000),
]
STAMPS = [
    int,
    lambda time: int(time * 1000),
    lambda time: str(int(time) * 10**9),
    lambda time: datetime.fromtimestamp(time, UTC).isoformat(),
    lambda time: f"{datetime.fromtimestamp(time, UTC):%Y-%m-%d %H:%M:%S}",
]


class Gateway:
    """Its `payloads` are in one shape that was drawn at random, and `expected` has what they stand for."""

    def __init__(self, seed):
        draw = self._random = random.Random(seed)
        self._names, self._stamp = draw.sample(NAMES, draw.randint(2, 4)), draw.choice(STAMPS)
        self._clock = draw.choice(["time", "Timestamp", "ts", "datetime", "t", "received_at"])
        self._quality, self._is_quoted = draw.choice(QUALITIES), draw.random() < 0.3
        self._shape = draw.choice([self._flat, self._wrapped, self._own_qualities, self._tags, self._capture])
        self._wrapper = draw.choice(["values", "fields", "Payload"])
        self._list = draw.choice(
            [("values", "id", "v"), ("metrics", "name", "value"), ("data", "tag", "val")]
        )
        self._has_extras, self.expected = draw.random() < 0.5, {}
        self.payloads = [json.dumps(self._shape(START + 10 * step)).encode() for step in range(COUNT)]

    def _mark(self, time):
        is_bad = time > START and self._random.random() < 0.15
        return is_bad, {self._quality[0]: self._quality[1 + is_bad]}

    def _value(self, time, name, is_bad):
        value = round(self._random.uniform(1, 99), 2) + 0.001
        fault = (
            self._random.choice([None, "ERR", "unavailable"])
            if time > START + 30 and self._random.random() < 0.1
            else value
        )
        self.expected[time, name] = value if fault == value and not is_bad else None
        return str(value) if fault == value and self._is_quoted else fault

    def _readings(self, time, is_bad):
        found = {name: self._value(time, name, is_bad) for name in self._names}
        if self._has_extras:
            is_on = self._random.random() < 0.5
            found |= {"state": "ON" if is_on else "OFF", "raw": self._random.choice(["03E9", "0123", "0A1F"])}
            found["acc"] = [self._value(time, f"acc.{place}", is_bad) for place in range(3)]
            self.expected[time, "state"] = None if is_bad else float(is_on)
        return found

    def _envelope(self, time):
        return {
            self._clock: self._stamp(time),
            "MessageId": str(time - START),
            "seq": time - START,
            "site": "hall",
        }

    def _flat(self, time):
        is_bad, mark = self._mark(time)
        return self._envelope(time) | self._readings(time, is_bad) | mark

    def _wrapped(self, time):
        is_bad, mark = self._mark(time)
        inner = {self._clock: self._stamp(time), self._wrapper: self._readings(time, is_bad)} | mark
        return {"PublisherId": 7, "Messages": [inner]} if self._is_quoted else inner

    def _own_qualities(self, time):
        marks = {name: self._mark(time) for name in self._names}
        return self._envelope(time) | {
            name: {"Value": self._value(time, name, is_bad)} | mark for name, (is_bad, mark) in marks.items()
        }

    def _tags(self, time):
        (key, tag, value), marks = self._list, {name: self._mark(time) for name in self._names}
        own = {"t": self._stamp(time)} if self._has_extras else {}
        items = [
            {tag: name, value: self._value(time, name, bad)} | mark | own
            for name, (bad, mark) in marks.items()
        ]
        return self._envelope(time + 3 * self._has_extras) | {key: items}

    def _capture(self, time):
        is_bad, mark = self._mark(time)
        times = [time + place / 2 for place in range(20)]
        arrays = {name: [self._value(each, name, is_bad) for each in times] for name in self._names}
        return self._envelope(time) | {"rate": 2, "battery": 3.6} | arrays | mark


def cells(times, names, rows):
    return {
        (round(time, 3), name): None if np.isnan(value) else value
        for time, row in zip(times, rows.tolist(), strict=True)
        for name, value in zip(names, row, strict=True)
    }


def cells_of(messages):
    found = {}
    for each in messages:
        found |= cells(
            each.time + np.arange(len(each.samples)) / (each.rate or 1), each.channels, each.samples
        )
    return found


def compare(seed, folder, sensor):
    gateway, delivered, stopping = Gateway(seed), [], threading.Event()
    (path := folder / f"{seed}.jsonl").write_bytes(b"\n".join(gateway.payloads))
    recording = read(path)
    (piece,) = recording.pieces
    assert cells(piece.times.tolist(), recording.layout.channels, piece.samples) == gateway.expected, seed
    with ThreadPoolExecutor() as threads:
        threads.submit(mqtt.MqttSource(port=sensor.port, topic=f"{seed}/+").run, delivered.append, stopping)
        try:
            with listening() as http:
                assert {http.post("/samples/a%20b", each)[0] for each in gateway.payloads} == {204}
            wait_for(lambda: f"\t{seed}/+ (QoS 1)" in (folder / "broker.log").read_text())
            for payload in gateway.payloads:
                sensor.publish(f"{seed}/a b", payload, 1)
            wait_for(lambda: len(delivered) == COUNT)
        finally:
            stopping.set()
    for messages in (http.messages, [*map(decode, delivered)]):
        assert cells_of(messages) == gateway.expected, seed
        assert {each.stream for each in messages} == {"a_b"}


@needs_broker
def test_a_file_mqtt_and_http_give_the_same_channels_times_and_missing_values(tmp_path):
    port = free_port()
    # Side by side, as most of the time goes on waiting for sources to start and stop.
    with broker(tmp_path, port), client(port) as sensor, ThreadPoolExecutor(8) as threads:
        list(threads.map(lambda seed: compare(seed, tmp_path, sensor), range(60)))
