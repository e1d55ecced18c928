"""Kill a daemon under load at random moments, and compare all that it said with an unbroken run.

python -m benchmarks.crashes --kills 100
"""

import argparse
import json
import random
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np

import streamdet
from streamdet.daemon.journal import read_events
from streamdet.wire import AlarmEvent, DecisionEvent
from tests.daemon.gateways import HttpGateway, MqttGateway
from tests.daemon.harness import Daemon, wait_for
from tests.daemon.signals import WINDOW, normal, small_model, verdicts

STREAMS = [*(f"machine{index}" for index in range(7)), "learner"]
BASELINE, START = 4000, 1.7e9
_NOISE = normal(99_991)
FIT = {"window": WINDOW, "hop": WINDOW // 2, "rate": 100, "features": "raw", "max_reference": 64}
# The learner's samples wait for a fit that the kills keep ending, so they get room.
CONFIG = f"""
checkpoint_every = "200ms"
[[streams]]
match = "learner"
learn = {BASELINE}
fit = {{ {", ".join(f"{key} = {value!r}" for key, value in FIT.items())} }}
[limits]
journal_events = 10_000_000
windows_per_message = 1_000_000
"""


def chunks(stream):
    """An endless simulated signal in uneven pieces, with spells of a shift and of missing values."""
    generator = np.random.default_rng(STREAMS.index(stream))
    if stream == "learner":
        yield normal(BASELINE)
    while True:
        offset = generator.choice([0, 0, 0, 3, 3, np.nan])
        for _ in range(generator.integers(20, 200)):
            yield generator.normal(size=(generator.integers(1, 3 * WINDOW), 3)) + offset


def _send(sender, done):
    sources, rounds = {stream: chunks(stream) for stream in STREAMS}, 0
    while not done.is_set():
        for stream, source in sources.items():
            sender.send(stream, next(source))
        rounds += 1
    sender.flush()
    return rounds


def _post(gateway, stream, done):
    """Timed messages that nobody resends once they are acknowledged. Returns how many samples they had."""
    sent = 0
    while not done.is_set():
        parts = (gateway_samples(first, first + 5) for first in range(sent, sent + 100, 5))
        messages = (
            {"time": START + (sent + 5 * place) / 100, "samples": part.tolist()}
            for place, part in enumerate(parts)
        )
        gateway.send(stream, [json.dumps(message) for message in messages])
        sent += 100
        done.wait(0.02)
    return sent


def gateway_samples(start, stop):
    return _NOISE.take(range(start, stop), axis=0, mode="wrap")


def _compare_gateway(model, sent, position, published):
    """A kill loses what was not checkpointed. So each window must be an unbroken part of what was sent."""
    decisions, detector, wrong = {e for e in published if isinstance(e, DecisionEvent)}, model.detector(), 0
    for decision in decisions:
        stop = round((decision.time - START) * 100) + 1
        detector.gap()
        wrong += (
            abs(detector.push(gateway_samples(stop - WINDOW, stop))[0].statistic - decision.statistic) > 1e-4
        )
    return {
        "samples sent by gateways": sent,
        "of those, lost in kills": sent - position,
        "their windows heard": len(decisions),
        "wrong windows, across a loss": wrong + (position > sent),
    }


def _listen(subscriber, done):
    events = []
    while (event := subscriber.receive(0.3)) or not done.is_set():
        if event:
            events.append(event)
    return events


def run(kills, folder, seed=0, settle=5):
    """The figures of one trial. Those whose names begin with "wrong" must be 0.

    At the end the broker's backlog gets `settle` seconds. What has not come by then counts as lost.
    """
    chance, model = random.Random(seed), small_model(hop=WINDOW // 2)
    model.save(folder / "model.sdm")
    sent, heard = threading.Event(), threading.Event()
    with (
        MqttGateway(folder) as mqtt,
        HttpGateway(folder) as http,
        Daemon(
            folder, folder / "model.sdm", CONFIG + mqtt.config() + http.config(), ["--workers", 2], tcp=True
        ) as daemon,
        ThreadPoolExecutor() as threads,
    ):
        sender = daemon.sender(buffer=1 << 20)
        listening = threads.submit(_listen, daemon.subscriber(topics=["decision", "alarm"]), heard)
        sending = threads.submit(_send, sender, sent)
        mqtt.wait()
        posting = {each.plugin: threads.submit(_post, each, each.plugin, sent) for each in (mqtt, http)}
        try:
            for kill in range(kills):
                time.sleep(chance.uniform(0.05, 0.7))
                daemon.kill()
                daemon.options = ["--workers", 1 if kill % 4 == 1 else 2]
                if kill % 10 == 9:
                    daemon.launch()  # so that some kills fall into the start-up
                else:
                    daemon.start()
                if sys.stderr.isatty():
                    print(f"\r{kill + 1} of {kills} kills", end="", file=sys.stderr, flush=True)
            daemon.url = daemon.wait_for_log("ready")["http"]
            sent.set()
            rounds, posted = sending.result(), {name: each.result() for name, each in posting.items()}
            wait_for(lambda: daemon.metric("streams", state="learning") == 0, "the learner's model")
            time.sleep(settle)
        finally:
            sent.set()
            heard.set()
        events = listening.result()
        positions = {status["stream"]: status["samples"] for status in daemon.status()["streams"]}
        daemon.stop()
        journal = read_events(daemon.state)
    figures = {"kills": kills, "messages resent": sender.resent}
    for stream in [*STREAMS, *posted]:
        published = [event for event in events if event.stream == stream]
        journalled = [event for event in journal if event.stream == stream]
        if stream in posted:
            found = _compare_gateway(model, posted[stream], positions[stream], published)
        else:
            found = _compare(model, stream, rounds, positions[stream], published, journalled)
        for name, count in found.items():
            figures[name] = figures.get(name, 0) + count
    return figures


def _compare(model, stream, rounds, position, published, journalled):
    source, skipped = chunks(stream), 0
    if stream == "learner":
        model, skipped, rounds = streamdet.fit(next(source), **FIT), BASELINE, rounds - 1
    detector = model.detector()
    unbroken = [decision for _ in range(rounds) for decision in detector.push(next(source))]
    expected, found = {(end + skipped, *rest) for end, *rest in verdicts(unbroken)}, verdicts(published)

    def facts(alarms, offset=0):
        return [
            (alarm.state, alarm.kind, alarm.onset + offset, alarm.raised_at + offset, alarm.end + offset)
            for alarm in alarms
        ]

    alarms = [alarm for decision in unbroken for alarm in decision.alarms]
    return {
        "samples sent": detector.position,
        "windows": len(unbroken),
        "windows heard": len(set(found)),
        "decisions repeated": len(found) - len(set(found)),
        "alarm events": len(alarms),
        "wrong count of samples": abs(position - skipped - detector.position),
        "wrong decisions": len(set(found) - expected),
        "wrong journals": int(facts(journalled) != facts(alarms, skipped)),
        "wrong alarms published": len({e for e in published if isinstance(e, AlarmEvent)} - set(journalled)),
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kills", type=int, default=25)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        figures = run(arguments.kills, Path(folder), arguments.seed)
    print()
    for name, count in figures.items():
        print(f"{name:<30}{count:>12,}")
    sys.exit(any(count for name, count in figures.items() if name.startswith("wrong")))


if __name__ == "__main__":
    main()
