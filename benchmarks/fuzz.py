"""Feed a daemon mutated messages, and its readers mutated files, all under a memory cap.

python -m benchmarks.fuzz --messages 1000000 --files 3000
"""

import argparse
import contextlib
import json
import multiprocessing
import random
import resource
import sys
import tempfile
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import msgspec
import numpy as np
import psutil

from streamdet import Model
from streamdet.daemon.config.schema import Limits
from streamdet.daemon.journal import load_clip, read_events
from streamdet.daemon.storage.database import FILE, Database
from streamdet.daemon.workers import commands
from streamdet.daemon.workers.table import StreamTable
from streamdet.errors import StreamdetError
from streamdet.streams.stream import Stream
from streamdet.wire import Message, encode
from tests.daemon.gateways import HttpGateway, MqttGateway
from tests.daemon.harness import Daemon, collect, wait_for
from tests.daemon.signals import WINDOW, episode, normal, small_model, verdicts

MEMORY_CAP = 600 << 20
# Half of the victims learn, from whatever reaches them.
CONFIG = """
[[streams]]
match = "victim1?"
learn = 2000
fit = { window = 20, rate = 100, features = "raw", max_reference = 64 }
[[streams]]
match = "tags*"
model = "tags.sdm"
hold = "10s"
"""
KEYS = (
    "stream",
    "samples",
    "data",
    "shape",
    "dtype",
    "seq",
    "run",
    "first",
    "time",
    "sent",
    "gap",
    "probe",
    "rate",
    "continues",
    "x",
)
ODD = [
    None,
    True,
    -1,
    0,
    1,
    2**31,
    2**63 - 2,
    2**64 - 1,
    -(2**63),
    1e308,
    -1e308,
    5e-324,
    float("nan"),
    float("inf"),
]
ODD += [
    "",
    " ",
    "a b",
    "\0",
    "\x1b[2J",
    "../x",
    "<script>",
    "é" * 128,
    "x" * 129,
    "<f4",
    ">f8",
    "|O",
    {},
    {"a": 1},
]
ODD += [
    [],
    [[]],
    [[[1]]],
    [1, 2, 3],
    [[1], [1, 2]],
    [["1", 2, 3]],
    [[None] * 3] * WINDOW,
    [[1e308, -1e308, 0]] * WINDOW,
]
ODD += [[0, 3], [3, 0], [2**62, 4], [2**32, 2**32], [-1, 3], [[0] * 2000]]
HUGE = (b"\xdd\xff\xff\xff\xff", b"\xdf\xff\xff\xff\xff", b"\xc6\xff\xff\xff\xff", b"\xdb\x7f\xff\xff\xff")
BOMBS = [
    b"",
    b"{" * 50_000,
    b'{"stream":"victim","x":' + b"[" * 200_000,
    b'{"stream":"victim","NaN":' + b"[" * 200_000,
    b'{"stream":"victim","samples":[[' + b"9" * 100_000 + b",1,1]]}",
    b'{"stream":"\\ud800","samples":[[NaN,1,1]]}',
    b"\x82\xa6stream\xa6victim\xa1x" + b"\x91" * 200_000,
    b"\x82\xa6stream\xa6victim\xa7samples" + HUGE[0] * 3,
    b"\x82\xa6stream\xa6victim\xa7samples\xdd\x00\x0f\x00\x00" + b"\x90" * 0xF0000,
    b"\0" * (2 << 20),
]


def mutate(content, chance):
    """`content` with a few bytes changed, cut, doubled or put in."""
    content = bytearray(content)
    for _ in range(chance.choice([1, 1, 2, 8])):
        # Headers matter most, and are a small part of the whole.
        at = chance.randrange(1 + min(len(content), chance.choice([128, 1 << 30])))
        size = chance.choice([1, 1, 4, 64])
        match chance.randrange(8):
            case 0:
                del content[at:]
            case 1:
                del content[at : at + size]
            case 2:
                content[at:at] = content[at : at + size]
            case 3:
                content[at : at + 5] = chance.choice(HUGE)
            case _:
                content[at : at + size] = chance.randbytes(size)
    return bytes(content)


