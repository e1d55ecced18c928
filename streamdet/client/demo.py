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
from streamdet.arrays import Floats
from streamdet.client.address import Say
from streamdet.client.board import Board
from streamdet.client.playback import Pacer
from streamdet.client.simulation import CHANNELS, pump
from streamdet.daemon.storage.folder import RunningDaemon, running_daemon
from streamdet.errors import StreamdetError
from streamdet.wire import AlarmEvent, DecisionEvent, Event, Sender, Subscriber

RATE = 500
WINDOW = 100
WINDOWS = 100
STORY = "pump-2 slowly loses its balance, and pump-3's sensor sticks for a while"
_FAULT_FROM = 60 * WINDOW
_STUCK = slice(45 * WINDOW, 55 * WINDOW)
_TIMEOUT_SECONDS = 300


def signals() -> dict[str, Floats]:
    count = WINDOWS * WINDOW
    imbalance = np.clip((np.arange(count) - _FAULT_FROM) / (count - _FAULT_FROM), 0, 1)
    stuck = pump(count, 13)
    stuck[_STUCK] = stuck[_STUCK.start - 1]
    return {"pump-1": pump(count, 11), "pump-2": pump(count, 12, imbalance), "pump-3": stuck}


@contextlib.contextmanager
def serving(say: Say) -> Iterator[RunningDaemon]:
    """Fit a model and serve it, on free loopback ports and in a folder that goes when the block ends."""
    with tempfile.TemporaryDirectory(prefix="streamdet-demo-") as name:
        folder = Path(name)
        say("Fitting a model to a simulated healthy pump (a first run also compiles).")
        model = streamdet.fit(pump(60 * RATE, 10), window=WINDOW, rate=RATE, channels=CHANNELS)
        model.save(folder / "pump.sdm")
        say("Starting the daemon.")
        command = [sys.executable, "-m", "streamdet", "serve", str(folder / "pump.sdm"), "--state", name]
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

    def __init__(self, daemon: RunningDaemon) -> None:
        self._daemon = daemon
        self.board = Board()
        self._decisions: list[DecisionEvent] = []

    def play(self, seconds: float) -> Iterator[Event | None]:
        """Each event once it is on the board, and None after each piece of signal."""
        streams = signals()
        with (
            Subscriber(self._daemon.publish, topics=("decision", "alarm")) as subscriber,
            Sender(self._daemon.ingest, self._daemon.publish) as sender,
        ):
            subscriber.wait(_TIMEOUT_SECONDS)
            together = np.stack(list(streams.values()), axis=1)
            for piece in Pacer(len(together) / seconds).pieces(together):
                for place, stream in enumerate(streams):
                    sender.send(stream, piece[:, place])
                while event := subscriber.receive(0):
                    yield self._note(event)
                yield None
            sender.flush()
            while len(self._decisions) < WINDOWS * len(streams) and (event := subscriber.receive(5)):
                yield self._note(event)

    def _note(self, event: Event) -> Event:
        self.board.add(event)
        if isinstance(event, DecisionEvent):
            self._decisions.append(event)
        return event

    def summary(self) -> list[tuple[str, str]]:
        """Labels and their texts: what the daemon decided, against what was simulated."""
        raised = [alarm for alarm in self.board.alarms if alarm.state == "raised"]
        lines = []
        for stream, row in sorted(self.board.rows.items()):
            counts = ", ".join(f"{count} {decision}" for decision, count in sorted(row.counts.items()))
            found = [_describe_alarm(alarm) for alarm in raised if alarm.stream == stream]
            lines.append((stream, f"{counts}; {'; '.join(found) or 'no alarm'}"))
        healthy = [event for event in self._decisions if _healthy(event.stream, event.end)]
        wrong = sum(event.decision == "H1" for event in healthy)
        false = sum(_healthy(alarm.stream, alarm.end) for alarm in raised)
        return [
            *lines,
            ("healthy", f"{wrong} of {len(healthy)} windows were H1 (asked: 1%); {false} false alarms"),
        ]


def _healthy(stream: str, end: int) -> bool:
    """Whether the window that ends at `end` was simulated without a fault."""
    if stream == "pump-2":
        return end <= _FAULT_FROM
    if stream == "pump-3":
        return not _STUCK.start < end <= _STUCK.stop
    return True


def _describe_alarm(alarm: AlarmEvent) -> str:
    what = f"{alarm.kind} alarm ({alarm.reason or 'on ' + ', '.join(alarm.channels)})"
    if _healthy(alarm.stream, alarm.end):
        return f"a false {what}"
    began = _FAULT_FROM if alarm.stream == "pump-2" else _STUCK.start
    return f"{what} {(alarm.end - began) / RATE:.1f} s after the fault began"
