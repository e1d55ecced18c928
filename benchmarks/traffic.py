"""Simulated traffic, and what it is timed through: a real daemon, or a bare pyzmq program in its place."""

import contextlib
import itertools
import select
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import msgspec
import numpy as np
import zmq

from streamdet.wire import Message, encode
from tests.daemon.harness import Daemon, free_port
from tests.daemon.signals import normal

WINDOW, RATE, START, CHANNELS = 100, 100, 1_700_000_000, ("x", "y", "z")
BARE = """
import sys, msgspec, zmq
context = zmq.Context()
incoming, outgoing = context.socket(zmq.PULL), context.socket(zmq.XPUB)
incoming.bind(sys.argv[1])
outgoing.sndhwm = 20_000
outgoing.bind(sys.argv[2])
outgoing.send(outgoing.recv()[1:])
def loop(receive, send):
    while True:
        {}
loop(incoming.recv, outgoing.send)
"""
RELAY = BARE.format('send(b"decision." + receive()[:140])')


def decoder(encoding, count):
    """A program that only decodes, and speaks once after each `count` messages."""
    steps = f"decode = msgspec.{encoding}.Decoder().decode", f"for _ in range({count}): decode(receive())"
    return BARE.format("\n        ".join([*steps, 'send(b"decision.")']))


def fresh_blocks(length):
    """Blocks to send in turn, as one that came again and again would read as a broken sensor."""
    return [normal(length, seed).astype("<f4") for seed in range(97)]


def windows(streams, each=1):
    """Numbered messages of `each` windows, for each stream in turn and without end."""
    blocks = fresh_blocks(WINDOW * each)
    for seq in itertools.count():
        for stream in range(streams):
            yield encode(Message(f"machine{stream}", blocks[seq % len(blocks)], seq, "run"))


def readings(streams, keys=(), encoding="json", by_tag=False):
    """Messages of one sample, or `by_tag` of one value, with those of the optional `keys` that are named."""
    rows, pack = normal(9973).round(4).tolist(), getattr(msgspec, encoding).encode
    parts = [slice(column, column + 1) for column in range(3)] if by_tag else [slice(3)]
    for seq, (place, part) in enumerate((place, part) for place in itertools.count() for part in parts):
        known = {"time": START + place / RATE, "seq": seq, "run": "a41c", "channels": CHANNELS[part]}
        fields = {key: known[key] for key in keys}
        for stream in range(streams):
            row = rows[(place + 97 * stream) % len(rows)]
            yield pack({"stream": f"machine{stream}", "samples": [row[part]], **fields})


def cpu_seconds(process):
    """Of all its threads, also those that have ended."""
    return time.clock_gettime(~process.pid << 3 | 2)  # Linux's number for the process's clock


class Link:
    """A sender and a subscriber, both connected to `process`."""

    def __init__(self, process, ingest, publish):
        self.process = process
        self.push, self.sub = (zmq.Context.instance().socket(kind) for kind in (zmq.PUSH, zmq.SUB))
        for socket, endpoint in ((self.push, ingest), (self.sub, publish)):
            socket.linger, socket.hwm, socket.rcvtimeo = 0, 0, 60_000
            socket.connect(endpoint)

    def flood(self, frames, events, send=None):
        """The seconds, and the CPU seconds, from `frames` to as many `events`.

        The frames are queued while the process is paused, so that the sender is not what is measured. `send`
        queues them in another way than by this link.
        """
        self.process.send_signal(signal.SIGSTOP)
        (send or self._send)(frames)
        cpu, began = cpu_seconds(self.process), time.perf_counter()
        self.process.send_signal(signal.SIGCONT)
        self.wait(events)
        return time.perf_counter() - began, cpu_seconds(self.process) - cpu

    def _send(self, frames):
        for frame in frames:
            self.push.send(frame)

    def wait(self, events):
        """Asleep between bursts, to leave the cores to the process."""
        for left in range(events, 0, -1):
            try:
                self.sub.recv(zmq.DONTWAIT)
            except zmq.Again:
                time.sleep(0.002 if left > 200 else 0)
                self.sub.recv()

    def latencies(self, frames, rate):
        """Seconds from each send, at an even `rate`, to its event."""
        sent, received, began = [], [], time.perf_counter()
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
        return np.array(received) - sent

    def close(self):
        self.push.close()
        self.sub.close()


def take(messages, count):
    return list(itertools.islice(messages, count))


@contextlib.contextmanager
def served(model, rule="", settings="", topics=("decision.",), **options):
    """A daemon with state on, and a link to it. `rule` and `settings` are further lines of its config."""
    config = f'limits.streams = 100_000\n{settings}\n[[streams]]\nmodel = "model.sdm"\n{rule}'
    with tempfile.TemporaryDirectory() as folder:
        model.save(Path(folder) / "model.sdm")
        with (
            Daemon(folder, config=config, tcp=True, **options) as daemon,
            contextlib.closing(Link(daemon.process, daemon.ingest, daemon.publish)) as link,
        ):
            for topic in (*topics, "welcome.benchmark "):
                link.sub.subscribe(topic)
            link.sub.recv()
            yield daemon, link


@contextlib.contextmanager
def bare(program):
    """A link to a program that is made from `BARE`, such as `RELAY` or a `decoder`."""
    endpoints = [f"tcp://127.0.0.1:{free_port()}" for _ in range(2)]
    with subprocess.Popen([sys.executable, "-c", program, *endpoints]) as process:
        try:
            with contextlib.closing(Link(process, *endpoints)) as link:
                link.sub.subscribe("decision.")
                link.sub.recv()
                yield link
        finally:
            process.kill()


def compile_first():
    """A daemon on a machine that has never run one starts without machine code."""
    subprocess.run([sys.executable, "-m", "streamdet.engine.warm"], check=True)
