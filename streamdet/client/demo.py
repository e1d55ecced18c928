"""The demo: three simulated pumps, a real daemon in a process of its own, a sender and a subscriber."""

import contextlib
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

import streamdet
from streamdet.client.address import Say
from streamdet.client.board import Board
from streamdet.client.pacing import Pacer
from streamdet.client.simulation import CHANNELS, pump
from streamdet.common.arrays import Floats
from streamdet.common.files import write_atomically
from streamdet.daemon.storage.folder import RunningDaemon, running_daemon
from streamdet.errors import StreamdetError
from streamdet.report import wording
from streamdet.wire import AlarmEvent, DecisionEvent, Event, Sender, Subscriber

RATE = 500
WINDOW = 100
WINDOWS = 100
ROUND_SECONDS = WINDOWS * WINDOW / RATE
STORY = (
    "all speed up and slow down, which is normal; pump-2 loses its balance, worse and worse;\n"
    "and pump-3's sensor sticks for a while"
)
_ROUND = WINDOWS * WINDOW
"""The samples in which the story is told, and in which the speed goes up and down once."""
_FAULT_FROM = 40 * WINDOW
_WORST_IMBALANCE = 3
_STUCK = slice(45 * WINDOW, 55 * WINDOW)
_BASELINE_ROUNDS = 9
_TIMEOUT_SECONDS = 300


def _speed(count: int, phase: float) -> Floats:
    return np.asarray(0.9 + 0.15 * np.sin(2 * np.pi * np.arange(count) / _ROUND + phase))


def signals(round_number: int = 0) -> dict[str, Floats]:
    """The story is round 0. In later rounds pump-2 stays unbalanced, and the others are healthy."""
    position, seed = round_number * _ROUND + np.arange(_ROUND), 11 + 3 * round_number
    imbalance = _WORST_IMBALANCE * np.clip((position - _FAULT_FROM) / (_ROUND - _FAULT_FROM), 0, 1) ** 1.5
    streams = {
        f"pump-{1 + place}": pump(_ROUND, seed + place, fault, speed=_speed(_ROUND, 2 * place))
        for place, fault in enumerate(np.outer([0, 1, 0], imbalance))
    }
    if round_number == 0:
        streams["pump-3"][_STUCK] = streams["pump-3"][_STUCK.start - 1]
    return streams


@contextlib.contextmanager
def serving(token: str, say: Say) -> Iterator[RunningDaemon]:
    """Fit a model and serve it, on free loopback ports and in a folder that goes when the block ends."""
    with tempfile.TemporaryDirectory(prefix="streamdet-demo-") as name:
        folder = Path(name)
        say("Fitting a model to a simulated healthy pump.")
        count = _BASELINE_ROUNDS * _ROUND
        model = streamdet.fit(
            pump(count, 10, speed=_speed(count, 0)), window=WINDOW, rate=RATE, channels=CHANNELS
        )
        model.save(folder / "pump.sdm")
        say("Starting the daemon.")
        command = [sys.executable, "-m", "streamdet", "serve", str(folder / "pump.sdm"), "--state", name]
        write_atomically(folder / "token", token.encode(), 0o600)
        (folder / "config.toml").write_text('security.token_file = "token"')
        command += ["--config", str(folder / "config.toml")]
        any_port = "tcp://127.0.0.1:*"
        command += ["--ingest", any_port, "--publish", any_port, "--metrics", "127.0.0.1:0"]
        with (folder / "log").open("wb") as log, subprocess.Popen(command, stderr=log) as daemon:
            try:
                deadline = time.monotonic() + _TIMEOUT_SECONDS
                while (running := running_daemon(folder)) is None:
                    if daemon.poll() is not None or time.monotonic() > deadline:
                        raise StreamdetError(
                            f"the daemon did not start: {(folder / 'log').read_text()[-500:]}"
                        )
                    time.sleep(0.05)
                yield running
            finally:
                daemon.send_signal(signal.SIGTERM)


class Demo:
    """Plays the pumps to a daemon, and keeps what it said."""

    def __init__(self, sender: Sender, subscriber: Subscriber) -> None:
        self._sender, self._subscriber = sender, subscriber
        self.board = Board()
        self._decisions: list[DecisionEvent] = []
        self._rounds = 0

    def play(self, seconds: float) -> Iterator[Event | None]:
        """The next round: each event once it is on the board, and None after each piece of signal."""
        streams, receive = signals(self._rounds), self._subscriber.receive
        self._rounds += 1
        together = np.stack(list(streams.values()), axis=1)
        for piece in Pacer(len(together) / seconds).pieces(together):
            for place, stream in enumerate(streams):
                self._sender.send(stream, piece[:, place])
            while event := receive(0):
                yield self._note(event)
            yield None
        self._sender.flush()
        while event := receive(5 if self._decided() < self._rounds * WINDOWS * len(streams) else 0):
            yield self._note(event)

    def _decided(self) -> int:
        return sum(row.counts.total() for row in self.board.rows.values())

    def _note(self, event: Event) -> Event:
        self.board.add(event)
        if isinstance(event, DecisionEvent) and self._rounds == 1:
            self._decisions.append(event)
        return event

    def summary(self) -> list[tuple[str, str]]:
        """Labels and their texts: what the daemon decided, against what was simulated."""
        raised = [alarm for alarm in self.board.alarms if alarm.state == "raised"]
        lines = []
        for stream, row in sorted(self.board.rows.items()):
            counts = ", ".join(f"{count} {decision}" for decision, count in sorted(row.counts.items()))
            found = [("", _describe_alarm(alarm)) for alarm in raised if alarm.stream == stream]
            lines += [(stream, counts if found else f"{counts}; no alarm"), *found]
        healthy = [event for event in self._decisions if _healthy(event.stream, event.end)]
        wrong = sum(event.decision == "H1" for event in healthy)
        false = sum(_healthy(alarm.stream, alarm.end) for alarm in raised)
        return [
            *lines,
            ("healthy", f"{wrong} of {len(healthy)} windows were H1 (asked: 1%); {false} false alarms"),
        ]


@contextlib.contextmanager
def connected(daemon: RunningDaemon) -> Iterator[Demo]:
    with (
        Subscriber(daemon.publish, topics=("decision", "alarm")) as subscriber,
        contextlib.closing(Sender(daemon.ingest, daemon.publish)) as sender,
    ):
        subscriber.wait(_TIMEOUT_SECONDS)
        yield Demo(sender, subscriber)


def _healthy(stream: str, end: int) -> bool:
    """Whether the window that ends at `end` was simulated without a fault."""
    if stream == "pump-2":
        return end <= _FAULT_FROM
    if stream == "pump-3":
        return not _STUCK.start < end <= _STUCK.stop
    return True


def _describe_alarm(alarm: AlarmEvent) -> str:
    if _healthy(alarm.stream, alarm.end):
        return f"a false {alarm.severity}: {wording.cause(alarm)}"
    began = _FAULT_FROM if alarm.stream == "pump-2" else _STUCK.start
    return (
        f"{alarm.severity} {(alarm.end - began) / RATE:.1f} s after the fault began: {wording.cause(alarm)}"
    )
