"""Simulated readings mean the same in batches as singly: as messages, and in all that a worker replies."""

import json
import random
import re
from collections import Counter
from datetime import UTC, datetime

import msgspec
import numpy as np
import pytest
from msgspec.structs import replace

from benchmarks.fuzz import mutate
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.workers import commands
from streamdet.daemon.workers.table import StreamTable
from streamdet.errors import InputError
from streamdet.wire import decode
from streamdet.wire.bundles import messages_in, unbundled
from streamdet.wire.payloads import PayloadReader
from tests.streams.test_order import model_at

START = 1_706_792_400
STAMPS = [float, lambda time: round(time * 1000), lambda time: datetime.fromtimestamp(time, UTC).isoformat()]
QUALITIES = [
    {},
    {"quality": ["Fine", "Good", "Good", "Good", "Good", "Bad"]},
    {"Quality": ["It succeeded, StatusGood (0x0)"] * 9 + ["StatusBad (0x808C0000)"]},
    {"x_quality": [192] * 9 + [0]},
    {"q": [True] * 9 + [False]},
]
ODD_VALUES = [None, "ERR", "03E9", "0123", "2.5", "ON", 3, -0.0, True, 10**19, "a, b=1 c"]
BAD_LINES = [
    "",
    "# a x=1",
    "a",
    "a x=one",
    "a x=1,",
    "a x=1e 5",
    f"a x=1 {'9' * 19}",
    'a x="',
    "a\0 x=1",
    " a x=1\r",
]


def readings(chance, count):
    """Triples of a stream, a time and fields, from a gateway whose habits and mishaps are drawn at random."""
    streams = chance.sample(["a", "b", "hold1", "hold2"], chance.choice([1, 1, 4]))
    trouble, qualities = chance.choice([0, 0.003, 0.03]), chance.choice(QUALITIES)
    extras, is_whole = chance.choice([{}, {}, {"site": "hall 1"}, {"device": "plc"}]), chance.random() < 0.2
    time, given = START, []
    while len(given) < count:
        time += 1 + (chance.choice([2, 600]) if chance.random() < trouble else 0)
        shift = 60 * (count / 3 < len(given) < count / 2)
        for stream in streams:
            for names in "xyz" if stream == "hold2" else ["xyz"]:
                fields = {name: round(chance.gauss(shift, 1), 3) for name in names} | extras
                fields |= {"seq": len(given), "n": chance.randrange(9)} if is_whole else {}
                fields |= {
                    key: chance.choice(values) if given else values[0] for key, values in qualities.items()
                }
                if chance.random() < trouble:
                    fields[chance.choice([*fields, "gap"])] = chance.choice(ODD_VALUES)
                given.append((stream, time, fields))
                if chance.random() < trouble:  # One comes late, and one twice.
                    given.insert(-chance.randrange(2, 60), given.pop())
                    given.append(chance.choice(given[-50:]))
    return given


def as_records(chance, given):
    stamp, is_timed = chance.choice(STAMPS), chance.random() < 0.85
    return [
        {"stream": name} | ({"ts": stamp(time)} if is_timed else {}) | fields for name, time, fields in given
    ]


def as_lines(chance, given, ticks):
    def spelt(value):
        return f"{value}i" if type(value) is int else json.dumps(value).removesuffix(".0")

    is_timed, lines = chance.random() < 0.85, []
    for stream, time, fields in given:
        listed = ",".join(f"{key}={spelt(value)}" for key, value in fields.items())
        lines.append(f"plc,hall=A\\ 1,machine={stream} {listed}" + f" {time * ticks + ticks // 7}" * is_timed)
        if chance.random() < 0.01:
            lines.append(chance.choice(BAD_LINES).replace("a", "plc,machine=a"))
    return lines


def cut(chance, items):
    start = 0
    while start < len(items):
        yield items[start : (start := start + chance.choice([3, 40, 300]))]


def encoded(messages):
    return [each if isinstance(each, bytes) else msgspec.msgpack.encode(each) for each in messages]


