import csv

import numpy as np
import pytest

import streamdet
from streamdet.errors import InputError
from streamdet.report.evaluation.evaluating import evaluate
from streamdet.report.evaluation.export import write_tables
from tests.detection.test_cycles import fitted as of_press
from tests.detection.test_cycles import strokes
from tests.machine import episode, healthy, model, save, shaking


def test_a_labelled_file_is_scored_on_the_detectors_own_decisions(tmp_path):
    samples, labels = episode()
    evaluation = evaluate({"m": model()}, [(save(tmp_path / "a.csv", samples, labels), None)])
    direct = model().detector().push(samples)
    assert evaluation.runs[0].traces["m"].windows["statistic"].tolist() == [d.statistic for d in direct]
    assert [score.detector for score in evaluation.scores] == ["m", "z-score baseline"]
    for score in evaluation.scores:
        assert (score.faults, score.missed, score.false_alarms, score.detection_rate) == (1, 0, 0, 1)
        assert score.healthy_hours == pytest.approx(2 / 60)
    raised = next(d.end for d in direct if d.alarms)
    assert evaluation.scores[0].median_delay_seconds == (raised - 3000) / 50


def test_whole_files_and_folders_as_one_class(tmp_path):
    (tmp_path / "faults").mkdir()
    save(tmp_path / "faults" / "loud.csv", shaking(1000))
    save(tmp_path / "faults" / "silent.csv", healthy(1000, 3))
    noisy = save(tmp_path / "a.csv", shaking(1800))
    evaluation = evaluate({"m": model()}, [(tmp_path / "faults", "fault"), (noisy, "healthy")])
    score = evaluation.scores[0]
    assert (score.faults, score.missed, score.false_alarms) == (2, 1, 1)
    assert score.false_alarms_per_hour == pytest.approx(100)


def test_models_with_other_channels_and_windows_are_compared(tmp_path):
    samples, labels = episode()
    path = save(tmp_path / "a.csv", np.hstack([samples, healthy(7000, 5)]), labels, "xyzabc")
    scores = evaluate({"m": model(), "other": model(("a", "b", "c"), 50)}, [(path, None)]).scores
    assert [(s.missed, s.fault_windows) for s in scores] == [(0, 10), (1, 20), (0, 10)]


def test_labels_that_do_not_say_which_is_healthy_need_the_option(tmp_path):
    sources = [(save(tmp_path / "a.csv", healthy(900), ["A"] * 300 + ["B"] * 300 + ["C"] * 300), None)]
    with pytest.raises(InputError, match="--normal-label"):
        evaluate({"m": model()}, sources)
    with pytest.raises(InputError, match="no row is labelled 'd'"):
        evaluate({"m": model()}, sources, normal_labels=["D"])
    score = evaluate({"m": model()}, sources, normal_labels=["A"], fault_labels=["B"]).scores[0]
    assert (score.healthy_windows, score.fault_windows) == (3, 3)


def test_exported_names_stay_text(tmp_path):
    channels = ("x", "=1+1", "z")
    samples, _ = episode()
    path = save(tmp_path / "a.csv", samples, ["ok"] * 3000 + ["@sum(1)"] * 1000 + ["ok"] * 3000, channels)
    write_tables(evaluate({"-m": model(channels)}, [(path, None)]), tmp_path / "out")
    tables = {p.stem: [*csv.DictReader(p.read_text().splitlines())] for p in (tmp_path / "out").iterdir()}
    assert tables["scores"][0]["detector"] == "'-m"
    assert tables["alarms"][0]["channels"].startswith("'=1+1")
    assert tables["faults"][0]["label"] == "'@sum(1)"
    assert len(tables["windows"]) == 2 * 70


def test_a_dropout_does_not_catch_a_fault(tmp_path):
    samples, labels = episode()
    samples[3000:4000] = np.nan
    scores = evaluate({"m": model()}, [(save(tmp_path / "a.csv", samples, labels), None)]).scores
    assert [score.missed for score in scores] == [1, 1]


def test_what_is_too_short_for_a_window_is_not_counted_as_watched(tmp_path):
    short = (save(tmp_path / "a.csv", healthy(99)), "healthy")
    with pytest.raises(InputError, match="no whole window of 100"):
        evaluate({"m": model()}, [short])
    times = np.arange(350) / 50 + 60 * (np.arange(350) >= 300)
    paused = (save(tmp_path / "b.csv", healthy(350), times=times), "healthy")
    assert evaluate({"m": model()}, [short, paused]).scores[0].healthy_samples == 300


