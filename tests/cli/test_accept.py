"""`streamdet accept` and a real daemon, on simulated pumps."""

import itertools
import os
import shutil
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest

import streamdet
from streamdet.client.simulation import pump
from streamdet.daemon.control_socket import Request, ask
from streamdet.daemon.journal import read_actions, read_events
from streamdet.daemon.lessons.examples import abnormal_stretches
from streamdet.daemon.lessons.past import episodes
from streamdet.daemon.storage.lessons import index_path, read_index
from streamdet.errors import FitError, InputError
from streamdet.recordings import read
from tests.client.commands import ROOT, pump_file, pump_model
from tests.daemon.forking import Forked
from tests.daemon.harness import PATIENCE, Daemon, wait_for
from tests.machine import RATE, run

seeds = itertools.count(1)


def running(windows, **options):
    return pump(round(100 * windows), next(seeds), **options)


@pytest.fixture(params=[1])
def daemon(tmp_path, request):
    with Daemon(tmp_path, pump_file(tmp_path), options=["--workers", request.param]) as started:
        yield started


def send(daemon, stream, *parts, time=None):
    """The alarm events that this adds."""
    before = len(read_events(daemon.state, stream))
    with daemon.sender() as sender:
        sender.send(stream, np.concatenate(parts), time)
    return read_events(daemon.state, stream)[before:]


def alarms_of(daemon, stream, *middle):
    """Those that are raised by `middle`, which begins and ends within a window."""
    return [event for event in send(daemon, stream, running(5.5), *middle, running(20.5)) if event.is_new]


def accept(daemon, *arguments):
    return run("accept", *arguments, "--state", daemon.state).stdout


def status(daemon, stream):
    return next(each for each in daemon.status()["streams"] if each["stream"] == stream)


@pytest.mark.parametrize("daemon", [1, 2], indirect=True)
def test_a_lesson_is_for_one_stream_unless_asked_and_each_can_be_undone(daemon):
    path, original = daemon.folder / "pump.sdm", pump_model().to_bytes()
    brief, _, _ = (alarms_of(daemon, "a", running(3, speed=1.15))[0] for _ in range(3))
    (imbalance,) = alarms_of(daemon, "a", running(12, imbalance=1))
    shown = accept(daemon, brief.id[:6], "--normal", "faster", "--preview")
    assert "3 of the stream's 4 past alarms" in shown
    assert "times the amplitude" in shown
    assert not index_path(daemon.state).exists()

    assert "reloaded" in accept(daemon, brief.id[:6], "--normal", "faster")
    assert not alarms_of(daemon, "a", running(30, speed=1.15))
    assert alarms_of(daemon, "a", running(10, speed=1.15, imbalance=0.6))
    assert alarms_of(daemon, "b", running(10, speed=1.15))
    with pytest.raises(InputError, match="already has a normal mode called"):
        accept(daemon, imbalance.id, "--fault", "faster")

    accept(daemon, imbalance.id, "--fault", "imbalance", "--all")
    for stream in "abc":
        assert [each.label for each in alarms_of(daemon, stream, running(9, imbalance=1))] == ["imbalance"]
    first, second = read_index(daemon.state).lessons
    assert [line.split()[0] for line in accept(daemon, "--list").splitlines()] == [first.id, second.id]

    accept(daemon, "--undo", first.id)
    assert [each.label for each in alarms_of(daemon, "a", running(9, speed=1.15))] == ["unknown"]
    assert status(daemon, "a")["model"] == status(daemon, "b")["model"] != pump_model().fingerprint
    accept(daemon, "--undo", path)
    assert (status(daemon, "a")["model"], path.read_bytes()) == (pump_model().fingerprint, original)
    with pytest.raises(InputError, match="nothing to undo"):
        accept(daemon, "--undo", path)
    journalled = [(each.summary, each.lesson) for each in read_actions(daemon.state)]
    assert journalled == [(f"lesson {did}", one.id) for did in ("taken", "undone") for one in (first, second)]


