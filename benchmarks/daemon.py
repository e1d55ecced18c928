"""The daemon's throughput, latency and memory, each beside its baseline, at a usual size and ten times that.

python -m benchmarks.daemon [--only PART...]
"""

import argparse
import functools
import time

import numpy as np

import streamdet
from benchmarks import traffic
from benchmarks.peers import peak_memory
from benchmarks.timing import format_duration, table
from benchmarks.traffic import CHANNELS, RATE, WINDOW, bare, served, take
from streamdet.wire import Message, encode
from tests.daemon.signals import normal

HOLD = 'hold = "1min"'
SPELLINGS = {
    "JSON": {},
    "JSON with `time`": {"keys": ["time"]},
    "JSON with `seq` and `run`": {"keys": ["seq", "run"]},
    "JSON with those and `channels`": {"keys": ["time", "seq", "run", "channels"]},
    "MessagePack": {"encoding": "msgpack"},
    "MessagePack with all four": {"keys": ["time", "seq", "run", "channels"], "encoding": "msgpack"},
    "JSON under `hold`": {"keys": ["time", "channels"], "rule": HOLD},
    "JSON under `hold`, one tag a message": {"keys": ["time", "channels"], "rule": HOLD, "by_tag": True},
}


@functools.cache
def standard_model(reference=1000):
    """Raw features, the Gaussian kernel, n = 100, d = 3, and m = `reference` points, uncompressed."""
    options = {"features": "raw", "scale": "none", "threshold": "bound", "bandwidth": 1.0, "radius": 0.1}
    return streamdet.fit(normal(reference), window=WINDOW, test="np", max_reference=reference, **options)


@functools.cache
def default_model(**options):
    return streamdet.fit(normal(30_000, 1000), window=WINDOW, rate=RATE, channels=CHANNELS, **options)


