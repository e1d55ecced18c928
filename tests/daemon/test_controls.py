"""Acknowledge, silence and relearn, by their commands and over HTTP, on a real daemon."""

import json
import os
import pty
import re
import subprocess
import urllib.error
import urllib.request

import numpy as np
import pytest
import zmq

import streamdet
from streamdet.client.simulation import pump
from streamdet.daemon.journal import load_clip, load_clip_at, read_actions, read_events
from streamdet.errors import InputError
from tests.client.commands import pump_file, pump_model
from tests.daemon.forking import launcher
from tests.daemon.harness import TOKEN, Daemon, children_import, wait_for, with_token
from tests.daemon.signals import normal
from tests.machine import run

LEARNING = 'workers = 2\n[[streams]]\nmatch = "fan"\nlearn = 600\nfit = { window = 20, features = "raw" }\n'
SHORT_PAUSES = "from streamdet.daemon.learning import registry; registry._LONGEST_PAUSE_SECONDS = 0.1"
SLIGHT, SEVERE, CALM = pump(1200, 1, imbalance=0.4), pump(600, 2, imbalance=5), pump(4000, 3)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("a-folder-whose-path-is-too-long-for-a-socket" * 3)
    with Daemon(folder, pump_file(folder), with_token(folder)) as running:
        yield running


@pytest.fixture
def own_daemon(tmp_path):
    """For a test of what the whole daemon shows, which other tests' streams would change."""
    with Daemon(tmp_path, pump_file(tmp_path)) as running:
        yield running


def send(daemon, stream, *pieces):
    with daemon.sender() as sender:
        sender.send(stream, np.concatenate(pieces))


def command(daemon, *arguments):
    return run(*arguments, "--state", daemon.state).stdout


def post(daemon, body, path="/control", **headers):
    request = urllib.request.Request(daemon.url + path, json.dumps(body).encode(), headers)
    try:
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request) as response:
            return response.status
    except urllib.error.HTTPError as error:
        return error.code


class FirstReleaseSubscriber:
    """Plain ZeroMQ and JSON, using only what the protocol page of release 0.1.0 says."""

    def __init__(self, daemon, stream):
        self.open, self.heard, self._socket = set(), [], daemon.socket(zmq.SUB)
        for topic in (f"alarm.{stream} ", f"state.{stream} "):
            self._socket.subscribe(topic)
        self.read("state")

    def read(self, until):
        topic = ""
        while not topic.startswith(until):
            topic, _, body = self._socket.recv().decode().partition(" ")
            event = json.loads(body)
            if topic.startswith("state"):
                self.open |= {event["alarm"]["id"]} if event["alarm"] else set()
            else:
                self.heard.append(event)
                {"raised": self.open.add, "cleared": self.open.remove}[event["state"]](event["id"])
        return event


def test_an_alarm_that_worsens_keeps_its_id_and_clip_and_needs_acknowledging_again(daemon):
    send(daemon, "worse", CALM)
    subscriber, before = FirstReleaseSubscriber(daemon, "worse"), daemon.metrics()
    send(daemon, "worse", SLIGHT)
    first = subscriber.read("alarm")
    command(daemon, "acknowledge", first["id"][:6], "--note", "Kim")
    assert daemon.metric("stream_acknowledged", stream="worse") == 1
    command(daemon, "acknowledge", first["id"], "--undo")
    assert daemon.metric("stream_acknowledged", stream="worse") == 0
    command(daemon, "acknowledge", first["id"])

    send(daemon, "worse", SEVERE)
    while (worse := subscriber.read("alarm"))["severity"] != "danger":
        pass
    assert (worse["id"], worse["since"], subscriber.open) == (first["id"], first["time"], {first["id"]})
    assert worse["findings"][0]["channel"] == "y"
    after = daemon.metrics()
    assert after("alarms_total") - before("alarms_total") == 1
    assert after("worsened_alarms_total", severity="danger") - before("worsened_alarms_total") == 1
    assert (after("stream_severity", stream="worse"), after("stream_acknowledged", stream="worse")) == (3, 0)
    assert after("stream_health", stream="worse") == pump_model().detector().push(SEVERE)[-1].health

    (latest,) = read_events(daemon.state, "worse", only_open=True)
    whole = np.concatenate([CALM, SLIGHT, SEVERE])
    clip, at_worst = load_clip(daemon.state, latest.id), load_clip_at(daemon.state, latest)
    assert np.array_equal(clip.samples, whole[latest.onset :])
    assert np.array_equal(at_worst.samples, whole[latest.end - 100 : latest.end])
    send(daemon, "worse", CALM)
    assert (subscriber.read("alarm")["state"], subscriber.open) == ("cleared", set())


