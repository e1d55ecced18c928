"""The operator on a real embedded cluster, and its rarer paths on a stand-in for Flink's state.

All data are simulated.
"""

import base64
import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import numpy as np
import pytest

pytest.importorskip("pyflink", reason="apache-flink is absent: see plugins/flink/README.md")

import psutil
from pyflink.common import Types
from streamdet_plugins.flink import detect, function
from streamdet_plugins.flink.files import check_paths, read_lines, write_lines
from streamdet_plugins.flink.local import local_environment, run

import streamdet
from benchmarks.cyclic_machines import press, stroke
from streamdet.errors import InputError, StreamdetError
from streamdet.streams.stream import Stream
from streamdet.wire.codec import Message, decode, encode
from streamdet.wire.events import AlarmEvent, DecisionEvent, decode_event, encode_event
from tests.chillers import TIMES, WEEK, in_shifts, of_shifts
from tests.plugins.flink_rig import Job, Subtask, committed, wait_for
from tests.stored import scenario
from tests.stored.test_release import assert_same, every_release, expected_of

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning:(pyflink|httplib2)")
needs_java = pytest.mark.skipif(not shutil.which("java"), reason="Java is absent")

NAMES = ("pump1", "pump2", "pump3", "fan", "Lüfter", "🌀")
SIZE, COUNT, LOST, HALF = 37, 40, 9, 20
BAD = {
    "encoding": b"{not json",
    "fields": b'{"stream": "pump1"}',
    "name": b'{"stream": "a\\u0000b", "samples": [[1, 2]]}',
    "shape": b'{"stream": "pump1", "samples": [[1, 2], [3]]}',
    "channels": b'{"stream": "pump1", "samples": [[1, 2, 3]]}',
    "size": b'{"stream": "pump1"' + b" " * 2**20 + b"}",
}


def fitted(seed):
    return streamdet.fit(np.random.default_rng(seed).normal(size=(4000, 2)), window=50, hop=20, rate=100)


@pytest.fixture(scope="module")
def model():
    return fitted(0)


@pytest.fixture(scope="module")
def refitted():
    return fitted(1)


@pytest.fixture(scope="module")
def messages():
    """Interleaved streams whose messages end mid-window. Each has a gap, and a change across the middle.

    Half have no `seq`, so that a message applied twice cannot pass for a duplicate. "fan" ends in an alarm.
    """
    rng, found = np.random.default_rng(2), []
    for seq in range(COUNT):
        for number, name in enumerate(NAMES):
            samples = rng.normal(size=(SIZE, 2)) + 4 * (15 <= seq < (COUNT if name == "fan" else 26))
            if name == "pump2" and seq in (3, 4):
                samples[:] = np.nan
            order = {"gap": seq == LOST + 1} if number % 2 else {"seq": seq, "run": "a"}
            if seq != LOST:
                found.append(Message(name, samples, time=1e9 + seq * SIZE / 100, **order))
    return found


def as_json(message):
    fields = {key: getattr(message, key) for key in message.__struct_fields__}
    return json.dumps(fields | {"samples": message.samples.tolist()}, ensure_ascii=False)


def as_daemon(model, messages, streams=None):
    """All messages come at one moment. With `streams`, which are kept, their waits then end."""
    kept, outcomes = {} if streams is None else streams, []
    for message in messages:
        stream = kept.setdefault(message.stream, Stream(message.stream, model))
        outcomes += [stream.receive(message, 0), *(outcome for _, outcome in stream.release(0))]
    outcomes += [outcome for stream in (streams or {}).values() for _, outcome in stream.release(0, "all")]
    return [encode_event(event).decode() for outcome in outcomes for event in outcome.events]


def events_of(lines, name):
    """A stream's events in order. Files have no order, but the events of one window share a file."""
    events = (decode_event(line.encode()) for line in lines if not line.startswith("refused."))
    return sorted((event for event in events if event.stream == name), key=lambda event: event.end)


def assert_equals_one_detector(lines, model, messages):
    for name in NAMES:
        detector, expected = model.detector(), []
        for message in (message for message in messages if message.stream == name):
            if message.time == 1e9 + (LOST + 1) * SIZE / 100:
                detector.gap()
            expected += detector.push(message.samples)
        events = events_of(lines, name)
        assert [
            (e.end, e.decision, e.statistic, e.threshold, e.reason)
            for e in events
            if isinstance(e, DecisionEvent)
        ] == [(d.end, d.decision, None if d.reason else d.statistic, d.threshold, d.reason) for d in expected]
        alarms = [(e.state, e.kind, e.onset, e.end) for e in events if isinstance(e, AlarmEvent)]
        assert alarms == [(a.state, a.kind, a.onset, a.end) for d in expected for a in d.alarms]
        assert ("raised", "change") in {alarm[:2] for alarm in alarms}
        assert set(np.diff([d.end for d in expected])) > {model.hop}, "the gap shows"


