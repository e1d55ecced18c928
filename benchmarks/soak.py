"""Run a daemon through many windows over 1,000 changing streams: memory and latency must stay flat.

python -m benchmarks.soak --windows 20000000
"""

import argparse
import json
import statistics
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import numpy as np
import psutil

from streamdet.wire import Message, encode
from tests.daemon.gateways import HttpGateway, MqttGateway
from tests.daemon.harness import PATIENCE, Daemon, wait_for
from tests.daemon.signals import normal, small_model

WINDOW = 10
WINDOWS_PER_MESSAGE = 25
GATEWAY_MESSAGES = 20
BASELINE = 2000
# Small bounds, so that even a short run spends its time with the journal and the clips full.
CONFIG = f"""
workers = 2
stale_after = "2s"
evict_after = "2s"
[[streams]]
match = "learner"
learn = {BASELINE}
fit = {{ window = {WINDOW}, features = "raw", max_reference = 32 }}
[limits]
journal_events = 500
clip_bytes = 1_000_000
"""


class Load:
    """Rounds of one simulated message a stream. In each, 1% of the streams give way to new ones."""

    def __init__(self, streams):
        self.sent = Counter()
        self._seqs = dict.fromkeys(range(streams), 0)
        self._chance = np.random.default_rng(0)

    def fresh(self, windows):
        return self._chance.standard_normal((WINDOW * windows, 3), np.float32)

    def disordered(self, turn):
        """A gateway's timed messages of a window each, of which one comes late and one twice."""
        first = turn * GATEWAY_MESSAGES
        payloads = [
            json.dumps({"time": 1.7e9 + (first + place) * WINDOW / 100, "samples": self.fresh(1).tolist()})
            for place in range(GATEWAY_MESSAGES)
        ]
        self.sent.update(gateway=GATEWAY_MESSAGES, duplicate=1)
        return [*payloads[:2], *payloads[3:], payloads[2], payloads[1]]

    def round(self):
        for old in list(self._seqs)[: max(1, len(self._seqs) // 100)]:
            self._seqs[next(reversed(self._seqs)) + 1] = 0
            del self._seqs[old]
        frames = [encode(Message("learner", self.fresh(WINDOWS_PER_MESSAGE)))]
        for number, seq in self._seqs.items():
            self.sent["accepted"] += 1
            turn = self.sent["accepted"]
            lost = int(seq > 0 and turn % 499 == 0)
            samples = self.fresh(WINDOWS_PER_MESSAGE) + (3 if turn % 503 == 0 else 0)
            frames.append(encode(Message(f"machine{number}", samples, seq + lost, "run")))
            self._seqs[number] = seq + lost + 1
            self.sent["lost"] += lost
            if turn % 491 == 0:
                frames += [frames[-1], frames[-1][:-9]]
                self.sent.update(["duplicate", "malformed"])
        return frames


def run(windows, folder, streams=1000):
    model = small_model(window=WINDOW, max_reference=32)
    model.save(folder / "model.sdm")
    load, rounds = Load(streams), max(10, windows // (streams * WINDOWS_PER_MESSAGE))
    memory, loaded, unloaded, working, control = [], [], [], [], []
    detector, samples = model.detector(), normal(1000 * WINDOW)
    with (
        MqttGateway(folder) as mqtt,
        HttpGateway(folder) as http,
        Daemon(folder, folder / "model.sdm", CONFIG + mqtt.config() + http.config(), tcp=True) as daemon,
    ):
        mqtt.wait()
        subscriber, socket = daemon.subscriber(streams=["canary"], topics=["decision"]), daemon.socket()
        processes = [psutil.Process(daemon.process.pid), *daemon.workers()]

        def cpu_seconds():
            return sum(sum(process.cpu_times()[:2]) for process in processes)

        def latency(frames):
            canary = encode(Message("canary", load.fresh(1)))
            began = time.perf_counter()
            for frame in [*frames, canary]:
                socket.send(frame)
            assert subscriber.receive(PATIENCE)
            return 1000 * (time.perf_counter() - began)

        began = time.perf_counter()
        for done in range(rounds):
            for gateway in (mqtt, http):
                gateway.send(gateway.plugin, load.disordered(done))
            before = cpu_seconds()
            loaded.append(latency(load.round()))
            working.append(1000 * (cpu_seconds() - before))
            before = time.perf_counter()
            detector.push(samples)
            control.append(1000 * (time.perf_counter() - before))
            unloaded.append(statistics.median(latency([]) for _ in range(20)))
            memory.append(sum(process.memory_info().rss for process in processes) / 1e6)
            if done % 20 == 0:
                daemon.get("/metrics")
                daemon.get("/status")
            if sys.stderr.isatty():
                print(f"\r{(done + 1) / rounds:.0%}", end="", file=sys.stderr, flush=True)
        daemon.wait_for_metric("plugin_events_total", load.sent["gateway"] + 2 * rounds)
        daemon.wait_for_metric("fits_total", 1, result="ok")
        wait_for(lambda: daemon.metric("lag_seconds") == daemon.metric("streams", state="learning") == 0)
        seconds, metric = time.perf_counter() - began, daemon.metrics()
    sent, canaries = load.sent, 21 * rounds
    ledger = {
        "windows": (
            (sent["accepted"] + rounds) * WINDOWS_PER_MESSAGE
            - BASELINE // WINDOW
            + canaries
            + sent["gateway"],
            metric("decisions_total"),
        ),
        "messages accepted": (
            sent["accepted"] + rounds + canaries + sent["gateway"],
            metric("messages_total", outcome="accepted"),
        ),
        "duplicates": (sent["duplicate"], metric("messages_total", outcome="duplicate")),
        "malformed": (sent["malformed"], metric("rejected_total")),
        "never sent": (sent["lost"], metric("lost_messages_total")),
    }
    trends = {"memory, MB": memory, "latency behind a round, ms": loaded, "latency when idle, ms": unloaded}
    # The control is the same work each time, outside the daemon: if it drifts, so does the machine.
    trends |= {"daemon's CPU a round, ms": working, "control, ms": control}
    # The first fifth fills the bounded buffers.
    fifth = rounds // 5
    trends = {
        name: (statistics.median(values[fifth : 2 * fifth]), statistics.median(values[-fifth:]))
        for name, values in trends.items()
    }
    return (
        ledger,
        trends,
        {"seconds": seconds, "evictions": metric("evictions_total"), "alarms": metric("alarms_total")},
    )


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--windows", type=int, default=4_000_000)
    with tempfile.TemporaryDirectory() as folder:
        ledger, trends, facts = run(parser.parse_args().windows, Path(folder))
    print(f"\n{'':<28}{'sent':>14}{'counted':>14}")
    for name, (sent, counted) in ledger.items():
        print(f"{name:<28}{sent:>14,}{counted:>14,.0f}")
    print(f"{'':<28}{'second fifth':>14}{'last fifth':>14}   target: within 5%")
    for name, (early, late) in trends.items():
        print(f"{name:<28}{early:>14.3f}{late:>14.3f}   {late / early - 1:+.1%}")
    print(", ".join(f"{count:,.0f} {name}" for name, count in facts.items()))
    sys.exit(any(sent != counted for sent, counted in ledger.values()))


if __name__ == "__main__":
    main()