def test_a_span_of_weeks_ago_is_learnt_with_or_without_alarms_and_no_more_than_it(daemon):
    start, day = time.time() // 86400 * 86400 - 40 * 86400, 86400
    for number in range(35):
        speed = {3: 1.2, 4: 0.8}.get(number, 1.0)
        send(daemon, "a", running(60, speed=speed), time=start + number * day)
    # A single window raises no alarm.
    assert not send(daemon, "a", running(9), running(1, speed=1.4), running(9), time=start + 35 * day)

    def span(first, last, name):
        ends = (time.strftime("%Y-%m-%d %H:%M", time.localtime(start + each * day)) for each in (first, last))
        return accept(
            daemon, "--stream", "a", "--since", next(ends), "--until", next(ends), "--normal", name, "-y"
        )

    span(2.5, 3.5, "fast")
    span(10, 30, "as ever")
    span(35, 36, "very fast")
    for number, (speed, is_normal) in enumerate([(1.2, True), (1.4, True), (0.8, False)], 36):
        raised = send(daemon, "a", running(20, speed=speed), time=start + number * day)
        assert bool(raised) != is_normal
    with pytest.raises(InputError, match="no window of a is kept from that span: its history is"):
        span(-9, -1, "early")
    with pytest.raises(InputError, match="no signal of a stream called 'nobody'"):
        accept(daemon, "--stream", "nobody", "--since", "1d", "--normal", "x")


def test_an_alarm_that_got_worse_teaches_the_signal_that_its_page_shows(daemon):
    stages = running(5), running(40, speed=1.12), running(40, speed=1.12, imbalance=3)
    events = send(daemon, "a", *stages)
    assert [events[0].severity, events[-1].severity] == ["notice", "danger"]
    accept(daemon, events[0].id, "--fault", "imbalance")
    (named,) = send(daemon, "a", running(10, speed=1.12, imbalance=3))
    assert (named.id, named.state, named.label) == (events[0].id, "raised", "imbalance")
    send(daemon, "a", running(40))
    assert [each.label for each in alarms_of(daemon, "a", running(9, speed=1.12))] == ["unknown"]
    accept(daemon, "--undo", daemon.folder / "pump.sdm")

    as_normal = "accept", events[0].id, "--normal", "cleaning", "--state", daemon.state
    for answer, code in (("", 1), ("no\n", 1), ("y\n", 0)):
        assert not read_index(daemon.state).lessons
        typed = f"import io, sys; sys.stdin = io.StringIO({answer!r})"
        assert Forked(as_normal, log := daemon.folder / "log", typed).wait(PATIENCE) == code
        assert "This calls a danger normal" in log.read_text()
    assert not alarms_of(daemon, "a", running(20, speed=1.12), running(20, speed=1.12, imbalance=3))


def test_no_new_model_ends_an_alarm_before_the_streams_own_data_does(daemon):
    faster, tripped, worn = (
        send(daemon, stream, running(5), running(12, **options))[-1]
        for stream, options in (("a", {"speed": 1.15}), ("b", {"imbalance": 5}), ("c", {"imbalance": 1}))
    )
    for alarm in (tripped, worn):
        run("acknowledge", alarm.id, "--state", daemon.state)

    def check_open(*alarms):
        assert {each.id for each in read_events(daemon.state, only_open=True)} == {each.id for each in alarms}
        assert daemon.metric("stream_acknowledged") == 2

    assert "0 of the other streams' 2 open alarms" in accept(daemon, faster.id, "--normal", "faster", "--all")
    check_open(faster, tripped, worn)
    assert not any(each.state == "cleared" for each in send(daemon, "c", running(30, imbalance=1)))
    (cleared,) = send(daemon, "a", running(6, speed=1.15))
    assert (cleared.id, cleared.state, cleared.reason) == (faster.id, "cleared", None)

    streamdet.fit(running(80), window=50, rate=RATE).save(daemon.folder / "pump.sdm")
    assert daemon.reload()
    daemon.stop()
    daemon.start()
    check_open(tripped, worn)
    assert status(daemon, "b")["alarm"]["severity"] == "danger"
    assert "replaced since: 1 lesson" in daemon.get("/stream?name=a")
    assert [(each.id, each.state) for each in send(daemon, "b", running(10))] == [(tripped.id, "cleared")]


