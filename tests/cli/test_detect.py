import json
import os
import subprocess
import sys
from importlib.metadata import version
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

from streamdet.errors import InputError
from tests.machine import episode, healthy, model, run, save, save_model, shaking


@pytest.fixture
def fitted(tmp_path):
    return save_model(tmp_path / "m.sdm")


def lines(*arguments):
    return [json.loads(line) for line in run("detect", *arguments).stdout.splitlines()]


def test_json_lines_are_the_librarys_decisions_whatever_the_column_order(fitted, tmp_path):
    samples, labels = episode()
    path = save(tmp_path / "a.csv", samples[:, ::-1], labels, "ZYX")
    printed = lines(fitted, path)
    assert [(line["decision"], line["statistic"], line["threshold"], line["end"]) for line in printed] == [
        (d.decision, d.statistic, d.threshold, d.end) for d in model().detector().push(samples)
    ]
    assert printed[0]["time"] == 1.98
    assert [line["alarms"][0]["state"] for line in lines(fitted, path, "--alarms")] == ["raised", "cleared"]


def test_gaps_and_missing_values(fitted, tmp_path):
    samples = healthy(450)
    samples[260:340] = np.nan
    path = save(tmp_path / "a.csv", samples, times=np.arange(450) / 50 + 60 * (np.arange(450) >= 150))
    printed = lines(fitted, path)
    assert [line["end"] for line in printed] == [100, 250, 350, 450]
    assert printed[2].items() >= {"decision": "invalid", "statistic": None, "reason": "missing"}.items()
    assert "in 2 stretches, 80 missing" in run("detect", fitted, path).stderr


def test_the_table_shows_alarms_and_their_channels(fitted, tmp_path):
    rows = run("detect", fitted, save(tmp_path / "a.csv", *episode()), "--table").stdout.splitlines()
    assert rows[0].split() == ["end", "seconds", "decision", "statistic", "threshold", "health"]
    assert len(rows) == 71
    assert sum("alarm raised: y" in row for row in rows) == 1


def test_the_table_shows_dates_and_keeps_long_figures_apart(fitted, tmp_path):
    for start, pause, shown in ((1706792400, 0, ["2024-02-01", "13:00:04"]), (0, 1e8, ["100,000,003.98"])):
        times = start + np.arange(200) / 50 + pause * (np.arange(200) >= 100)
        rows = run("detect", fitted, save(tmp_path / "a.csv", healthy(200), times=times), "--table").stdout
        assert rows.splitlines()[2].split()[:-4] == ["200", *shown]


def test_each_capture_has_its_file_and_a_short_one_is_named(fitted, tmp_path):
    (tmp_path / "captures").mkdir()
    for number, length in enumerate((100, 60, 100)):
        save(tmp_path / "captures" / f"{number}.csv", healthy(length, number))
    assert [line["file"] for line in lines(fitted, tmp_path / "captures")] == ["0.csv", "2.csv"]
    assert "not judged: 1 (first: 1.csv)" in run("detect", fitted, tmp_path / "captures").stderr


def test_a_column_without_a_name_has_one_number_everywhere(tmp_path):
    np.savetxt(tmp_path / "a.txt", np.column_stack([np.arange(6000), healthy(6000)]))
    assert "column 2, column 3, column 4" in run("fit", tmp_path / "a.txt", "-o", tmp_path / "m.sdm").stdout
    np.savetxt(tmp_path / "b.txt", episode()[0])
    for path in (tmp_path / "b.txt", save(tmp_path / "b.csv", episode()[0])):
        assert lines(tmp_path / "m.sdm", path, "--alarms")[0]["alarms"][0]["channels"][0] == "column 3"


def test_the_same_signal_gives_the_same_decisions_as_a_wide_table_a_long_one_and_a_workbook(fitted, tmp_path):
    times = pd.date_range("2024-02-01 23:59:55", periods=700, freq="20ms", name="time").delete(
        slice(250, 400)
    )
    wide = pd.DataFrame(np.vstack([healthy(250), shaking(300)]), times, columns=list("xyz"))
    wide.to_csv(tmp_path / "wide.csv")
    wide.melt(var_name="tag", ignore_index=False).to_csv(tmp_path / "long.csv")
    wide.to_excel(tmp_path / "book.xlsx", engine="xlsxwriter")
    expected = lines(fitted, tmp_path / "wide.csv")
    assert [line["end"] for line in expected] == [100, 200, 350, 450, 550]
    for name in ("long.csv", "book.xlsx"):
        approximate_times = [line | {"time": pytest.approx(line["time"], abs=1e-4)} for line in expected]
        assert lines(fitted, tmp_path / name) == approximate_times


def test_version():
    assert run("--version").stdout == f"streamdet {version('streamdet')}\n"


def test_a_file_without_a_window_is_an_error(fitted, tmp_path):
    with pytest.raises(InputError, match="no whole window of 100"):
        run("detect", fitted, save(tmp_path / "a.csv", healthy(99)))


def test_a_live_pipe_gets_each_decision_before_it_ends(fitted):
    command = [sys.executable, "-m", "streamdet", "detect", fitted, "-"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for seed in (1, 2):
            np.savetxt(process.stdin, healthy(100, seed), delimiter=",")
            process.stdin.flush()
            assert json.loads(process.stdout.readline())["end"] == 100 * seed
    assert process.returncode == 0


@pytest.mark.skipif("STREAMDET_DATA" not in os.environ, reason="STREAMDET_DATA does not name the data folder")
def test_a_real_phone_walking_and_jogging(tmp_path):
    def as_csv(name, activity, rows):
        with np.load(Path(os.environ["STREAMDET_DATA"], "wisdm685", f"u685_{activity}.npz")) as stored:
            return save(tmp_path / name, stored["x"][rows], times=stored["t"][rows])

    run("fit", as_csv("baseline.csv", "walking", slice(2400)), "-o", tmp_path / "m.sdm")
    walking = lines(tmp_path / "m.sdm", as_csv("walking.csv", "walking", slice(2400, None)))
    jogging = lines(tmp_path / "m.sdm", as_csv("jogging.csv", "jogging", slice(None)))
    assert len(walking) == 28  # windows of 128
    assert sum(line["decision"] == "H0" for line in walking) >= 27
    assert [line["decision"] for line in jogging] == ["H1"] * 11