def test_new_findings_at_one_severity_are_each_journalled_with_a_clip(daemon):
    send(daemon, "spreading", CALM)
    samples = pump(9000, 4) + np.array([0, 0, 0.2])
    samples[3000:, 0] += 0.2
    samples[6000:, 1] += 0.2
    subscriber, before = FirstReleaseSubscriber(daemon, "spreading"), daemon.metrics()
    send(daemon, "spreading", samples)
    heard = [subscriber.read("alarm") for _ in range(3)]
    assert [each["findings"][0]["channel"] for each in heard] == ["z", "x", "y"]
    assert [each["reason"] for each in heard] == [None, "new_findings", "new_findings"]
    assert {(each["id"], each["severity"]) for each in heard} == {(heard[0]["id"], "notice")}
    assert daemon.metric("alarms_total") - before("alarms_total") == 1

    journalled = read_events(daemon.state, "spreading")
    assert [each.end for each in journalled] == [each["end"] for each in heard]
    for each in journalled[1:]:
        clip = load_clip_at(daemon.state, each)
        assert len(clip.samples) >= 100
        assert np.array_equal(clip.samples, samples[clip.start - len(CALM) : each.end - len(CALM)])
    send(daemon, "spreading", CALM)
    assert subscriber.read("alarm")["state"] == "cleared"


def test_a_silence_holds_alarms_back_across_a_crash_and_sends_on_the_one_that_outlasts_it(own_daemon):
    daemon = own_daemon
    send(daemon, "quiet", SEVERE)
    (heard,) = FirstReleaseSubscriber(daemon, "quiet").open
    assert "silenced for 2 h" in command(daemon, "silence", "quiet", "--for", "2h")
    daemon.kill()
    daemon.start()
    subscriber = FirstReleaseSubscriber(daemon, "quiet")
    send(daemon, "quiet", CALM, SEVERE, CALM, SEVERE)
    journalled = [(event.state, event.silenced) for event in read_events(daemon.state, "quiet")]
    assert journalled == [
        ("raised", False),
        ("cleared", False),
        ("raised", True),
        ("cleared", True),
        ("raised", True),
    ]
    assert (subscriber.read("alarm")["id"], subscriber.open) == (heard, set())
    assert FirstReleaseSubscriber(daemon, "quiet").open == set()
    metric = daemon.metrics()
    assert (metric("stream_silenced"), metric("silenced_alarms_total"), metric("alarms_total")) == (1, 2, 0)

    command(daemon, "silence", "quiet", "--for", "0.01s")
    assert subscriber.read("alarm")["after_silence"]
    assert (
        subscriber.open == {event.id for event in read_events(daemon.state, "quiet", only_open=True)} != set()
    )
    assert len(subscriber.heard) == 2
    actions = [
        json.loads(line) for line in command(daemon, "events", "--actions", "--stream", "quiet").splitlines()
    ]
    assert [(each["by"], each["undo"]) for each in actions] == [("command", False)] * 2 + [("timer", True)]


def test_an_open_alarm_keeps_its_time_and_id_on_the_page_after_a_hundred_other_events(daemon):
    send(daemon, "lasting", SEVERE)
    (alarm,) = read_events(daemon.state, "lasting")
    with daemon.sender() as sender:
        for number in range(51):
            sender.send(f"brief{number}", np.concatenate([SEVERE, CALM[:600]]))
    assert alarm.id not in {event["id"] for event in daemon.status()["alarms"]}
    assert re.search(f'Since <time data-unix="{int(alarm.time)}".*Alarm {alarm.id[:8]}', daemon.get("/"))


def test_a_terminal_lists_alarms_and_actions_together_with_notes_as_text(daemon):
    send(daemon, "listed", SEVERE)
    command(daemon, "silence", "listed", "--for", "90min", "--note", "[red]\x1b[2J")
    ours, theirs = pty.openpty()
    arguments = [launcher(), "-m", "streamdet", "events", "--stream", "listed", "--state", daemon.state]
    subprocess.run(arguments, stdout=theirs, check=True)
    _, raised, silenced = os.read(ours, 4096).decode().splitlines()
    os.close(ours)
    os.close(theirs)
    assert re.search(r"alarm raised +danger .* y: the", raised)
    assert re.search(r"silenced for 90 min +\[red\]\\x1b\[2J$", silenced)
    command(daemon, "silence", "listed", "--undo")


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (("silence", "nobody", "--for", "1h"), "no stream called 'nobody'"),
        (("silence", "known", "--for", "soon"), "not a duration"),
        (("silence", "known", "--for", "0s"), "more than no time"),
        (("silence", "known", "--undo"), "not silenced"),
        (("silence", "known"), "--for"),
        (("acknowledge", "zz"), "no alarm has the id"),
        (("relearn", "known"), "not under a rule with `learn`"),
    ],
)
def test_a_wrong_request_names_its_cause(daemon, arguments, cause):
    send(daemon, "known", CALM[:100])
    with pytest.raises(InputError, match=cause):
        command(daemon, *arguments)
    assert not read_actions(daemon.state, "known")