def fuzzed_message(chance):
    if chance.random() < 0.0005:
        return chance.choice(BOMBS)
    seq = chance.randrange(6)
    fields = {"stream": f"victim{chance.randrange(20)}", "seq": seq, "run": chance.choice("abcdefg")}
    if chance.random() < 0.5:
        fields |= {"first": chance.randint(0, seq), "time": 1e9}
    elif chance.random() < 0.5:
        fields = {
            "stream": fields["stream"],
            "time": 1e9 + chance.randrange(-30, 300) * chance.choice([0.1, 60]),
        }
    packed = chance.random() < 0.6
    if packed and chance.random() < 0.7:
        dtype = chance.choice(["<f4", "<f8", "<i2", "<i4"])
        fields |= {"data": chance.randbytes(30 * int(dtype[2])), "shape": [10, 3], "dtype": dtype}
    else:
        fields["samples"] = [[0.5, -1, 2e-3]] * 7
    by_field = chance.random() < 0.5
    for _ in range(by_field * chance.randint(1, 2)):
        key = chance.choice(KEYS)
        fields[key] = chance.choice(ODD)
        if chance.random() < 0.2:
            del fields[key]
    frame = msgspec.msgpack.encode(fields) if packed else json.dumps(fields).encode()
    return frame if by_field else mutate(frame, chance)


def fuzzed_readings(chance, as_lines):
    """What gateways send, for streams under `hold`, at times that go back and forth."""
    name, time = f"tags{chance.randrange(3)}", 10**9 + chance.randrange(200)
    values = {
        key: chance.choice(ODD) if chance.random() < 0.1 else chance.random()
        for key in chance.sample("xyzw", 2)
    }
    fields = ",".join(f"{key}={value}" for key, value in values.items())
    text = (
        f"{name} {fields} {time}" if as_lines else json.dumps([values | {"stream": name, "time": time}] * 2)
    )
    return mutate(text.encode(), chance) if chance.random() < 0.3 else text.encode()


