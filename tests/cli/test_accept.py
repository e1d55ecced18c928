import itertools
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import streamdet
from streamdet.client.model_versions import replace_model
from streamdet.client.simulation import pump
from streamdet.client.teaching import abnormal_stretches, teach, undo
from streamdet.daemon.journal import Clip, read_events
from streamdet.errors import FitError, InputError
from streamdet.recordings import read
from tests.client.commands import pump_file, pump_model
from tests.daemon.harness import Daemon
from tests.evaluation.machine import run

seeds = itertools.count(1)


@pytest.fixture(scope="module")
def daemon(tmp_path_factory):
    folder = tmp_path_factory.mktemp("accept")
    with Daemon(folder, pump_file(folder)) as running:
        yield running


def alarms_of(daemon, middle):
    """The alarms that a new stream raises, whose `middle` begins and ends within a window."""
    stream = f"pump{next(seeds)}"
    with daemon.sender() as sender:
        sender.send(stream, np.concatenate([pump(550, next(seeds)), middle, pump(950, next(seeds))]))
    return [event for event in read_events(daemon.state, stream) if event.is_new]


def accept(daemon, *arguments):
    return run("accept", *arguments, "--state", daemon.state).stdout


def test_a_fault_gets_its_name_a_mode_stops_alarming_and_both_can_be_undone(daemon):
    path = daemon.folder / "pump.sdm"
    path.chmod(0o640)
    original = path.read_bytes()
    (imbalance,) = alarms_of(daemon, pump(1800, 101, imbalance=1))
    assert "reloaded" in accept(daemon, imbalance.id[:6], "--fault", "imbalance")
    assert [alarm.label for alarm in alarms_of(daemon, pump(1800, 102, imbalance=1))] == ["imbalance"]

    (rattle,) = alarms_of(daemon, pump(1800, 103, rattle=1))
    assert rattle.label != "imbalance"
    with pytest.raises(InputError, match="already has a fault called"):
        accept(daemon, rattle.id, "--normal", "imbalance")
    accept(daemon, rattle.id, "--normal", "cleaning")
    assert not alarms_of(daemon, pump(1800, 104, rattle=1))
    with pytest.raises(InputError, match="already takes the clip"):
        accept(daemon, rattle.id, "--normal", "cleaning")

    accept(daemon, "--undo", path)
    assert alarms_of(daemon, pump(1800, 104, rattle=1))
    later = streamdet.load(path).fingerprint
    accept(daemon, "--undo", path)
    assert (path.read_bytes(), path.stat().st_mode & 0o777) == (original, 0o640)
    assert streamdet.load(f"{path}.undone").fingerprint == later
    with pytest.raises(InputError, match="no earlier model"):
        accept(daemon, "--undo", path)


def test_short_alarms_are_refused_alone_and_learned_together(daemon, tmp_path):
    path = daemon.folder / "pump.sdm"
    ids = [alarms_of(daemon, pump(400, seed, imbalance=1))[0].id for seed in (105, 106, 107)]
    with pytest.raises(FitError, match="5 are needed"):
        accept(daemon, ids[0], ids[0], "--fault", "knock")
    assert streamdet.load(path).fingerprint == pump_model().fingerprint
    assert "the fault 'knock'" in accept(daemon, *ids, "--fault", "knock")
    accept(daemon, "--undo", path)
    accept(daemon, *ids, "--export", tmp_path / "clips.csv")
    clips = read(tmp_path / "clips.csv")
    assert (len(clips.pieces), clips.layout.channels) == (3, ("x", "y", "z"))


def test_undo_never_goes_back_past_a_later_fit(tmp_path):
    path = pump_file(tmp_path)
    replace_model(path, streamdet.refit(pump_model(), fault={"worn": pump(1500, 1, imbalance=2)}))
    taught, refitted = path.read_bytes(), streamdet.fit(pump(3000, 7))
    refitted.save(path)
    with pytest.raises(InputError, match="has been fitted or replaced since"):
        undo(path)
    assert streamdet.load(path).fingerprint == refitted.fingerprint
    path.write_bytes(taught)
    undo(path)
    assert streamdet.load(path).fingerprint == pump_model().fingerprint


def test_bad_data_and_unclear_wishes_are_refused(daemon):
    (frozen,) = [alarm for alarm in alarms_of(daemon, np.full((1500, 3), np.nan)) if alarm.kind == "sensor"]
    with pytest.raises(InputError, match="bad data"):
        accept(daemon, frozen.id, "--normal", "off")
    with pytest.raises(InputError, match="--normal NAME"):
        accept(daemon, frozen.id)


@pytest.mark.parametrize("seed", range(20))
def test_no_healthy_sample_before_or_after_a_fault_is_learned(seed):
    before, during, after = np.random.default_rng(seed).integers([0, 800, 0], [500, 1200, 300])
    fault = pump(during, seed, imbalance=2)
    samples = np.concatenate([pump(before, seed + 200), fault, pump(after, seed + 300)])
    learned = np.concatenate(abnormal_stretches(Clip(SimpleNamespace(), samples, 0, Path()), pump_model()))
    assert np.isin(learned[:, 1], fault[:, 1]).all()
    assert len(learned) >= during - 400


@pytest.mark.parametrize(
    ("options", "severity"),
    [
        ({"hop": 25}, 1),
        ({"fault": pump(3000, 400, rattle=1)}, 1),
        ({"cusum": True, "false_alarm_every": 100_000}, 0.1),
    ],
    ids=["overlapping", "two classes", "cusum"],
)
def test_other_kinds_of_model_learn_a_mode(tmp_path, options, severity):
    model = streamdet.fit(pump(10_000, 0), window=100, **options)
    model.save(tmp_path / "m.sdm")
    samples = np.concatenate([pump(550, 401), pump(4000, 402, imbalance=severity)])
    alarm = next(alarm for decision in model.detector().push(samples) for alarm in decision.alarms)
    teach([Clip(alarm, samples[alarm.onset :], alarm.onset, tmp_path / "m.sdm")], "loaded", False, print)
    later = streamdet.load(tmp_path / "m.sdm").detector().push(pump(4000, 403, imbalance=severity))
    assert not any(decision.alarms for decision in later)