def test_a_lesson_for_all_asks_again_before_it_ends_another_streams_warning(daemon):
    warning = send(daemon, "b", running(5), running(12, imbalance=1))[-1]
    send(daemon, "a", running(9), running(1, imbalance=1), running(9))
    wish = "--stream", "a", "--since", "1h", "--normal", "loaded", "--all", "--preview"
    assert "1 of the other streams' 1 open alarm" in (shown := accept(daemon, *wish))
    assert warning.severity in shown
    send(daemon, "c", running(30))
    assert "warning" not in accept(daemon, "--stream", "c", "--since", "1h", "--normal", "calm", "--all")


KILLED_AT_A_CALL = """
import os, signal, sys
def count(event, arguments):
    global left
    is_file = event in ("open", "os.rename", "os.remove") and "state/lessons" in str(arguments[0])
    if is_file or event == "socket.connect":
        left -= 1
        if not left:
            os.kill(os.getpid(), signal.SIGKILL)
sys.addaudithook(count)
"""


def test_a_kill_at_any_moment_leaves_the_old_models_or_the_new_ones(daemon):
    (own,), (shared,) = (alarms_of(daemon, "a", running(6, speed=speed)) for speed in (1.15, 0.85))
    send(daemon, "b", running(2))
    accept(daemon, own.id, "--normal", "faster")

    def models():
        # The daemon looks for lessons by itself, so this request only saves the wait.
        ask(daemon.state, Request("load_lessons", "a"))
        return tuple(status(daemon, stream)["model"] for stream in "ab")

    old, seen = models(), []
    arguments = "accept", shared.id, "--normal", "slower", "--all", "--state", daemon.state
    for calls in itertools.count(1):
        ended = Forked(arguments, daemon.folder / "log", f"left = {calls}{KILLED_AT_A_CALL}").wait(PATIENCE)
        seen.append(models())
        if seen[-1] != old:
            accept(daemon, "--undo", read_index(daemon.state).lessons[-1].id)
            assert models() == old
        if ended == 0:
            break
        assert ended == -9
    new = seen[-1]
    assert set(seen) == {old, new}
    assert not set(old) & set(new)
    assert min(seen.count(old), seen.count(new)) > 1
    assert len(list(index_path(daemon.state).parent.iterdir())) <= 6


def test_a_lesson_without_a_daemon_is_in_force_and_journalled_from_the_next_start(daemon):
    (alarm,) = alarms_of(daemon, "a", running(40, speed=1.15))
    daemon.stop()
    assert "next start" in accept(daemon, "--stream", "a", "--since", "1h", "--normal", "faster")
    for _ in range(2):
        daemon.start()
        assert not alarms_of(daemon, "a", running(10, speed=1.15))
        assert len(wait_for(lambda: read_actions(daemon.state))) == 1
        daemon.stop()
    (taught,) = index_path(daemon.state).parent.glob("*.sdm")
    taught.write_bytes(taught.read_bytes()[:-1])
    daemon.start().wait_for_log("lessons_damaged")
    assert alarms_of(daemon, "a", running(10, speed=1.15))
    accept(daemon, alarm.id, "--normal", "faster")
    assert not alarms_of(daemon, "a", running(10, speed=1.15))