def single_readings(streams, rule="", encoding="json", by_tag=False, keys=(), rounds=5):
    """Seconds and CPU seconds a message: through the daemon, and through a loop that only decodes."""
    messages, each = traffic.readings(streams, keys, encoding, by_tag), streams * (3 if by_tag else 1)
    windows = max(1, 300_000 // (each * WINDOW))
    count = windows * WINDOW * each
    with served(default_model(), rule) as (_, ours), bare(traffic.decoder(encoding, count)) as limit:
        # One sample more, as a sample under `hold` is complete only when the next begins.
        ours.flood(take(messages, (WINDOW + 1) * each), streams)
        batches = (take(messages, count) for _ in range(rounds))
        turns = [(ours.flood(frames, windows * streams), limit.flood(frames, 1)) for frames in batches]
    return np.min(turns, axis=0) / count


def whole_windows(streams, count=30_000, rounds=7):
    """Seconds and CPU seconds a window: through the daemon, and through `push` in this process."""
    model, messages, blocks = standard_model(), traffic.windows(streams), traffic.fresh_blocks(WINDOW)
    detectors = [model.detector() for _ in range(streams)]

    def pushed(first):
        began, cpu = time.perf_counter(), time.thread_time()
        for number in range(first, first + count):
            detectors[number % streams].push(blocks[number // streams % len(blocks)])
        return time.perf_counter() - began, time.thread_time() - cpu

    with served(model) as (_, link):
        link.flood(take(messages, streams), streams)
        turns = [(link.flood(take(messages, count), count), pushed(turn * count)) for turn in range(rounds)]
    return np.min(turns, axis=0) / count


def latency(streams, rate=1000, rounds=3):
    """The median and the 99th percentile, of the daemon and of a relay. Each round spans a checkpoint."""
    messages = traffic.windows(streams)
    with served(standard_model()) as (_, ours), bare(traffic.RELAY) as relay:
        ours.flood(take(messages, streams), streams)
        batches = (take(messages, 5 * rate) for _ in range(rounds))
        turns = [[link.latencies(frames, rate) for link in (ours, relay)] for frames in batches]
    return np.quantile(turns, [0.5, 0.99], axis=2).min(axis=1).T


def alarm_storm(streams, rounds=3):
    """CPU seconds a stream, for the fewest windows that raise an alarm, and for the same windows healthy.

    The fault is a new tone on one channel. Both sides run until their windows are checkpointed.
    """
    model = default_model()
    tone = np.outer(3 * np.sin(np.arange(20 * WINDOW) * 2 * np.pi * 0.17), [1, 0, 0])
    decisions = model.detector().push(normal(len(tone)) + tone)
    length = next(decision.end for decision in decisions if decision.alarms)

    def send(link, names, seq, seed, fault):
        signals = [normal(length, seed + place) + fault for place in range(streams)]
        frames = [
            encode(Message(name, signal[start : start + WINDOW], seq + start // WINDOW, "run"))
            for start in range(0, length, WINDOW)
            for name, signal in zip(names, signals, strict=True)
        ]
        # The probe asks for a checkpoint, and the ack of its stream tells that this has been written.
        last = seq + length // WINDOW - 1
        ack = f'ack.{names[-1]} {{"stream":"{names[-1]}","run":"run","seq":{last},'
        link.sub.subscribe(ack)
        probe = encode(Message(names[-1], None, last, "run", first=0))
        _, cpu = link.flood([*frames, probe], len(frames) + 1 + streams * bool(np.any(fault)))
        link.sub.unsubscribe(ack)
        return cpu

    turns = []
    for turn in range(rounds):
        names, step = [f"machine{stream}" for stream in range(streams)], length // WINDOW
        with served(model, settings='checkpoint_every = "1h"', topics=("decision.", "alarm.")) as (one, link):
            send(link, names, 0, 10**6, 0)
            healthy = send(link, names, step, turn * streams, 0)
            turns.append((send(link, names, 2 * step, turn * streams, tone[:length]), healthy))
            assert one.metric("alarms_total") == streams
    return np.min(turns, axis=0) / streams


def peak_megabytes(streams, numba, each):
    """After `each` windows of every stream, a checkpoint, a scrape and a look at the live page."""
    with served(standard_model(), env={} if numba else {"STREAMDET_NUMBA": "0"}) as (daemon, link):
        link.flood(take(traffic.windows(streams), each * streams), each * streams)
        written = daemon.metric("checkpoints_total")
        link.push.send(encode(Message("machine0", None, 0, "run", first=0)))
        daemon.wait_for_metric("checkpoints_total", written + 1)
        daemon.get("/")
        return peak_memory(daemon.process.pid) / 1e6


def two_workers(count=2000, rounds=3):
    """How many times the windows of one worker two decide, with m = 10,000."""
    model, messages = standard_model(10_000), traffic.windows(16, each=5)
    with served(model, settings="workers = 1") as (_, one), served(model, settings="workers = 2") as (_, two):
        batches = (take(messages, count) for _ in range(rounds))
        turns = [[link.flood(frames, 5 * count)[0] for link in (one, two)] for frames in batches]
    single, double = np.min(turns, axis=0)
    return single / double


def share(times):
    (ours, _), (limit, _) = times
    return f"{limit / ours:.0%} ({1 / ours:,.0f} a second against {1 / limit:,.0f})"


def multiple(ours, theirs):
    return f"{ours / theirs:.1f}× ({format_duration(ours)} against {format_duration(theirs)})"


def rows():
    """What is measured, against what, the target and the result, in two minutes."""
    traffic.compile_first()
    megabytes = peak_megabytes(1000, True, 100), peak_megabytes(1000, False, 2)
    return [
        (
            "Daemon, one JSON reading a message, 100 streams, state on",
            "a bare pyzmq loop that only decodes them",
            "≥ 25% of its rate",
            share(single_readings(100)),
        ),
        (
            "Daemon, one window a message, 1,000 streams",
            "`push` in process",
            "≥ 80%",
            share(whole_windows(1000)),
        ),
        (
            "Daemon latency at 1,000 messages a second, p99",
            "a bare PULL-to-PUB relay",
            "≤ 3×",
            multiple(*latency(1000)[:, 1]),
        ),
        (
            "2,000 streams raising an alarm at once",
            "the same windows, healthy",
            "≤ 3 times the CPU",
            multiple(*alarm_storm(2000)),
        ),
        (
            "Daemon's peak memory, 1,000 streams",
            "alibi-detect 558 MB, frouros 113 MB",
            "≤ 150 MB; ≤ 70 MB without numba",
            "{:.0f} MB; {:.0f} MB".format(*megabytes),
        ),
    ]


def _rate_table(title, limit, cases):
    lines = ((*case, share(times), *(format_duration(cpu) for cpu in times[:, 1])) for *case, times in cases)
    table(title, ("Message", "Streams", f"Share of {limit}", "CPU a message", f"CPU of {limit}"), lines)


def print_readings():
    cases = (
        (name, f"{streams:,}", single_readings(streams, rounds=3, **spelling))
        for streams in (100, 1000)
        for name, spelling in SPELLINGS.items()
    )
    _rate_table("One reading a message, the default model", "a bare loop", cases)


def print_windows():
    cases = (("MessagePack", f"{streams:,}", whole_windows(streams)) for streams in (1000, 10_000))
    _rate_table("One window a message, the standard case", "`push`", cases)


def print_latency():
    lines = (
        (f"{streams:,}", f"{rate:,}", *(multiple(*pair) for pair in latency(streams, rate).T))
        for streams, rate in ((1000, 1000), (10_000, 1000), (10_000, 10_000))
    )
    table("Latency against a bare relay", ("Streams", "Messages a second", "Median", "p99"), lines)


def print_alarms():
    lines = ((f"{streams:,}", multiple(*alarm_storm(streams, rounds=2))) for streams in (2000, 20_000))
    table("An alarm on every stream, against the same windows healthy", ("Streams", "CPU a stream"), lines)


def print_memory():
    lines = (
        (
            f"{streams:,}",
            f"{peak_megabytes(streams, True, 20):.0f}",
            f"{peak_megabytes(streams, False, 1):.0f}",
        )
        for streams in (1000, 10_000)
    )
    table("Peak memory in MB", ("Streams", "With numba", "Without"), lines)


def print_workers():
    print(f"\nWith m = 10,000, two workers decide {two_workers():.2f} times as many windows as one.")


def main():
    printers = print_readings, print_windows, print_latency, print_alarms, print_memory, print_workers
    parts = {each.__name__.removeprefix("print_"): each for each in printers}
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--only", nargs="+", choices=parts, default=list(parts))
    names = parser.parse_args().only
    traffic.compile_first()
    print("Simulated samples of 3 channels, windows of 100, state on, over TCP on loopback.")
    for name in names:
        parts[name]()


if __name__ == "__main__":
    main()
