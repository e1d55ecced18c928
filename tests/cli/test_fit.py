import inspect
import os
import statistics
import subprocess
import sys

import numpy as np
import pytest

import streamdet
from streamdet.cli import fit
from streamdet.errors import InputError
from tests.client.commands import command
from tests.machine import episode, healthy, model, run, save, shaking


def test_it_gives_the_librarys_model_and_says_what_it_took(tmp_path):
    result = run("fit", save(tmp_path / "a.csv", healthy(6000)), "--window", "2s", "-o", tmp_path / "m.sdm")
    fitted = streamdet.load(tmp_path / "m.sdm")
    assert (fitted.channels, fitted.rate, fitted.window) == (("x", "y", "z"), 50, 100)
    assert fitted.threshold == model().threshold
    for fact in ("6,000 samples (2 min)", "x, y, z", "time; 50 Hz"):
        assert fact in result.stdout


def test_every_option_of_the_library_is_there():
    given = {"channels", "progress"}  # by the file, and by the terminal
    assert set(inspect.signature(streamdet.fit).parameters) - given <= set(
        inspect.signature(fit.command).parameters
    )


def test_numbers_and_words_reach_the_library(tmp_path):
    options = {"features": "raw", "scale": "none", "kernel": "laplacian", "bandwidth": 2.0, "threshold": 0.25}
    words = [f"--{name}={value}" for name, value in options.items()]
    run("fit", save(tmp_path / "a.csv", healthy(300)), *words, "--hop=10", "-o", tmp_path / "m.sdm")
    expected = streamdet.fit(healthy(300), hop=10, **options).detector().push(shaking(200))
    decisions = streamdet.load(tmp_path / "m.sdm").detector().push(shaking(200))
    assert [(d.statistic, d.threshold) for d in decisions] == [(d.statistic, d.threshold) for d in expected]


def test_named_modes_and_faults_with_columns_in_any_order(tmp_path):
    idle = save(tmp_path / "idle.csv", healthy(3000))
    loaded = save(tmp_path / "loaded.csv", (healthy(3000, 1) + np.array([5, 0, 0]))[:, ::-1], channels="ZYX")
    worn = save(tmp_path / "a=b.csv", shaking(3000))
    run("fit", f"idle={idle}", f"loaded={loaded}", "--fault", f"worn={worn}", "-o", tmp_path / "m.sdm")
    later = np.concatenate([healthy(500, 2), healthy(500, 3) + np.array([5, 0, 0]), shaking(500, 1)])
    decisions = streamdet.load(tmp_path / "m.sdm").detector().push(later)
    usual = [statistics.mode((d.decision, d.label) for d in decisions[at : at + 5]) for at in (0, 5, 10)]
    assert usual == [("H0", "idle"), ("H0", "loaded"), ("H1", "worn")]


def test_a_label_column_selects_the_classes(tmp_path):
    path = save(tmp_path / "a.csv", *episode())
    assert "1,000 rows labelled 'imbalance' were left out" in run("fit", path, "-o", tmp_path / "m").stderr
    run("fit", path, "--fault-label", "imbalance", "-o", tmp_path / "m")
    classes = streamdet.load(tmp_path / "m").report["classes"]
    assert [(each["name"], each["samples"]) for each in classes] == [(None, 6000), ("imbalance", 1000)]


def test_flaws_are_noted_and_names_stay_text(tmp_path):
    path = save(tmp_path / "a.csv", healthy(3000) * [1, 1, 0], channels=("[/red]", "\x1b[2Jy", "z"))
    result = run("fit", path, "-o", tmp_path / "m.sdm")
    assert "'z' never changes" in result.stderr
    assert r"[/red], \x1b[2Jy, z" in result.stdout
    assert "\x1b" not in result.output


def test_it_never_writes_over_a_recording(tmp_path):
    path, other = (save(tmp_path / name, healthy(10)) for name in ("a.csv", "b.csv"))
    content = path.read_bytes()
    for output in (path, other):
        with pytest.raises(InputError, match="would be overwritten"):
            run("fit", path, "-o", output)
        assert output.read_bytes() == content


def test_a_bad_file_gets_one_line_and_status_1(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n")
    done = subprocess.run(
        command("fit", "a.csv", "-o", "m.sdm"), cwd=tmp_path, capture_output=True, text=True
    )
    assert done.returncode == 1
    [line] = done.stderr.splitlines()
    assert line.startswith("streamdet: a.csv: there are no rows of numbers")


def test_the_model_is_saved_though_nobody_reads_the_report(tmp_path):
    np.savetxt(tmp_path / "a.csv", np.random.default_rng(0).normal(size=(3000, 2)), delimiter=",")
    outlet, inlet = os.pipe()
    os.close(outlet)
    with os.fdopen(inlet, "w") as pipe:
        arguments = [sys.executable, "-m", "streamdet", "fit", tmp_path / "a.csv", "-o", tmp_path / "a.sdm"]
        subprocess.run(
            arguments, stdout=pipe, stderr=pipe, env=os.environ | {"PYTHONUNBUFFERED": "1"}, check=True
        )
    assert streamdet.load(tmp_path / "a.sdm").channels == ("column 1", "column 2")
