"""The daemon's throughput, latency, memory and scaling over workers, each beside its baseline.

python -m benchmarks.daemon
"""

import argparse
import contextlib
import select
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import zmq

import streamdet
from benchmarks.peers import peak_memory
from streamdet.wire import Message, encode
from tests.daemon.harness import Daemon, free_port
from tests.daemon.signals import normal

WINDOW = 100
RELAY = """
import sys, zmq
context = zmq.Context()
incoming, outgoing = context.socket(zmq.PULL), context.socket(zmq.XPUB)
incoming.bind(sys.argv[1])
outgoing.sndhwm = 20_000
outgoing.bind(sys.argv[2])
outgoing.send(outgoing.recv()[1:])
while True:
    outgoing.send(b"decision." + incoming.recv()[:140])
"""


def standard_model(reference=1000):
    """Raw features, the Gaussian kernel, n = 100, d = 3, and m = `reference` points, uncompressed."""
    options = {"features": "raw", "scale": "none", "threshold": "bound", "bandwidth": 1.0, "radius": 0.1}
    return streamdet.fit(normal(reference), window=WINDOW, test="np", max_reference=reference, **options)


def fresh_blocks(length):
    """Blocks to send in turn, as one that came again and again would read as a broken sensor."""
    return [normal(length, seed).astype("<f4") for seed in range(97)]


class Traffic:
    """Numbered messages of simulated samples for each stream in turn, and sockets to time them through."""

    def __init__(self, ingest, publish, streams, windows_per_message=1):
        self._streams, self._each, self._count = streams, windows_per_message, 0
        self._blocks = fresh_blocks(WINDOW * windows_per_message)
        self.push, self.sub = (zmq.Context.instance().socket(kind) for kind in (zmq.PUSH, zmq.SUB))
        for socket, endpoint in ((self.push, ingest), (self.sub, publish)):
            socket.linger, socket.hwm, socket.rcvtimeo = 0, 0, 60_000
            socket.connect(endpoint)

    def _frames(self, count):
        numbers, self._count = range(self._count, self._count + count), self._count + count
        return [
            encode(Message(f"machine{stream}", self._blocks[seq % len(self._blocks)], seq, "run"))
            for seq, stream in (divmod(number, self._streams) for number in numbers)
        ]

    def rate(self, count):
        """Windows a second, flat out. It fails unless every decision arrives."""
        frames, began = self._frames(count), time.perf_counter()
        ahead = 4000 // self._each
        for frame in frames[:ahead]:
            self.push.send(frame)
        # In blocks, and asleep between them, to leave the cores to the daemon.
        for start in range(0, count, 200):
            block = min(200, count - start) * self._each
            for _ in range(block):
                if not self.sub.get(zmq.EVENTS) and count - start > 400:
                    time.sleep(0.005)
                self.sub.recv()
            for frame in frames[start + ahead : start + ahead + 200]:
                self.push.send(frame)
        return count * self._each / (time.perf_counter() - began)

    def latencies(self, rate, seconds):
        """Milliseconds from each send, at an even `rate`, to its decision."""
        frames, sent, received = self._frames(int(rate * seconds)), [], []
        began = time.perf_counter()
        while len(received) < len(frames):
            now = time.perf_counter()
            if len(sent) < len(frames) and now - began >= len(sent) / rate:
                sent.append(now)
                self.push.send(frames[len(sent) - 1])
            elif len(sent) == len(frames) or self.sub.get(zmq.EVENTS):
                self.sub.recv()
                received.append(time.perf_counter())
            else:
                # Spinning would take one of the cores that the daemon needs.
                select.select([self.sub], [], [], max(0, began + len(sent) / rate - now))
        return 1000 * (np.array(received) - sent)

    def close(self):
        self.push.close()
        self.sub.close()


