"""The fast path beside the whole way, on simulated senders of every habit and with every kind of mishap."""

import functools
import json
import random
from collections import Counter

import msgspec
import numpy as np
import pytest

from streamdet.daemon.config.schema import Limits
from streamdet.daemon.workers import commands, messages
from streamdet.daemon.workers.table import StreamTable
from streamdet.detection.detector import Detector
from streamdet.streams.route import Route
from tests.daemon.bench import Bench
from tests.daemon.signals import WINDOW, normal, small_model

START = 1.7e9
# Until a stream's gathered samples are judged, these do not show them.
LAGGING = {"samples", "missing_samples", "unused_readings"}
MISHAPS = [
    {"gap": True},
    {"continues": True},
    {"run": "other"},
    {"seq": 3},
    {"seq": None},
    {"first": 10**6},
    {"time": None},
    {"time": START},
    {"time": 1e15},
    {"sent": -1.0},
    {"rate": 7},
    {"probe": True},
    {"probe": True, "samples": None, "data": None},
    {"samples": []},
    {"samples": [[1.0]]},
    {"samples": [[1.0, 2.0]]},
    {"samples": [[1.0, None, 2.0]]},
    {"samples": [[1.0, float("nan"), 2.0]]},
    {"samples": [[1.0, 2.0, 3.0]] * 2},
    {"channels": ["y", "x", "z"]},
    {"channels": ["spare"], "samples": [[1.0]]},
    {"channels": ["x", "x", "z"]},
    {"channels": None},
    {"in_order": False},
    {"dtype": "<i4"},
    {"dtype": None},
    {"shape": [3, 1]},
]


@functools.cache
def models():
    named = {"channels": ["x", "y", "z"]}
    fitted = {"a": small_model(**named), "b": small_model(rate=None), "c": small_model(hop=7, **named)}
    return {path: model.to_bytes() for path, model in fitted.items()}


def sender(name, chance):
    """The frames of a sensor whose habits are drawn by `chance`."""
    keys = {key for key in ("time", "sent", "seq", "run", "rate", "channels") if chance.random() < 0.55}
    holds, is_binary, is_json = name.startswith("hold"), chance.random() < 0.25, chance.random() < 0.5
    size = 1 if holds else chance.choice([1, 1, 1, 3, 20])
    by_tag, order = holds and chance.random() < 0.6, chance.sample(range(3), 3)
    jitter, period = chance.choice([0, 0, 0.004, 0.2]), chance.choice([0.01, 0.01, 0.01, 0.0115, 0.02])
    digits, trouble = chance.choice([7, 7, 7, 1]), chance.choice([0, 0.002, 0.03])
    if name in ("a1", "a2"):  # So that every script has a regular sender, and one that has mishaps too.
        keys, jitter, period, digits, trouble = keys | {"seq"}, 0, 0.01, 7, 0.03 * (name == "a1")
    if name == "c":  # And one of long messages, whose rate is measured within the fast path.
        keys, size = keys - {"rate"} | {"time"}, 60
    if {"seq", "run"} <= keys and chance.random() < 0.5:
        keys.add("first")
    noise, time, seq, shift = np.random.default_rng(chance.getrandbits(32)), START, 0, 0
    while True:
        shift = 4 - shift if chance.random() < size / 150 else shift
        samples = (noise.normal(size=(size, 3)) + shift).astype("<f4")
        time += size * period + (chance.choice([-9, 0.6, 3600]) if chance.random() < trouble / 3 else 0)
        for columns in [[column] for column in order] if by_tag else [order]:
            seq += 1 + (chance.random() < trouble / 3)
            stamp = round(time + jitter * chance.random(), digits)
            stamp -= period * size * chance.randrange(30) * (chance.random() < trouble / 3)
            known = {"time": stamp, "sent": stamp, "seq": seq, "run": "r", "first": seq, "rate": 100}
            fields = {"stream": name} | {key: known[key] for key in sorted(keys - {"channels"})}
            if holds or "channels" in keys:
                fields["channels"] = ["xyz"[column] for column in columns]
            values = samples[:, columns]
            if is_binary:
                fields |= {"data": values.tobytes(), "shape": values.shape, "dtype": "<f4"}
            else:
                fields["samples"] = values.tolist()
            if chance.random() < trouble:
                fields |= chance.choice(MISHAPS)
            fields = {key: value for key, value in fields.items() if value is not None}
            if not is_json:
                yield msgspec.msgpack.encode(fields)
            else:
                yield msgspec.json.encode(fields) if "data" in fields else json.dumps(fields).encode()


