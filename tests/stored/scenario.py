"""A simulated plant that a release serves for a while, and that every later one must take over.

`python -m tests.stored.scenario FOLDER` stores what the installed release leaves behind, and how it goes on.
It needs the Flink environment. The stored folders are never written again.
"""

import contextlib
import hashlib
import json
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

import streamdet
from streamdet.daemon.journal import read_events
from streamdet.wire import DecisionEvent, Message, decode_event, encode
from tests.daemon.harness import Daemon, collect, wait_for

WINDOW, BASELINE, LENGTH = 20, 2000, 1000
STOP = 507
"""The sample, in mid-window, at which the release is stopped."""
DECIDING = ("pump-calm", "pump-worn", "pump-dead", "fan-learned")
# A clip names its model by an absolute path. This one is the same wherever the folder is.
WORKING_FOLDER = Path("/proc/self/cwd")
CONFIG = f"""
[[streams]]
match = "pump*"
model = "{WORKING_FOLDER}/pump.sdm"

[[streams]]
match = "fan*"
learn = {BASELINE}
fit = {{ window = {WINDOW}, rate = 100, features = "raw", max_reference = 64 }}
"""


def noise(seed, count):
    """From a hash, as NumPy does not promise a generator's stream across releases."""
    return np.frombuffer(hashlib.shake_256(seed.encode()).digest(6 * count), "<i2").reshape(-1, 3) / 2**15


def samples(stream):
    values = noise(stream, LENGTH)
    if stream == "pump-worn":
        values[100:200] += 3  # an alarm that is over before the stop
        values[400:600] += 3  # and one that is open at it
    if stream == "pump-dead":
        values[440:560] = np.nan
    return values


def message(stream, seq):
    """Message 0 holds the samples before the stop, and message 1 the rest."""
    return encode(
        Message(stream, np.split(samples(stream), [STOP])[seq], seq, "run", time=1.7e9 + seq * STOP / 100)
    )


def daemon_in(folder):
    """Run it with `folder` as the working folder."""
    daemon = Daemon(folder, config=CONFIG)
    daemon.state = WORKING_FOLDER / "state"
    return daemon


def facts(events):
    """What must not change of decisions and alarms, by stream: exact values, and then the statistic."""
    found = {}
    for event in events:
        if isinstance(event, DecisionEvent):
            exact = [event.decision, event.end, event.model]
        else:
            exact = [event.kind, event.state, event.id, event.onset, event.end]
        found.setdefault(event.stream, []).append([*exact, event.statistic])
    return found


def go_on(daemon):
    """The decisions on the rest of each signal, after a duplicate of its start, and the whole journal."""
    subscriber, push, decisions = daemon.subscriber(topics=["decision"]), daemon.socket(), []
    for stream in DECIDING:
        push.send(message(stream, 0))
        push.send(message(stream, 1))
        end = LENGTH + (BASELINE if stream == "fan-learned" else 0)
        decisions += collect(subscriber, lambda event, end=end: event.end == end)
    wait_for(lambda: not read_events(daemon.state, only_open=True), "the alarms to clear")
    return {"decisions": facts(decisions), "journal": facts(read_events(daemon.state))}


def _serve_until_the_stop(daemon):
    push = daemon.socket()
    push.send(encode(Message("fan-learned", noise("baseline", BASELINE), 0, "earlier run")))
    daemon.wait_for_log("learned")
    for stream in DECIDING:
        push.send(message(stream, 0))
    command = [sys.executable, "-m", "streamdet", "record", "fan-learning", "-o", "recording.csv"]
    command += ["--channels", "x,=y,Längs", "--rate", "100", "--samples", str(STOP)]
    command += ["--ingest", daemon.ingest, "--publish", daemon.publish]
    with subprocess.Popen(command, stderr=subprocess.PIPE) as recorder:
        recorder.stderr.readline()
        push.send(encode(Message("fan-learning", noise("baseline", 300), time=1.7e9)))
        push.send(encode(Message("fan-learning", noise("baseline", STOP)[300:], time=1.7e9 + 60, gap=True)))
        recorder.communicate()
    daemon.stop(signal.SIGTERM)


def store(target):
    from tests.plugins.flink_rig import Subtask

    with tempfile.TemporaryDirectory() as name, contextlib.chdir(name):
        model = streamdet.fit(noise("healthy", 4000), window=WINDOW, rate=100, max_reference=64)
        model.save("pump.sdm")
        with daemon_in(name) as daemon:
            _serve_until_the_stop(daemon)
            ignored = shutil.ignore_patterns("daemon.*", "config.toml", "lock", "*.sock")
            shutil.copytree(name, target, ignore=ignored)
            expected = go_on(daemon.start())
    subtask = Subtask({"*": model})
    subtask.send(message("pump-worn", 0))
    (target / "flink.state").write_bytes(subtask.snapshots["pump-worn"])
    expected["flink"] = facts(decode_event(line.encode()) for line in subtask.send(message("pump-worn", 1)))
    (target / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    store(Path(sys.argv[1]).absolute())
