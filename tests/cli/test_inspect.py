import json

import pytest

from streamdet.errors import StorageError
from streamdet.summary import describe
from tests.evaluation.machine import model, run, save_model


def test_it_prints_the_description(tmp_path):
    printed = run("inspect", save_model(tmp_path / "m.sdm")).stdout
    assert all(label in printed and text in printed for label, text in describe(model()))


def test_json(tmp_path):
    facts = json.loads(run("inspect", save_model(tmp_path / "m.sdm"), "--json").stdout)
    assert (facts["channels"], facts["window"], facts["rate"]) == (["x", "y", "z"], 100, 50)
    assert (facts["fingerprint"], facts["threshold"]) == (model().fingerprint, model().threshold)
    assert facts["report"].keys() == model().report.keys()


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    with pytest.raises(StorageError):
        run("inspect", tmp_path / "a.csv")