def script(seed):
    chance, clock = random.Random(seed), 1.0
    senders = [sender(name, chance) for name in ("a1", "a2", "b", "c", "hold1", "hold2")]

    def configure(path):
        routes = [Route(f"{each}*", each, 0, None) for each in "abc"]
        routes.append(Route("hold*", path, 0, None, hold=0.5))
        return commands.Configure(START + clock, clock, models(), routes, {}, Limits(), 500)

    yield configure("a")
    for _ in range(250):
        clock += chance.choice([19, 25, 70, 600]) if chance.random() < 0.02 else chance.random() / 10
        clocks, active = (START + clock, clock), chance.sample(senders, 4)
        yield commands.ProcessMessages(*clocks, [next(each) for each in chance.choices(active, k=16)])
        if chance.random() < 0.12:
            yield chance.choice(
                [
                    commands.TakeCheckpoints(*clocks),
                    commands.FindStale(*clocks),
                    commands.QueryStatus(*clocks, ["a1", "a2"], with_history=True),
                    commands.QueryStates(*clocks),
                    commands.PublishStates(*clocks, ("a",)),
                    commands.TapSamples(*clocks, chance.choice([(), (), ("a1 ",)])),
                    configure(chance.choice("aac")),
                ]
            )
    yield commands.TakeCheckpoints(START + clock, clock)


def replies(given):
    """Each reply, and the totals, which are whole after a checkpoint."""
    table, totals = StreamTable(), Counter()
    for command in given:
        reply = table.execute(command)
        totals.update(reply.counts)
        is_whole = isinstance(command, commands.TakeCheckpoints)
        reply.counts = {
            key: count for key, count in totals.items() if count and (is_whole or key not in LAGGING)
        }
        reply.slow = {}
        yield msgspec.msgpack.encode(reply, order="sorted")


@pytest.mark.parametrize("seed", range(4))
def test_the_fast_path_changes_no_reply(seed, monkeypatch):
    given, whole_way = list(script(seed)), []
    to_message = messages.to_message
    monkeypatch.setattr(messages, "to_message", lambda fields: whole_way.append(1) or to_message(fields))
    fast = list(replies(given))
    with_fast_path = len(whole_way)
    monkeypatch.setattr(messages, "open_fast_path", lambda *_: None)
    for ours, expected in zip(fast, replies(given), strict=True):
        assert ours == expected or msgspec.msgpack.decode(ours) == msgspec.msgpack.decode(expected)
    assert with_fast_path < 0.85 * (len(whole_way) - with_fast_path)
    assert msgspec.msgpack.decode(fast[-1])["counts"].keys() >= {"decisions:H0", "decisions:H1", "gaps"}


def test_a_fault_at_a_decision_refuses_only_its_own_message(model, tmp_path, monkeypatch):
    bench, totals, push = Bench(model, tmp_path), Counter(), Detector.push

    def failing(detector, samples, times):
        if push(detector, samples, times):
            raise ZeroDivisionError
        return []

    monkeypatch.setattr(Detector, "push", failing)
    for sample in normal(WINDOW + 5):
        totals.update(bench.send("a", sample[None]).counts)
    assert (totals["messages:accepted"], totals["rejected:internal"]) == (WINDOW + 4, 1)
    assert bench.samples() == {"a": WINDOW + 5}
