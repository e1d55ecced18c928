import contextlib
import os

import numpy as np
import psutil
import pytest

from benchmarks.simulated import duty_cycle, variable_machine
from streamdet.daemon.config.schema import LearningOptions
from streamdet.daemon.journal import load_clip, read_events
from streamdet.daemon.learning import learner
from streamdet.daemon.learning.child import FitJob
from streamdet.daemon.learning.files import learned_models, learned_path, save_learned
from streamdet.daemon.loop import Loop
from streamdet.wire import Message, encode
from tests.daemon.harness import COLD_CHILDREN, Daemon, children_import, collect, wait_for
from tests.daemon.signals import WINDOW, episode, normal, small_model

CONFIG = """
[[streams]]
learn = "40s"
fit = { window = 20, rate = 100, features = "raw", max_reference = 64 }
"""


def fitting(children):
    """Those of these processes that fit."""
    found = []
    for child in children:
        with contextlib.suppress(psutil.Error):  # It has just ended.
            found += [child] if "streamdet.daemon.learning.child" in child.cmdline() else []
    return found


@pytest.mark.parametrize("workers", [1, 2])
def test_a_stream_learns_across_a_kill_and_keeps_its_model(tmp_path, workers):
    baseline, name = normal(4000, 1000), "../x"
    with Daemon(tmp_path, config=CONFIG, options=["--workers", workers]) as daemon:
        sender = daemon.sender()
        sender.send(name, baseline[:1000])
        sender.flush()
        daemon.kill()
        (status,) = daemon.start().status()["streams"]
        assert (status["state"], status["learned"]) == ("learning", 0.25)
        sender.send(name, baseline[1000:])
        daemon.wait_for_log("learned")
        assert daemon.stop() == 0
        subscriber = daemon.start().subscriber(topics=["alarm"])
        sender.send(name, episode()[: 20 * WINDOW])
        (alarm,) = collect(subscriber, bool)
        assert (alarm.onset, alarm.model) == (4200, small_model().fingerprint[:8])
        path = learned_models(daemon.state)[name]
        assert load_clip(daemon.state, alarm.id).model == path
        assert path.parent == daemon.state / "models"
        path.unlink()
        assert daemon.reload()
        assert daemon.status()["streams"][0]["learned"] == 0


def test_a_baseline_that_cannot_be_fitted_is_taken_again(tmp_path):
    with Daemon(tmp_path, config=CONFIG) as daemon:
        sender = daemon.sender()
        sender.send("a", np.zeros((4000, 3)))
        assert "new baseline" in daemon.wait_for_log("fit_failed")["message"]
        sender.send("a", normal(4000))
        daemon.wait_for_log("learned")
        sender.send("a", normal(WINDOW))
        daemon.wait_for_metric("decisions_total", 1)


def test_a_killed_fit_and_a_damaged_model_never_make_the_present_fault_normal(tmp_path):
    fingerprint = small_model().fingerprint[:8]
    with Daemon(tmp_path, config=CONFIG, setup=COLD_CHILDREN) as daemon:
        sender, subscriber = daemon.sender(), daemon.subscriber(topics=["alarm"])
        sender.send("a", normal(4000, 1000))
        daemon.wait_for_log("fitting")
        wait_for(lambda: fitting(daemon.workers()))[0].kill()
        assert "trying again" in daemon.wait_for_log("fit_failed")["message"]
        sender.send("a", normal(4000, 2) + 4)
        (alarm,) = collect(subscriber, bool)
        assert (alarm.onset, alarm.model) == (4000, fingerprint)
        assert daemon.stop() == 0
        for path in (daemon.state / "models").iterdir():
            path.write_bytes(path.read_bytes()[1:] + b"?")
        daemon.start()
        sender.send("a", normal(4000, 3) + 4)
        daemon.wait_for_metric("decisions_total", 200, decision="H1")
        (status,) = daemon.status()["streams"]
        assert (status["state"], status["model"], status["alarm"]["state"]) == ("H1", fingerprint, "raised")


def test_one_child_fits_many_streams_and_ends_and_their_models_outlast_the_workers(tmp_path):
    names, children = [f"s{number}" for number in range(6)], set()
    setup = f"{COLD_CHILDREN}; from streamdet.daemon.learning import learner; learner._IDLE_SECONDS = 1"
    with Daemon(tmp_path, config=CONFIG, options=["--workers", 2], setup=setup) as daemon:
        sender = daemon.sender()
        sender.send("flat", np.zeros((4000, 3)))
        for name in names:
            sender.send(name, normal(4000, 1000))

        def all_are_fitted():
            children.update(fitting(daemon.workers()))
            return daemon.metric("fits_total") == 1 + len(names)

        wait_for(all_are_fitted)
        assert len(children) == 1
        assert daemon.metric("fits_total", result="failed") == 1
        wait_for(lambda: not fitting(daemon.workers()), "the idle child to end")
        sender.send(names[0], normal(WINDOW))
        sender.flush()
        for worker in daemon.workers():
            worker.kill()
        for name in names:
            sender.send(name, normal(WINDOW, 1))
        daemon.wait_for_metric("decisions_total", 1 + len(names))
        models = {each["stream"]: each["model"] for each in daemon.status()["streams"]}
        assert models == dict.fromkeys(names, small_model().fingerprint[:8]) | {"flat": None}