@pytest.mark.parametrize("start", [None, 1706792400])
def test_a_folder_of_captures_is_one_stream(tmp_path, start):
    for number in range(20):
        samples, label = (healthy(100, number), "ok") if number < 11 else (shaking(100, number), "worn")
        times = start and start + 600 * number + np.arange(100) / 50
        save(tmp_path / f"{number}.csv", samples, [label] * 100, times=times)
    evaluation = evaluate({"m": model()}, [(tmp_path, None)])
    [run], score = evaluation.runs, evaluation.scores[0]
    assert (score.faults, score.missed, score.false_alarms) == (1, 0, 0)
    assert run.timeline.describe(1100) == ("2024-02-01 14:50:00" if start else "11.csv")
    assert score.healthy_hours == (start and pytest.approx(6002 / 3600))
    assert score.median_delay_seconds == (start and pytest.approx(6 * (score.median_delay_samples - 100) + 2))


@pytest.mark.parametrize("labels", [None, [""] * 7000], ids=["no column", "an empty column"])
def test_unlabelled_data_is_neither_healthy_nor_faulty(tmp_path, labels):
    evaluation = evaluate({"m": model()}, [(save(tmp_path / "a.csv", episode()[0], labels), None)])
    score = evaluation.scores[0]
    assert (score.false_alarms, score.false_alarm_rate, score.healthy_samples) == (None, None, 0)
    assert (score.unlabelled_alarms, score.unlabelled_samples, score.unlabelled_windows) == (1, 7000, 70)
    assert "--normal" in evaluation.notes[0]


@pytest.mark.parametrize(
    ("column", "hint"),
    [("ATT_FLAG", "give --label ATT_FLAG"), ("leak", "columns 'leak' marks faults, name it with --label")],
)
def test_a_column_that_may_be_a_label_is_named(tmp_path, column, hint):
    samples, labels = episode()
    flagged = np.column_stack([samples, np.not_equal(labels, "ok")])
    path = save(tmp_path / "a.csv", flagged, channels=(*"xyz", column))
    assert hint in evaluate({"m": model()}, [(path, None)]).notes[1]


@pytest.mark.parametrize("reading", [np.nan, 0.5], ids=["missing", "stuck"])
def test_a_broken_sensor_on_a_healthy_machine_is_no_false_alarm(tmp_path, reading):
    samples = healthy(5000, 1)
    samples[2000:3000, 1] = reading
    path = save(tmp_path / "a.csv", samples)
    score = evaluate({"m": model()}, [(path, "healthy")]).scores[0]
    assert (score.sensor_alarms, score.false_alarms) == (1, 0)
    assert score.false_alarm_rate < 0.05


def test_a_fault_that_takes_an_open_alarm_to_danger_is_caught(tmp_path):
    samples = healthy(5000, 1)
    samples[1000:, 1] *= np.repeat([1.6, 8], 2000)
    path = save(tmp_path / "a.csv", samples, ["ok"] * 3000 + ["broken"] * 2000)
    evaluation = evaluate({"m": model()}, [(path, None)])
    [incident], score = evaluation.runs[0].traces["m"].incidents, evaluation.scores[0]
    assert (incident.first.end < 3000, incident.worst.severity) == (True, "danger")
    assert (score.missed, score.false_alarms, score.median_delay_seconds) == (0, 0, 2)


def test_a_window_that_is_longer_than_the_faults_is_noted(tmp_path):
    labels = (["ok"] * 470 + ["knock"] * 30) * 2 + ["ok"] * 500 + ["worn"] * 500
    evaluation = evaluate({"m": model()}, [(save(tmp_path / "a.csv", healthy(2000, 1), labels), None)])
    assert "100 samples (2 s), is longer than 2 of the 3 faults" in evaluation.notes[0]


def test_a_recording_without_a_cycle_says_so(tmp_path):
    path = save(tmp_path / "a.csv", np.zeros((500, 2)), None, of_press(True).channels, np.arange(500) / 100)
    with pytest.raises(InputError, match="no whole cycle: check that the trigger's level"):
        evaluate({"m": of_press(True)}, [(path, None)])


def test_a_model_of_whole_cycles_gets_them_whole_beside_one_of_windows(tmp_path):
    cycles, channels = strokes(1, 12), of_press().channels
    numbers = np.repeat(np.arange(12), list(map(len, cycles)))
    samples = np.column_stack([np.concatenate(cycles), numbers])
    path = save(tmp_path / "a.csv", samples, None, (*channels, "cycle"), np.arange(len(samples)) / 100)
    windows = streamdet.fit(np.concatenate(cycles), window=100, rate=100, channels=channels)
    scores = evaluate({"windows": windows, "cycles": of_press()}, [(path, "healthy")]).scores
    assert (scores[1].healthy_windows, scores[1].false_alarms) == (12, 0)
