"""The demo: three simulated pumps, a real daemon in a process of its own, a sender and a subscriber."""

import contextlib
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import streamdet
from streamdet.client.address import Say
from streamdet.client.pacing import Pacer
from streamdet.client.simulation import CHANNELS, pump
from streamdet.common.arrays import Floats
from streamdet.common.files import write_atomically
from streamdet.daemon.storage.folder import running_daemon
from streamdet.errors import StreamdetError
from streamdet.report import wording
from streamdet.wire import AlarmEvent, DecisionEvent, Event, Sender, Subscriber

RATE = 500
WINDOW = 100
WINDOWS = 100
ROUND_SECONDS = WINDOWS * WINDOW / RATE
STORY = """Three simulated pumps:
all speed up and slow down, which is normal; pump-2 loses its balance, worse and worse;
and pump-3's sensor sticks for a while.
H0 is a window like those recorded, and H1 one that has changed."""
_ROUND = WINDOWS * WINDOW  # the samples in which the story is told, and the speed goes up and down once
_FAULTS = {"pump-2": slice(40 * WINDOW, _ROUND), "pump-3": slice(45 * WINDOW, 55 * WINDOW)}
_WORST_IMBALANCE = 3
_BASELINE = 9 * _ROUND
_TIMEOUT_SECONDS = 300
_CONFIG = """
ingest = "tcp://127.0.0.1:*"
publish = "tcp://127.0.0.1:*"
metrics = "127.0.0.1:0"
state = "."
security.token_file = "token"
streams = [{ model = "pump.sdm" }]
"""


def _speed(count: int, phase: float) -> Floats:
    return np.asarray(0.9 + 0.15 * np.sin(2 * np.pi * np.arange(count) / _ROUND + phase))


def signals(round_number: int = 0) -> dict[str, Floats]:
    """The story is round 0. In later rounds pump-2 stays unbalanced, and the others are healthy."""
    position, seed = round_number * _ROUND + np.arange(_ROUND), 11 + 3 * round_number
    imbalance = _WORST_IMBALANCE * np.interp(position, [_FAULTS["pump-2"].start, _ROUND], [0, 1]) ** 1.5
    streams = {
        f"pump-{1 + place}": pump(_ROUND, seed + place, fault, speed=_speed(_ROUND, 2 * place))
        for place, fault in enumerate(np.outer([0, 1, 0], imbalance))
    }
    if round_number == 0:
        streams["pump-3"][_FAULTS["pump-3"]] = streams["pump-3"][_FAULTS["pump-3"].start - 1]
    return streams


class Demo:
    """Plays the pumps to a daemon, and keeps what it said of the story. `http` is the daemon's address."""

    def __init__(self, http: str | None, sender: Sender, subscriber: Subscriber) -> None:
        self.http, self._sender, self._subscriber = http, sender, subscriber
        self._story: list[Event] = []
        self._rounds = self._undecided = 0

    def play(self, seconds: float) -> Iterator[Event | None]:
        """The next round: each event, and None after each piece of signal."""
        streams = signals(self._rounds)
        self._rounds += 1
        self._undecided += WINDOWS * len(streams)
        for piece in Pacer(_ROUND / seconds).pieces(np.stack(list(streams.values()), axis=1)):
            for place, stream in enumerate(streams):
                self._sender.send(stream, piece[:, place])
            yield from self._heard(0)
            yield None
        self._sender.flush()
        yield from self._heard(5)

    def _heard(self, patience: float) -> Iterator[Event]:
        while event := self._subscriber.receive(patience if self._undecided > 0 else 0):
            self._undecided -= isinstance(event, DecisionEvent)
            if self._rounds == 1:
                self._story.append(event)
            yield event

    def summary(self) -> Iterator[tuple[str, str]]:
        """Labels and their texts: what the daemon decided, against what was simulated."""
        decisions = [event for event in self._story if isinstance(event, DecisionEvent)]
        raised = [event for event in self._story if isinstance(event, AlarmEvent) and event.state == "raised"]
        for stream in sorted({event.stream for event in decisions}):
            counts = Counter(event.decision for event in decisions if event.stream == stream)
            text = ", ".join(f"{count} {decision}" for decision, count in sorted(counts.items()))
            alarms = [("", _describe(alarm)) for alarm in raised if alarm.stream == stream]
            yield from [(stream, text if alarms else f"{text}; no alarm"), *alarms]
        healthy = [event.decision for event in decisions if _is_healthy(event)]
        wrong, false = healthy.count("H1"), sum(map(_is_healthy, raised))
        yield "healthy", f"{wrong} of {len(healthy)} windows were H1 (asked: 1%); {false} false alarms"


def _is_healthy(event: AlarmEvent | DecisionEvent) -> bool:
    """Whether its window was simulated without a fault."""
    fault = _FAULTS.get(event.stream)
    return not (fault and fault.start < event.end <= fault.stop)


def _describe(alarm: AlarmEvent) -> str:
    if _is_healthy(alarm):
        return f"a false {alarm.severity}: {wording.cause(alarm)}"
    delay = (alarm.end - _FAULTS[alarm.stream].start) / RATE
    return f"{alarm.severity} {delay:.1f} s after the fault began: {wording.cause(alarm)}"


@contextlib.contextmanager
def serving(token: str, say: Say) -> Iterator[Demo]:
    """Fit a model and serve it, on free loopback ports and in a folder that goes when the block ends."""
    with contextlib.ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="streamdet-demo-")))
        say("Fitting a model to a simulated healthy pump.")
        baseline = pump(_BASELINE, 10, speed=_speed(_BASELINE, 0))
        streamdet.fit(baseline, window=WINDOW, rate=RATE, channels=CHANNELS).save(folder / "pump.sdm")
        say("Starting the daemon.")
        write_atomically(folder / "token", token.encode(), 0o600)
        (folder / "config.toml").write_text(_CONFIG)
        command = [sys.executable, "-m", "streamdet", "serve", "--config", str(folder / "config.toml")]
        log = stack.enter_context((folder / "log").open("wb"))
        process = stack.enter_context(subprocess.Popen(command, stderr=log))
        stack.callback(process.terminate)
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while (daemon := running_daemon(folder)) is None:
            if process.poll() is not None or time.monotonic() > deadline:
                raise StreamdetError(f"the daemon did not start: {(folder / 'log').read_text()[-500:]}")
            time.sleep(0.05)
        subscriber = stack.enter_context(Subscriber(daemon.publish, topics=("decision", "alarm")))
        sender = stack.enter_context(contextlib.closing(Sender(daemon.ingest, daemon.publish)))
        subscriber.wait(_TIMEOUT_SECONDS)
        yield Demo(daemon.http, sender, subscriber)