@pytest.mark.skipif(os.geteuid() != 0, reason="only root can write as another user")
def test_what_root_teaches_belongs_to_the_daemons_user(daemon):
    (alarm,) = alarms_of(daemon, "a", running(6, speed=1.15))
    daemon.stop()
    with tempfile.TemporaryDirectory() as state:  # No other user may enter the folders of tests.
        os.chown(
            shutil.copytree(daemon.state, state, dirs_exist_ok=True, ignore=lambda *_: ["control.sock"]),
            99,
            99,
        )
        run("accept", alarm.id, "--normal", "faster", "--state", state)
        assert {each.stat().st_uid for each in Path(state).glob("lessons/**")} == {99}


def test_bad_data_and_unclear_wishes_are_refused(daemon, tmp_path):
    (frozen,) = alarms_of(daemon, "a", np.full((1500, 3), np.nan))
    one, other = (alarms_of(daemon, stream, running(4, imbalance=1))[0].id for stream in "ab")
    for arguments, message in [
        ((frozen.id, "--normal", "off"), "bad data"),
        ((frozen.id,), "--normal NAME"),
        ((one, other, "--normal", "x"), "different streams, a and b"),
        (("--stream", "a", "--normal", "x"), "--since"),
        ((one, "--since", "1h", "--normal", "x"), "either"),
        (("--stream", "a", "--since", "1h", "--until", "2h", "--normal", "x"), "ends before"),
        (("--stream", "a", "--since", "01/02/2027", "--normal", "x"), "takes a date such as"),
        ((one, "--fault", "unknown"), "cannot be a name"),
        (("--undo", ""), "not the id"),
    ]:
        with pytest.raises(InputError, match=message):
            accept(daemon, *arguments)
    accept(daemon, one, other, one, "--export", tmp_path / "clips.csv")
    clips = read(tmp_path / "clips.csv")
    assert (len(clips.pieces), clips.layout.channels) == (2, ("x", "y", "z"))


@pytest.mark.parametrize("seed", range(20))
def test_no_healthy_sample_around_a_fault_goes_to_a_model_that_fits_each_lesson(seed):
    before, during, after = np.random.default_rng(seed).integers([0, 800, 0], [500, 1200, 300])
    fault = pump(during, seed, imbalance=2)
    samples = np.concatenate([pump(before, seed + 200), fault, pump(after, seed + 300)])
    learned = np.concatenate(abnormal_stretches([samples], pump_model()))
    assert np.isin(learned[:, 1], fault[:, 1]).all()
    assert len(learned) >= during - 400


@pytest.mark.parametrize(
    ("options", "severity"),
    [
        ({"hop": 25}, 1),
        ({"fault": pump(3000, 400, rattle=1)}, 1),
        ({"cusum": True, "false_alarm_every": 100_000}, 0.1),
        ({"features": "raw"}, 2),
    ],
    ids=["overlapping", "two classes", "cusum", "raw"],
)
def test_other_kinds_of_model_learn_a_mode(tmp_path, options, severity):
    streamdet.fit(pump(10_000, 0), window=100, **options).save(tmp_path / "m.sdm")
    with Daemon(tmp_path, tmp_path / "m.sdm") as daemon:
        if "features" in options:
            with pytest.raises(FitError, match="this kind of model needs 5"):
                accept(daemon, alarms_of(daemon, "a", running(4, imbalance=severity))[0].id, "--normal", "x")
        alarm = send(daemon, "a", pump(550, 401), pump(4000, 402, imbalance=severity))[0]
        accept(daemon, alarm.id, "--normal", "loaded", "--yes")
        assert not any(each.is_new for each in send(daemon, "a", pump(4000, 403, imbalance=severity)))
        assert not read_events(daemon.state, only_open=True)


def test_the_past_is_read_from_a_folder_of_the_first_release_that_no_daemon_has_upgraded(tmp_path):
    state = shutil.copytree(ROOT / "tests" / "stored" / "0.1.0" / "state", tmp_path / "state")
    alarm = next(each for each in read_events(state) if each.kind == "change")
    assert alarm.id in [each.shown.id for each in episodes(state, alarm.stream)]