def test_a_fit_that_hangs_is_reported_and_the_next_one_runs(tmp_path, monkeypatch):
    loop, ended = Loop(), []
    queue = learner.Learner(loop, lambda stream, failure: ended.append((stream, failure.cause)))
    with contextlib.closing(queue), loop._wakeup_reader, loop._wakeup_writer:
        with monkeypatch.context() as patch:
            patch.setattr(learner, "_HUNG_SECONDS", 0.05)
            queue.enqueue(FitJob(str(tmp_path), "hangs", LearningOptions()))
        wait_for(lambda: fitting(psutil.Process().children()))[0].suspend()
        queue.enqueue(FitJob(str(tmp_path), "next", LearningOptions()))
        wait_for(lambda: loop.turn(wait=True) or len(ended) == 2)
    assert [stream for stream, _ in ended] == ["hangs", "next"]
    assert "had not ended" in ended[0][1]
    assert "no daemon has kept state" in ended[1][1]  # which only a running child can say


@pytest.mark.parametrize("workers", [1, 2])
def test_an_evicted_streams_model_is_read_only_when_it_comes_back(tmp_path, workers, model):
    setup = "from streamdet.daemon.learning import registry; registry._LONGEST_PAUSE_SECONDS = 0.1"
    daemon = Daemon(tmp_path, config=CONFIG, options=["--workers", workers], setup=setup)
    daemon.state.mkdir(0o700)
    for name in ("back", "damaged"):
        save_learned(daemon.state, name, model)
    learned_path(daemon.state, "damaged").write_bytes(b"not a model")
    with daemon:
        assert daemon.reload()
        assert not daemon.logs("model_damaged")
        sender, subscriber = daemon.sender(), daemon.subscriber(topics=["decision"])
        sender.send("back", normal(WINDOW) + 4)
        (decision,) = collect(subscriber, bool)
        assert (decision.end, decision.decision, decision.model) == (WINDOW, "H1", model.fingerprint[:8])
        sender.send("damaged", normal(4000) + 4)
        assert daemon.wait_for_log("model_damaged")["stream"] == "damaged"
        daemon.wait_for_metric("stream_stale_reason", 1, reason="model_damaged")
        assert daemon.metric("fits_total", result="ok") == 0


def test_a_variable_speed_fleet_alarms_only_for_an_imbalance(tmp_path):
    """Each simulated machine learns for half an hour, runs on for ten minutes, and then one is unbalanced."""
    config = '[[streams]]\nlearn = "30min"\nfit = { rate = 100 }\n'
    with Daemon(tmp_path, config=config) as daemon:
        sender = daemon.sender()
        for number in range(3):
            random = np.random.default_rng(number)
            speed = duty_cycle(random, 240_000, 100, 5)
            speed = np.minimum(speed, speed[:180_000].max())  # A speed that was never seen is a change.
            speed = np.r_[speed, np.linspace(speed[-1], 0.9, 1000), np.full(3000, 0.9)]
            imbalance = np.where(np.arange(len(speed)) >= 241_000, 1.5 if number == 2 else 1, 1)
            for part in np.split(variable_machine(random, speed, imbalance, rpm=number == 1), 244):
                sender.send(f"pump{number}", part)
        sender.flush()
        daemon.wait_for_metric("decisions_total", 3 * 500)  # The window that is chosen has 128 samples.
        alarms = wait_for(lambda: read_events(daemon.state), "the alarm")
        assert {(alarm.stream, alarm.state) for alarm in alarms} == {("pump2", "raised")}
        assert 241_000 <= alarms[0].end <= 241_400


def test_the_warnings_of_child_processes_are_logged_in_the_daemons_format(tmp_path):
    (tmp_path / "sitecustomize.py").write_text(
        "import sys, warnings, streamdet\n"
        "if 'streamdet.daemon.learning.child' in sys.orig_argv:\n"
        "    fit = streamdet.fit\n"
        "    streamdet.fit = lambda *data, **options: warnings.warn('odd') or fit(*data, **options)\n"
    )
    with Daemon(tmp_path, config=CONFIG, setup=children_import(tmp_path)) as daemon:
        daemon.sender().send("a", normal(4000))
        assert "odd" in daemon.wait_for_log("py.warnings")["message"]


def test_evicted_streams_keep_only_so_many_models(tmp_path):
    config = f'evict_after = "200ms"\nstale_after = "100ms"\nlimits.learned_models = 2\n{CONFIG}'
    (tmp_path / "state").mkdir()
    for name in "dcba":
        save_learned(tmp_path / "state", name, small_model())
        os.utime(learned_path(tmp_path / "state", name).with_suffix(".stream"), (0, -ord(name)))
    with Daemon(tmp_path, config=config) as daemon:
        daemon.socket().send(encode(Message("d", normal(WINDOW))))
        daemon.wait_for_metric("deleted_models_total", 2)
        assert (daemon.metric("decisions_total"), daemon.metric("evictions_total")) == (1, 1)
        assert list(learned_models(daemon.state)) == ["a", "d"]
        assert len(list((daemon.state / "models").iterdir())) == 4