def test_only_the_token_from_the_pages_own_origin_changes_anything(daemon):
    send(daemon, "guarded", SEVERE)
    silence, right = (
        {"action": "silence", "target": "guarded", "duration": "1h"},
        {"Authorization": f"Bearer {TOKEN}"},
    )
    (alarm,) = read_events(daemon.state, "guarded")
    for headers in (
        {},
        {"Authorization": "Bearer é"},
        {"Cookie": f"token={TOKEN}"},
        right | {"Origin": "http://site.example"},
        right | {"Origin": "null"},
        right | {"Sec-Fetch-Site": "same-site"},
        right | {"Host": "site.example", "Origin": "http://site.example"},
    ):
        assert post(daemon, silence, **headers) == 403
        assert (
            post(daemon, {"alarm": alarm.id, "meaning": "normal", "name": "x"}, "/accept", **headers) == 403
        )
    assert post(daemon, silence | {"duration": 3}, **right) == 400
    assert not read_actions(daemon.state, "guarded")
    assert streamdet.load(daemon.folder / "pump.sdm").fingerprint == pump_model().fingerprint
    assert post(daemon, silence, **right, Origin=daemon.url) == 200
    assert [action.by for action in read_actions(daemon.state, "guarded")] == ["page"]
    assert (daemon.state / "control.sock").stat().st_mode & 0o777 == 0o600

    # Its samples go over ipc://, which not everyone who reaches the port may open.
    assert "<h4>Signal" not in daemon.get(f"/alarm?id={alarm.id}")
    assert b"<h4>Signal" in daemon.open(f"/alarm?id={alarm.id}", **right).read()


def test_relearning_now_or_after_a_silence_gives_a_new_model_and_can_be_undone(tmp_path):
    def model():
        return daemon.status()["streams"][0]["model"]

    with Daemon(tmp_path, config=LEARNING) as daemon:
        send(daemon, "fan", normal(600))
        first = wait_for(model)
        assert post(daemon, {"action": "relearn", "target": "fan"}, Authorization="Bearer ") == 403
        with pytest.raises(InputError, match="silence it first"):
            command(daemon, "relearn", "fan", "--after-silence")
        command(daemon, "silence", "fan", "--for", "1h")
        command(daemon, "relearn", "fan", "--after-silence")
        send(daemon, "fan", normal(200, 2) + 9)
        assert (model(), daemon.metric("stream_relearn_pending"), daemon.metric("open_alarms")) == (
            first,
            1,
            1,
        )

        assert "taking a new baseline" in command(daemon, "silence", "fan", "--undo")
        send(daemon, "fan", normal(600, 3) + 9)
        assert wait_for(model) != first
        send(daemon, "fan", normal(200, 4) + 9)
        assert daemon.status()["streams"][0]["state"] == "H0"
        assert {event.silenced for event in read_events(daemon.state)} == {True}

        command(daemon, "relearn", "fan", "--undo")
        assert model() == first
        command(daemon, "relearn", "fan")
        send(daemon, "fan", normal(600, 5))
        command(daemon, "relearn", "fan")  # while that baseline is being fitted
        send(daemon, "fan", normal(150, 6))
        assert [(each["state"], each["learned"]) for each in daemon.status()["streams"]] == [
            ("learning", 0.25)
        ]


def test_relearning_frees_a_stream_whose_fit_keeps_failing(tmp_path):
    # While this file is there, every fit ends at its start, as one would that is too large for the device.
    (trap := tmp_path / "failing").touch()
    (tmp_path / "sitecustomize.py").write_text(
        "import os, sys\n"
        f"if 'streamdet.daemon.learning.child' in sys.orig_argv and os.path.exists({str(trap)!r}):\n"
        "    os._exit(9)\n"
    )
    setup = f"{children_import(tmp_path)}; {SHORT_PAUSES}"
    with Daemon(tmp_path, config=LEARNING.removeprefix("workers = 2"), setup=setup) as daemon:
        send(daemon, "fan", normal(600))
        daemon.wait_for_metric("stream_stale_reason", 1, reason="fit_failed")
        assert "The model of fan could not be fitted" in daemon.get("/")
        trap.unlink()
        command(daemon, "relearn", "fan")
        send(daemon, "fan", normal(600, 3) + 9)
        daemon.wait_for_log("learned")
        send(daemon, "fan", normal(200, 4) + 9)
        assert daemon.status()["streams"][0]["state"] == "H0"
        assert "could not be fitted" not in daemon.get("/")