@needs_java
def test_recovery_then_refit(model, refitted, messages, tmp_path):
    failed, streams = tmp_path / "failed", {}
    halves = messages[: HALF * len(NAMES)], messages[HALF * len(NAMES) :]
    first, second = (as_daemon(model, half, streams) for half in halves)
    trigger = second[len(second) // 2]

    def fail_once(line):
        if line == trigger and not failed.exists():
            failed.touch()
            raise RuntimeError("injected")
        return line

    def pipeline(model, **options):
        def build(lines):
            frames = lines.map(base64.b64decode, function.BYTES).set_parallelism(1)
            return detect(frames, model, **options).map(fail_once, Types.STRING())

        return build

    with Job(tmp_path, pipeline(model), parallelism=2) as job:
        # Output is committed only by a completed checkpoint, which here holds open alarms and part windows.
        job.feed(map(encode, halves[0]))
        job.wait_for_lines(len(first))
        job.feed(map(encode, halves[1]))
        job.wait_for_lines(len(first + second))
        assert failed.exists()
        assert job.ask("checkpoints")["counts"]["restored"] >= 1

        job.feed(BAD.values())
        for reason in BAD:
            job.wait_until(lambda reason=reason: sum(job.metric(f"reason.{reason}.rejected")) == 1)
        assert sum(job.metric("restores")) <= len(NAMES), "a stream is rebuilt once, not for each message"
        assert [count > 0 for count in job.metric("received")] == [True, True]
        savepoint = job.savepoint()
    lines = committed(job.output)
    assert_equals_one_detector(lines, model, messages)
    assert Counter(lines) == Counter(first + second)
    assert streams["fan"].detector.snapshot() in b"".join(file.read_bytes() for file in savepoint.iterdir())

    # From the savepoint, with another model and parallelism; then the stream falls silent.
    late = Message("fan", np.random.default_rng(3).normal(4, size=(400, 2)), time=2e9)
    stream = Stream("fan", refitted)
    expected = stream.restore(streams["fan"].snapshot(), 0) + stream.receive(late, 0).events
    expected += stream.clear_alarms("evicted", 0)
    with Job(tmp_path, pipeline(refitted, evict_after=1), parallelism=1, savepoint=savepoint) as job:
        job.feed([encode(late)])
        job.wait_for_lines(len(lines) + len(expected))
    added = events_of(list((Counter(committed(job.output)) - Counter(lines)).elements()), "fan")

    def facts(events):
        return Counter((type(e), e.end, e.model, e.statistic, e.reason) for e in events)

    assert facts(added) == facts(expected)
    assert {event.reason for event in added if getattr(event, "state", "") == "cleared"} == {"evicted"}


@needs_java
def test_the_command_listens_on_loopback_only(model, messages, tmp_path):
    model.save(tmp_path / "pump.sdm")
    bad = [*BAD.values(), b"\xff\x00\xed\xa0\x80", b'{"stream": "\\ud800", "samples": [[NaN, 1]]}']
    good = [as_json(message).encode() for message in messages]
    (tmp_path / "in put.jsonl").write_bytes(b"\n".join([*good[:50], *bad, *good[50:]]))
    command = [sys.executable, "-m", "streamdet_plugins.flink", "pump.sdm", "in put.jsonl", "out"]
    environment = os.environ | {"FLINK_LOG_DIR": str(tmp_path)}
    process = psutil.Popen(command, cwd=tmp_path, env=environment, stderr=subprocess.PIPE, text=True)
    sightings = Counter()

    def ended():
        try:
            for member in [process, *process.children(recursive=True)]:
                sightings.update(c.laddr for c in member.net_connections() if c.status == psutil.CONN_LISTEN)
        except psutil.Error:
            pass
        return process.poll() is not None

    with process:
        try:
            wait_for(ended)
        finally:
            if process.poll() is None:
                process.kill()
        summary = process.stderr.read()
    assert process.returncode == 0, summary
    # PyFlink finds a free port by binding one and closing it at once: that is no server.
    addresses = [address.ip.removeprefix("::ffff:") for address, seen in sightings.items() if seen > 2]
    assert set(addresses) == {"127.0.0.1"}
    lines = committed(tmp_path / "out")
    assert_equals_one_detector(lines, model, messages)
    refusals = [json.loads(line.partition(" ")[2]) for line in lines if line.startswith("refused.")]
    assert len(refusals) == len(bad)
    assert {refusal["reason"] for refusal in refusals} == set(BAD)
    assert f"{len(bad)} messages refused" in summary


@pytest.mark.parametrize("cached", [1, 3, 100])
def test_the_cache_is_bounded_and_changes_nothing(model, messages, cached, monkeypatch):
    monkeypatch.setattr(function, "_arrival", lambda *_: 0)
    subtask, rng = Subtask({"*": model}, cached_streams=cached), np.random.default_rng(cached)
    # Shuffled, and with duplicates.
    mixed = [
        messages[index] for index in np.argsort(np.arange(len(messages)) + rng.normal(0, 6, len(messages)))
    ]
    mixed[100:100] = mixed[90:100]
    lines = [line for m in mixed for line in subtask.send(as_json(m) if rng.random() < 0.5 else encode(m))]
    assert lines == as_daemon(model, mixed)
    assert len(subtask.function._cache) == min(cached, len(NAMES))
    assert (subtask.counts["restores"] == 0) == (cached == 100)
    assert subtask.counts["outcome.duplicate.messages"] > 0


@needs_java
@pytest.mark.parametrize("is_bounded", [False, True])
def test_late_and_repeated_messages_are_put_in_order_and_no_wait_lasts(model, tmp_path, is_bounded):
    samples = np.random.default_rng(3).normal(size=(300, 2))
    # The one that never comes is so near the end that only a timer, or the end of the input, ends its wait.
    order = [*range(5), *range(6, 12), 5, 9, *range(12, 26), *range(27, 30)]
    frames = [encode(Message("a", samples[10 * n : 10 * n + 10], time=1.7e9 + n / 10)) for n in order]
    expected = model.detector().push(np.delete(samples, slice(260, 270), axis=0))

    def pipeline(lines):
        return detect(lines.map(base64.b64decode, output_type=function.BYTES).set_parallelism(1), model)

    if is_bounded:
        (tmp_path / "in").write_bytes(b"\n".join(map(base64.b64encode, frames)))
        os.environ.setdefault("FLINK_LOG_DIR", str(tmp_path))
        environment = local_environment(1)
        write_lines(pipeline(read_lines(environment, str(tmp_path / "in"))), str(tmp_path / "output"))
        run(environment)
    else:
        with Job(tmp_path, pipeline, 1) as job:
            job.feed(frames)
            job.wait_for_lines(len(expected))
    found = sorted(
        (e.end, e.statistic) for e in (decode_event(x.encode()) for x in committed(tmp_path / "output"))
    )
    assert found == [(decision.end, decision.statistic) for decision in expected]


@needs_java
def test_a_calendar_decides_as_offline_through_a_change_of_the_clocks(tmp_path):
    rows = np.arange(11 * WEEK, 15 * WEEK)
    samples = in_shifts(1, days=6)
    dated = [Message("a", samples[part], time=float(TIMES[part[0]])) for part in np.array_split(rows, 96)]
    (tmp_path / "in").write_text("\n".join(map(as_json, [*dated, Message("undated", samples[:6])])))
    os.environ.setdefault("FLINK_LOG_DIR", str(tmp_path))
    environment = local_environment(1)
    frames = detect(read_lines(environment, str(tmp_path / "in")), of_shifts(), refusals=True)
    write_lines(frames, str(tmp_path / "output"))
    run(environment)
    lines = committed(tmp_path / "output")
    events = events_of(lines, "a")
    assert [(e.end, e.decision, e.statistic) for e in events if e.topic == "decision"] == [
        (d.end, d.decision, d.statistic) for d in of_shifts().detector().push(samples[rows], TIMES[rows[0]])
    ]
    assert "running on a Saturday" in next(e for e in events if e.topic == "alarm").findings[0].text
    (refusal,) = (line for line in lines if line.startswith("refused.undated"))
    assert "the samples need dates" in refusal


def test_cycles_are_cut_across_messages_from_the_stored_state():
    random = np.random.default_rng(0)
    baseline, later = (press(random, [stroke(random, 0) for _ in range(count)]) for count in (40, 5))
    model = streamdet.fit(baseline, trigger=(1, 2))
    subtask, frames = Subtask({"*": model}, cached_streams=1), []
    for piece in np.array_split(later, 30):
        frames += subtask.send(encode(Message("a", piece)))
        subtask.send(encode(Message("b", piece)))  # This takes its place in the cache.
    assert [each.end for each in events_of(frames, "a")] == [d.end for d in model.detector().push(later)]
    assert len(frames) == 5


def test_state_outranks_the_cache(model, messages):
    subtask = Subtask({"*": model})
    frames = [encode(message) for message in messages if message.stream == "pump2"]
    subtask.send(frames[0])
    checkpoint = dict(subtask.snapshots)
    once = [subtask.send(frame) for frame in frames[1:]]
    subtask.snapshots.update(checkpoint)
    assert [subtask.send(frame) for frame in frames[1:]] == once


def test_refused_messages_leave_no_state(model):
    subtask = Subtask({"pump*": model}, windows_per_message=2)
    elements = [*BAD.values(), None, "", "{\ud800", encode(Message("pump1", np.ones((41, 2))))]
    elements.append(encode(Message("fan", np.ones((5, 2)))))
    assert [subtask.send(element) for element in elements] == [[]] * len(elements)
    rejected = {key.split(".")[1]: n for key, n in subtask.counts.items() if key.endswith(".rejected")}
    assert set(rejected) == {*BAD, "work", "no_model"}
    assert sum(rejected.values()) == subtask.counts["received"] == len(elements)
    assert not subtask.snapshots
    assert not subtask.timers


def test_a_fault_inside_is_counted_and_undone(model, messages, monkeypatch):
    subtask, frames = Subtask({"*": model}), [encode(m) for m in messages if m.stream == "pump1"]
    lines = subtask.send(frames[0])
    with monkeypatch.context() as patch:
        patch.setattr(Stream, "snapshot", lambda _: 1 / 0)
        assert subtask.send(frames[1]) == []
    lines += [line for frame in frames[1:] for line in subtask.send(frame)]
    assert lines == as_daemon(model, map(decode, frames))
    assert subtask.counts["reason.internal.rejected"] == 1


def test_a_damaged_snapshot_starts_afresh(model):
    subtask, message = Subtask({"*": model}), Message("a", np.random.default_rng(0).normal(size=(50, 2)))
    subtask.snapshots["a"] = b"damaged"
    (line,) = subtask.send(encode(message), timestamp=1500)
    event = decode_event(line.encode())
    assert (event.end, event.time) == (50, 1.5)
    assert subtask.counts["damaged_snapshots"] == 1


def test_a_new_model_ends_no_alarm(model, refitted, messages):
    before, after = Subtask({"*": model}), Subtask({"*": refitted})
    for message in messages:
        before.send(encode(message))
    after.snapshots.update(before.snapshots)
    assert after.send(encode(Message("fan", np.ones((1, 3))))) == []
    calm = Message("fan", np.random.default_rng(3).normal(size=(2000, 2)), time=2e9)
    events = [decode_event(line.encode()) for line in after.send(encode(calm))]
    assert [(each.state, each.reason) for each in events if each.topic == "alarm"] == [("cleared", None)]


def test_downtime_is_not_silence(model, messages):
    subtask = Subtask({"*": model}, evict_after=3600)
    subtask.send(encode(messages[0]))
    assert subtask.fire("pump1") == []
    assert "pump1" in subtask.snapshots
    subtask.function._opened -= 3600
    subtask.fire("pump1")
    assert (subtask.snapshots, subtask.timers, subtask.counts["evictions"]) == ({}, set(), 1)


def test_mistakes_are_refused_before_the_job_starts(model, tmp_path):
    class Typed:
        def __init__(self, kind):
            self.get_type = lambda: kind

    with pytest.raises(InputError, match="output type"):
        detect(Typed(Types.PICKLED_BYTE_ARRAY()), model)
    with pytest.raises(InputError, match="cached_streams"):
        detect(Typed(Types.STRING()), model, cached_streams=0)
    for name in ("_hidden", "plain"):
        (tmp_path / name).touch()
    for name, cause in {"absent": "not a file", "_hidden": "skips", "plain": "not empty"}.items():
        with pytest.raises(InputError, match=cause):
            check_paths(tmp_path / name, tmp_path)


@needs_java
def test_a_failed_job_gives_its_first_cause(tmp_path, monkeypatch):
    monkeypatch.setenv("FLINK_LOG_DIR", str(tmp_path))
    environment = local_environment(1, {"restart-strategy.type": "none"})
    write_lines(read_lines(environment, str(tmp_path / "absent")), str(tmp_path / "out"))
    with pytest.raises(
        StreamdetError, match=r"job failed: java.io.FileNotFoundException: [^\n]*absent[^\n]*$"
    ):
        run(environment)


@every_release
def test_the_state_of_a_release_goes_on(release):
    subtask = Subtask({"*": streamdet.load(release / "pump.sdm")})
    subtask.snapshots["pump-worn"] = (release / "flink.state").read_bytes()
    events = [decode_event(line.encode()) for line in subtask.send(scenario.message("pump-worn", 1))]
    assert_same(scenario.facts(events), expected_of(release)["flink"])