@contextlib.contextmanager
def served(model, streams, windows_per_message=1, **options):
    with tempfile.TemporaryDirectory() as folder:
        model.save(path := Path(folder) / "model.sdm")
        with (
            Daemon(folder, path, tcp=True, **options) as daemon,
            contextlib.closing(
                Traffic(daemon.ingest, daemon.publish, streams, windows_per_message)
            ) as traffic,
        ):
            traffic.sub.subscribe("decision.")
            traffic.sub.subscribe("welcome.benchmark ")
            traffic.sub.recv()
            traffic.rate(streams)
            yield daemon, traffic


@contextlib.contextmanager
def relayed(streams):
    endpoints = [f"tcp://127.0.0.1:{free_port()}" for _ in range(2)]
    with subprocess.Popen([sys.executable, "-c", RELAY, *endpoints]) as relay:
        try:
            with contextlib.closing(Traffic(*endpoints, streams)) as traffic:
                traffic.sub.subscribe("decision.")
                traffic.sub.recv()
                yield traffic
        finally:
            relay.kill()


def push_rate(model, streams, count):
    detectors, blocks = [model.detector() for _ in range(streams)], fresh_blocks(WINDOW)
    began = time.perf_counter()
    for number in range(count):
        detectors[number % streams].push(blocks[number // streams % len(blocks)])
    return count / (time.perf_counter() - began)


def peak_megabytes(daemon):
    return peak_memory(daemon.process.pid) / 1e6


def single(streams, seconds):
    model = standard_model()
    count = int(seconds / 3 * push_rate(model, streams, 5000))
    with served(model, streams) as (daemon, traffic):
        turns = [(push_rate(model, streams, count), traffic.rate(count)) for _ in range(3)]
        alone, through = np.median(turns, axis=0)
        print(f"push in process       {alone:9,.0f} windows/s")
        print(f"daemon, state on      {through:9,.0f} windows/s  {through / alone:.0%} (target: 50% or more)")
        ours = traffic.latencies(through / 2, seconds)
        daemon.get("/metrics")
        peak, began = peak_megabytes(daemon), time.perf_counter()
        traffic.sub.close()
        daemon.stop()
        print(f"SIGTERM to exit       {time.perf_counter() - began:9.2f} s (target: 2 or less)")
    with relayed(streams) as traffic:
        bare = traffic.latencies(through / 2, seconds)
    print(f"latency at half load, {through / 2:,.0f} messages/s")
    for name, values in (("bare relay", bare), ("daemon", ours)):
        print(f"{name:<22}p50 {np.median(values):.3f} ms, p99 {np.quantile(values, 0.99):.3f} ms")
    print(
        f"p99 against the relay {np.quantile(ours, 0.99) / np.quantile(bare, 0.99):9.2f}× (target: 3 or less)"
    )
    print(f"peak memory           {peak:9.0f} MB (target: 200 or less)")
    with served(model, streams, env={"STREAMDET_NUMBA": "0"}) as (daemon, traffic):
        rate = traffic.rate(streams)
        daemon.get("/metrics")
        peak = peak_megabytes(daemon)
    print(f"  with numba off      {peak:9.0f} MB (target: 70 or less), at {rate:,.0f} windows/s")


def scaling(seconds):
    model = standard_model(reference=10_000)
    count = int(seconds / 3 * push_rate(model, 1, 500) / 5)
    with (
        served(model, 16, 5, options=["--workers", 1]) as (_, one),
        served(model, 16, 5, options=["--workers", 2]) as (_, two),
    ):
        single, double = np.median([(one.rate(count), two.rate(2 * count)) for _ in range(3)], axis=0)
    print(f"m = 10,000, 1 worker  {single:9,.0f} windows/s")
    print(f"            2 workers {double:9,.0f} windows/s  {double / single:.2f}× (target: 1.6 or more)")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--streams", type=int, default=1000)
    parser.add_argument("--seconds", type=float, default=8, help="roughly, for each measurement")
    arguments = parser.parse_args()
    print(f"{arguments.streams:,} streams, one window of {WINDOW} × 3 a message, over TCP on loopback")
    single(arguments.streams, arguments.seconds)
    scaling(arguments.seconds)


if __name__ == "__main__":
    main()
