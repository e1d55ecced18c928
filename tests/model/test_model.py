import hashlib

import msgspec
import numpy as np
import pytest

import streamdet
from streamdet.report.summary import describe
from tests.common import noise, statistics

HEADER = 44


@pytest.fixture(scope="module")
def model():
    return streamdet.fit(noise(0, 1000), rate=50)


def test_a_saved_model_is_the_same_model(model, tmp_path):
    model.save(tmp_path / "m.sdm")
    loaded = streamdet.load(tmp_path / "m.sdm")
    assert (loaded.fingerprint, loaded.report, describe(loaded)) == (
        model.fingerprint,
        model.report,
        describe(model),
    )
    assert statistics(loaded, noise(1, 500)).tolist() == statistics(model, noise(1, 500)).tolist()
    assert [path.name for path in tmp_path.iterdir()] == ["m.sdm"]


def test_equal_data_and_seed_give_an_equal_model(model):
    assert streamdet.fit(noise(0, 1000), rate=50).to_bytes() == model.to_bytes()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda data: b"", "not a streamdet model"),
        (lambda data: b"x,y,z\n1,2,3\n", "not a streamdet model"),
        (lambda data: data[:11], "damaged"),
        (lambda data: data[:-1], "damaged"),
        (lambda data: data[:900] + bytes([data[900] ^ 1]) + data[901:], "damaged"),
        (lambda data: data[:10] + b"\x63" + data[11:], "newer.*upgrade"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(model, tmp_path, damage, cause):
    (tmp_path / "m.sdm").write_bytes(damage(model.to_bytes()))
    with pytest.raises(streamdet.StorageError, match=f"m.sdm.*{cause}"):
        streamdet.load(tmp_path / "m.sdm")


def _leaves(node):
    for key in node if isinstance(node, dict) else range(len(node)):
        yield from _leaves(node[key]) if isinstance(node[key], dict | list) else [(node, key)]


def test_no_value_under_a_valid_checksum_reaches_the_engine_unchecked(model):
    data, random, refused = model.to_bytes(), np.random.default_rng(0), 0
    for _ in range(400):
        contents = msgspec.msgpack.decode(data[HEADER:])
        leaves = list(_leaves(contents["spec"]))
        node, key = leaves[random.integers(len(leaves))]
        node[key] = [-1, 0, 1, 7, 99, 10**6, 2**40, 2**63, float("nan"), "raw", b"", None][
            random.integers(12)
        ]
        body = msgspec.msgpack.encode(contents)
        try:
            forged = streamdet.Model.from_bytes(data[:12] + hashlib.sha256(body).digest() + body)
        except streamdet.StorageError:
            refused += 1
        else:
            assert len(forged.detector().push(noise(1, 250))) <= 250
    assert 200 < refused < 400
