import json

import pytest

import streamdet
from streamdet.errors import StorageError
from streamdet.report.summary import describe
from tests.machine import healthy, model, run, save_model, shaking


def test_it_prints_the_description(tmp_path):
    printed = run("inspect", save_model(tmp_path / "m.sdm")).stdout
    assert all(label in printed and text in printed for label, text in describe(model()))


@pytest.mark.parametrize(
    ("later", "baseline", "place"),
    [
        ([], "3,000 samples", "samples 8 to 8:"),
        ([healthy(1000, 1)], "4,000 samples in 2 stretches", "samples 8 to 8 of stretch 1:"),
    ],
)
def test_a_place_names_its_stretch_only_where_its_own_class_has_several(later, baseline, place):
    first = healthy(3000)
    first[7, 0] = -9999
    lines = dict(describe(streamdet.fit([first, *later], [shaking(1000), shaking(1000, 1)])))
    assert (lines["baseline"], lines["fault"]) == (baseline, "2,000 samples in 2 stretches")
    assert lines["left out"].startswith(place)


def test_json(tmp_path):
    facts = json.loads(run("inspect", save_model(tmp_path / "m.sdm"), "--json").stdout)
    assert (facts["channels"], facts["window"], facts["rate"]) == (["x", "y", "z"], 100, 50)
    assert (facts["fingerprint"], facts["threshold"]) == (model().fingerprint, model().threshold)
    assert facts["report"].keys() == model().report.keys()


def test_another_kind_of_file_is_refused(tmp_path):
    (tmp_path / "a.csv").write_text("x,y\n1,2\n")
    with pytest.raises(StorageError):
        run("inspect", tmp_path / "a.csv")