def fuzz_messages(count, folder, seed=0, workers=1):
    """Figures for `count` fuzzed messages, among which a healthy stream must notice nothing.

    Of each hundred, two more go through a broker, and two over HTTP.
    """
    chance, model = random.Random(seed), small_model()
    model.save(folder / "model.sdm")
    healthy = normal(WINDOW * (count // 100))
    wrapper = ["prlimit", f"--data={MEMORY_CAP}"]
    small_model(channels=["x", "y", "z"]).save(folder / "tags.sdm")
    with (
        MqttGateway(folder) as mqtt,
        HttpGateway(folder) as http,
        Daemon(
            folder,
            folder / "model.sdm",
            CONFIG + mqtt.config() + http.config(),
            ["--workers", workers],
            wrapper=wrapper,
        ) as daemon,
    ):
        mqtt.wait()
        answers = Counter()
        subscriber, socket = daemon.subscriber(streams=["healthy"], topics=["decision"]), daemon.socket()
        process, peak = psutil.Process(daemon.process.pid), 0
        for seq, window in enumerate(np.split(healthy, count // 100)):
            socket.send(encode(Message("healthy", window, seq)))
            for _ in range(100):
                socket.send(fuzzed_message(chance))
            mqtt.send("victim", [fuzzed_message(chance), fuzzed_readings(chance, as_lines=False)])
            answers[http.post("/samples/victim", fuzzed_message(chance))] += 1
            answers[http.post("/write?precision=s", fuzzed_readings(chance, as_lines=True))] += 1
            peak = max(peak, process.memory_info().rss)
        events = collect(subscriber, lambda event: event.end == len(healthy))
        sent = 101 * (count // 100)
        mqtt.send("last", [b"[[0, 0, 0]]"])
        wait_for(lambda: '"last"' in daemon.get("/status?match=last"), "the broker's last message")
        wait_for(lambda: daemon.metric("received_total") - daemon.metric("plugin_events_total") >= sent)
        wait_for(lambda: daemon.metric("lag_seconds") == 0)
        metric = daemon.metrics()
        daemon.status()
        status = daemon.stop()
        return {
            "fuzzed messages": sent - count // 100,
            "more through MQTT and HTTP": 4 * (count // 100),
            "refused": int(metric("rejected_total")),
            "peak of the main process, MB": peak // 10**6,
            "fits": int(metric("fits_total")),
            "log lines": len(daemon.logs()),
            "wrong: uncounted": int(
                metric("received_total") - metric("messages_total") - metric("rejected_total")
            ),
            "wrong: internal errors": int(metric("rejected_total", reason="internal")),
            "wrong: faults after a wait": len(daemon.logs("rejected_internal")),
            "wrong: sources failed": int(metric("plugin_events_total", outcome="failed")),
            "wrong: answers of HTTP": sum(answers.values()) - answers[204] - answers[400],
            "wrong: storage errors": int(metric("storage_errors_total")),
            "wrong: workers died": int(metric("worker_restarts_total")),
            "wrong: healthy stream changed": int(
                verdicts(events) != verdicts(model.detector().push(healthy))
            ),
            "wrong: exit status": status,
        }


def _table(content):
    table = StreamTable()
    table.execute(
        commands.Configure(0, 0, {"m": content}, [commands.Route("*", "m", 0, 60)], {}, Limits(), 1e6)
    )
    return table


def _feed(table, samples):
    frames = [encode(Message(f"machine{index}", samples, time=1.0)) for index in range(20)]
    changes = table.execute(commands.ProcessMessages(0.0, 0.0, frames)).changes
    changes.update(table.execute(commands.TakeCheckpoints(0, 0)).changes)
    return changes


def _fuzz_files(count, folder, seed):
    resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_CAP, MEMORY_CAP))
    content = (folder / "model.sdm").read_bytes()
    chance, model = random.Random(seed), Model.from_bytes(content)
    store, changes = Database(folder), _feed(_table(content), episode()[:-7])
    store.write(changes, Limits())
    store.close()
    database, snapshot = (folder / FILE).read_bytes(), changes.checkpoints["machine0"].snapshot
    sound = {name: saved.snapshot for name, saved in changes.checkpoints.items()}

    def read_model():
        return Model.from_bytes(mutate(content, chance)).fingerprint == model.fingerprint

    def read_snapshot():
        stream = Stream("machine0", model)
        stream.restore(mutate(snapshot, chance), 0)
        return stream.snapshot() == snapshot

    def read_database():
        with tempfile.TemporaryDirectory(dir=folder) as name:
            (Path(name) / FILE).write_bytes(mutate(database, chance))
            store, table = Database(Path(name)), _table(content)
            try:
                saved = store.load().checkpoints
                table.execute(commands.Restore(0, 0, saved))
                store.write(_feed(table, normal(WINDOW)), Limits())
            finally:
                store.close()
            with contextlib.suppress(StreamdetError):
                for event in read_events(Path(name), last=1):
                    load_clip(Path(name), event.id)
        return all(sound.get(name) == record.snapshot for name, record in saved.items())

    figures, slowest = Counter({"wrong: files misread": 0}), 0
    for kind, read in (("models", read_model), ("snapshots", read_snapshot), ("databases", read_database)):
        for _ in range(count // 3):
            began = time.perf_counter()
            try:
                figures[f"{kind} read or repaired" if read() else "wrong: files misread"] += 1
            except StreamdetError:
                figures[f"{kind} refused"] += 1
            slowest = max(slowest, time.perf_counter() - began)
    return dict(sorted(figures.items())) | {"slowest file, ms": round(1000 * slowest)}


def fuzz_files(count, folder, seed=0):
    """Figures for `count` fuzzed files. Any error but the product's own is raised."""
    small_model().save(folder / "model.sdm")
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as capped:
        return capped.submit(_fuzz_files, count, folder, seed).result()


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--messages", type=int, default=300_000)
    parser.add_argument("--files", type=int, default=1500)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = {"memory cap, MB": MEMORY_CAP // 10**6}
        figures |= fuzz_messages(arguments.messages, Path(folder), arguments.seed, arguments.workers)
        figures |= fuzz_files(arguments.files, Path(folder), arguments.seed)
    for name, count in figures.items():
        print(f"{name:<32}{count:>12,}")
    sys.exit(any(count for name, count in figures.items() if name.startswith("wrong")))


if __name__ == "__main__":
    main()
