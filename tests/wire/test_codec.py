import contextlib
import json

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from streamdet.errors import InputError
from streamdet.wire import (
    DecisionEvent,
    Message,
    MessageError,
    decode,
    decode_event,
    encode,
    encode_event,
    stream_of,
)

pack = msgspec.msgpack.encode
seeded = settings(derandomize=True, deadline=None, database=None)
shapes = st.tuples(st.integers(0, 9), st.integers(1, 5))


@seeded
@given(arrays(st.sampled_from(["<f4", "<f8", "<i2", "<i4", ">f4", "u1", "<u4", "?"]), shapes))
def test_samples_of_any_type_and_layout_arrive_unchanged(samples):
    message = decode(encode(Message("a", np.asfortranarray(samples), 3, "r", 1, 5.5, gap=True)))
    np.testing.assert_array_equal(message.samples, samples)
    assert (message.seq, message.run, message.first, message.time, message.gap) == (3, "r", 1, 5.5, True)


@pytest.mark.parametrize("write", [pack, msgspec.json.encode, lambda fields: json.dumps(fields).encode()])
def test_missing_values_arrive_however_they_are_written(write):
    frame = write({"stream": "NaN", "samples": [[1, None], [float("nan"), float("inf")]], "unit": "g"})
    assert np.isfinite(decode(frame).samples).tolist() == [[True, False], [False, False]]
    assert decode(frame).stream == stream_of(frame) == "NaN"


@pytest.mark.parametrize(
    ("fields", "reason"),
    [
        ({"stream": "a b"}, "name"),
        ({"stream": "a\u00a0b"}, "name"),
        ({"stream": "\x1b[2J"}, "name"),
        ({"stream": ""}, "name"),
        ({"stream": "x" * 129}, "name"),
        ({"stream": 5}, "fields"),
        ({"samples": [1, 2, 3]}, "fields"),
        ({"samples": [["1"]]}, "fields"),
        ({"samples": [[1], [1, 2]]}, "shape"),
        ({"samples": [[]]}, "shape"),
        ({"samples": [[0] * 1025]}, "shape"),
        ({"seq": -1}, "fields"),
        ({"time": 1.8e12}, "fields"),
        ({"time": float("nan")}, "fields"),
        ({"first": 0}, "fields"),
        ({"first": 2, "seq": 1, "run": "r"}, "fields"),
        ({"data": b"1234", "shape": [1, 1], "dtype": "<f4"}, "fields"),
        ({"samples": ..., "data": b"1234"}, "fields"),
        ({"samples": ..., "data": b"1234", "shape": [1, 1], "dtype": "|O"}, "fields"),
        ({"samples": ..., "data": b"1234", "shape": [2**62, 4], "dtype": "<f4"}, "shape"),
        ({"samples": ..., "probe": True}, "fields"),
        ({"samples": ...}, "fields"),
        ({"padding": b"x" * 2**20}, "size"),
    ],
)
def test_a_bad_message_is_refused_with_its_reason(fields, reason):
    fields = {"stream": "a", "samples": [[1]]} | fields
    with pytest.raises(MessageError) as caught:
        decode(pack({key: value for key, value in fields.items() if value is not ...}))
    assert caught.value.reason == reason


@pytest.mark.parametrize(
    "frame",
    [b"", b"{", b'{"x":' + b"[" * 100_000, b"\x82\xa6stream\xa1a\xa7samples\xdd\xff\xff\xff\xff"],
    ids=["empty", "cut", "deep", "forged length"],
)
def test_what_is_not_a_document_is_refused(frame):
    with pytest.raises(MessageError) as caught:
        decode(frame)
    assert caught.value.reason == "encoding"
    assert stream_of(frame) == ""


@seeded
@given(st.integers(0, 90), st.binary(max_size=6))
def test_a_message_is_routed_by_the_name_it_decodes_to(at, patch):
    frame = encode(Message("pump1", np.ones((2, 2)), 1, "r", 0))
    frame = frame[:at] + patch + frame[at + len(patch) :]
    with contextlib.suppress(MessageError):
        assert decode(frame).stream == stream_of(frame)


@pytest.mark.parametrize("samples", [[[1], [1, 2]], [["a"]], np.ones((2, 2, 2)), [[1j]], 5])
def test_what_is_not_samples_is_not_encoded(samples):
    with pytest.raises(InputError, match="samples must"):
        encode(Message("a", samples))


def test_a_decision_is_a_topic_a_space_and_json():
    event = DecisionEvent("pump.1", "H1", 0.41, 0.18, 4200, 1798880000.5, "9f2c41d0")
    assert encode_event(event) == (
        b'decision.pump.1 {"stream":"pump.1","decision":"H1","statistic":0.41,"threshold":0.18,'
        b'"end":4200,"time":1798880000.5,"model":"9f2c41d0"}'
    )
    assert decode_event(encode_event(event)) == event


@pytest.mark.parametrize("run", [1798880000.25, -1, 2**64 - 1, "a"])
def test_a_run_may_be_any_number_or_a_string(run):
    assert decode(json.dumps({"stream": "a", "samples": [[1]], "run": run}).encode()).run == run
    assert decode(encode(Message("a", np.ones((1, 1)), run=run))).run == run


def test_a_run_that_equals_no_run_is_refused():
    with pytest.raises(MessageError, match="`run`"):
        decode(encode(Message("a", np.ones((1, 1)), run=float("nan"))))
