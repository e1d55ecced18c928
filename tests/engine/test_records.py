import pytest

from streamdet.engine.records import MARK, records

FIELDS = {"nearest": 1, "epoch": 2, "ball": 3, "rounding": 4, "distance": 0.5}


def test_fields_are_placed_by_name():
    assert records(MARK, [dict(reversed(FIELDS.items()))]).tolist() == [(1, 2, 3, 4, 0.5)]


def test_an_unknown_field_is_an_error():
    with pytest.raises(TypeError, match=r"unknown fields \['bal'\]"):
        records(MARK, [FIELDS | {"bal": 3}])


def test_a_forgotten_field_is_an_error():
    with pytest.raises(TypeError, match=r"missing \['ball'\]"):
        records(MARK, [FIELDS, {name: value for name, value in FIELDS.items() if name != "ball"}])
