import json

import pytest

from streamdet.errors import InputError
from tests.machine import episode, healthy, run, save, save_model, shaking


def test_scores_report_and_tables(tmp_path):
    arguments = (save_model(tmp_path / "m.sdm"), save(tmp_path / "a.csv", *episode()))
    result = run("evaluate", *arguments, "--report", tmp_path / "r.html", "--export", tmp_path / "tables")
    rows = [" ".join(row.split()) for row in result.stdout.splitlines()]
    assert rows[0] == "m.sdm z-score baseline"
    assert "Faults missed 0 of 1 0 of 1" in rows
    assert "caught 1 of 1 fault" in (tmp_path / "r.html").read_text("utf-8")
    assert len(list((tmp_path / "tables").glob("*.csv"))) == 4


def test_two_models_as_json(tmp_path):
    models = (save_model(tmp_path / "m.sdm"), "--compare", save_model(tmp_path / "short.sdm", window=50))
    files = ("--normal", save(tmp_path / "a.csv", healthy(1000, 1)))
    files += ("--fault", save(tmp_path / "b.csv", shaking(1000)))
    scores = json.loads(run("evaluate", *models, *files, "--json").stdout)
    assert [(s["detector"], s["healthy_windows"], s["missed"]) for s in scores] == [
        ("m.sdm", 10, 0),
        ("short.sdm", 20, 0),
        ("z-score baseline", 10, 0),
    ]


def test_it_needs_files(tmp_path):
    with pytest.raises(InputError, match="nothing to evaluate"):
        run("evaluate", save_model(tmp_path / "m.sdm"))


def test_unlabelled_data_gets_no_verdict(tmp_path):
    arguments = save_model(tmp_path / "m.sdm"), save(tmp_path / "a.csv", episode()[0])
    result = run("evaluate", *arguments, "--report", tmp_path / "r.html")
    assert "false" not in result.stdout.lower()
    assert "fewer alarms do not mean a better model" in result.stderr
    page = (tmp_path / "r.html").read_text("utf-8")
    assert "m.sdm raised 1 alarm in 2.33 min of unlabelled data." in page
    assert "healthy running" not in page


@pytest.mark.parametrize(("option", "output"), [("--report", "faults.csv"), ("--export", ".")])
def test_only_earlier_output_is_overwritten(tmp_path, option, output):
    arguments = "evaluate", save_model(tmp_path / "m.sdm"), save(tmp_path / "a.csv", *episode()), option
    recording = save(tmp_path / "faults.csv", shaking(100)).read_bytes()
    with pytest.raises(InputError, match=r"faults\.csv is no earlier .* would be overwritten"):
        run(*arguments, tmp_path / output)
    assert (tmp_path / "faults.csv").read_bytes() == recording
    for _ in range(2):
        assert "wrote" in run(*arguments, tmp_path / "new").stderr