def assert_alike(batched, singly):
    """Each stream gets the messages that it would get singly, and bundling them changes no reply."""
    apart = [message for each in encoded(batched) for message in unbundled(each)]
    by_stream = (sorted(map(decode, each), key=lambda one: one.stream) for each in (apart, encoded(singly)))
    for ours, expected in zip(*by_stream, strict=True):
        assert ours.samples.tobytes() == expected.samples.tobytes()
        assert replace(ours, samples=None, sent=None) == replace(expected, samples=None)
    assert replies(batched) == replies(apart)


def replies(messages):
    table, clocks = StreamTable(), (START + 10**6, 1)
    routes = [commands.Route("hold*", "m", 0, None, hold=30), commands.Route("*", "m", 0, None)]
    table.execute(commands.Configure(*clocks, {"m": model_at(1.0).to_bytes()}, routes, {}, Limits(), 500))
    both = [table.execute(commands.ProcessMessages(*clocks, encoded(messages)))]
    both.append(table.execute(commands.TakeCheckpoints(*clocks)))
    counts = sum((Counter(reply.counts) for reply in both), Counter(received=len(messages)))
    return counts, [
        msgspec.msgpack.encode(replace(reply, counts={}, slow={}), order="sorted") for reply in both
    ]


def share_short_cut(messages):
    count = sum(messages_in(each) for each in messages if isinstance(each, bytes))
    return count / (count + sum(isinstance(each, dict) for each in messages))


def test_json():
    shares = []
    for seed in range(16):
        chance = random.Random(seed)
        options = chance.choice([{}, {}, {"fields": ["x", "y", "z"]}])
        ours, theirs = (PayloadReader(dict(options), lambda _: None) for _ in range(2))
        batched, singly = [], []
        for batch in cut(chance, as_records(chance, readings(chance, 700))):
            try:
                expected = [each for record in batch for each in theirs.read(json.dumps(record).encode())]
            except InputError as error:  # A payload is taken whole or not at all.
                with pytest.raises(InputError, match=re.escape(str(error))):
                    ours.read(json.dumps(batch).encode())
            else:
                batched += ours.read(json.dumps(batch).encode())
                singly += expected
        if singly:
            assert_alike(batched, singly)
            shares.append(share_short_cut(batched))
    assert np.mean(shares) > 0.25


def test_line_protocol():
    shares = []
    for seed in range(16):
        chance = random.Random(seed)
        precision, ticks = chance.choice([("s", 1), ("ms", 1000), ("ns", 10**9), ("auto", 10**6)])
        ours, theirs = (PayloadReader({"stream_tags": ["machine"]}, lambda _: None) for _ in range(2))
        batched, singly = [], []
        for batch in cut(chance, as_lines(chance, readings(chance, 700), ticks)):
            messages, causes, others = ours.read_lines("\n".join(batch).encode(), precision)
            alone = [theirs.read_lines(line.encode(), precision) for line in batch]
            expected = [f"line {at}{cause[6:]}" for at, (_, own, _) in enumerate(alone, 1) for cause in own]
            assert (causes, others) == (expected, [why for *_, own in alone for why in own]), seed
            batched += messages
            singly += [message for own, *_ in alone for message in own]
        assert_alike(batched, singly)
        shares.append(share_short_cut(batched))
    assert np.mean(shares) > 0.25


def test_a_damaged_bundle_is_counted_and_causes_no_internal_error():
    reader, chance = PayloadReader({}, print), random.Random(0)
    payload = json.dumps([{"time": START + at, "x": at, "y": 1, "z": 2} for at in range(50)]).encode()
    *_, bundle = reader.read(payload, "a") + reader.read(payload, "a")
    assert messages_in(bundle) > 1
    counts, _ = replies([mutate(bundle, chance) for _ in range(300)])
    assert counts["received"] == sum(
        n for key, n in counts.items() if key.startswith(("messages", "rejected"))
    )
    assert not counts["rejected:internal"]
