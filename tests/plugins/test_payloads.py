import json

import numpy as np
import pytest
from streamdet_plugins.payloads import PayloadReader, encoder

from streamdet.errors import InputError
from streamdet.wire import decode

NOON, NAN = 1706788800, np.nan


def read(payload, tag=None, fields=None, time_field=None, warn=print):
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    messages = PayloadReader(fields, time_field, warn).messages(payload, tag)
    return [decode(encoder(payload)({"stream": "a"} | message)) for message in messages]


@pytest.mark.parametrize(
    ("payload", "options", "channels", "rows", "time"),
    [
        ({"x": "1.5", "on": True, "id": "p1", "y": None}, {}, ("x", "on", "y"), [[1.5, 1, NAN]], None),
        ({"Timestamp": "2024-02-01T13:00:00+01:00", "acc": {"x": 1}}, {}, ("acc.x",), [[1]], NOON),
        ({"ts": NOON * 1000, "values": {"x": 1}}, {}, ("x",), [[1]], NOON),
        ({"time": str(NOON * 10**9), "x": 1, "seq": 4}, {}, ("x",), [[1]], NOON),
        ({"time": 5000, "x": 1}, {}, ("x",), [[1]], None),
        ({"time": NOON, "x": 1}, {"time_field": ""}, ("x",), [[1]], None),
        ({"at": NOON, "x": 1}, {"time_field": "at"}, ("x",), [[1]], NOON),
        ({"time": NOON, "b": "2", "a": 1}, {"fields": ["a", "b"]}, None, [[1, 2]], NOON),
        ({"device": 7, "readings": [{"x": 1}, {"x": 2}]}, {}, ("x",), [[1], [2]], None),
        ({"time": NOON, "x": [1, 2], "y": [3, "4"], "battery": 3}, {}, ("x", "y"), [[1, 3], [2, 4]], NOON),
        ({"x": 1, "Quality": "Bad"}, {}, ("x",), [[NAN]], None),
        (["1", 2], {}, None, [[1, 2]], None),
        (b"5", {"tag": "flow"}, ("flow",), [[5]], None),
        (b"05.50\n", {"tag": "flow"}, ("flow",), [[5.5]], None),
        (b"unavailable", {"tag": "flow"}, ("flow",), [[NAN]], None),
        ({"Value": "2", "time": NOON}, {"tag": "flow"}, ("flow",), [[2]], NOON),
        (
            [{"value": 2, "quality": "BadTimeout"}, {"value": 3}],
            {"tag": "flow"},
            ("flow",),
            [[NAN], [3]],
            None,
        ),
    ],
)
def test_what_gateways_send(payload, options, channels, rows, time):
    messages = read(payload, **options)
    assert {(message.channels, message.time) for message in messages} == {(channels, time)}
    np.testing.assert_array_equal(np.concatenate([message.samples for message in messages]), rows)


@pytest.mark.parametrize(
    ("payload", "options", "cause"),
    [
        ({"state": "on"}, {}, "no number"),
        ({"x": [1, 2], "y": [1, 2, 3]}, {}, "differ in length"),
        ({"x": 1}, {"time_field": "at"}, "no ISO 8601 date"),
        ({"v": 1}, {"tag": "flow"}, "needs the key 'value'"),
        ([{"x": 1}, 2], {}, "not samples or readings"),
        (dict.fromkeys(range(2000), 1), {}, "more than 1,024 keys"),
        (b'{"a":' * 100_000, {}, "not samples or readings"),
        (bytes(2**20 + 1), {}, "over the limit"),
    ],
    ids=range(8),
)
def test_what_is_refused(payload, options, cause):
    with pytest.raises(InputError, match=cause):
        read(payload, **options)


def test_a_time_that_is_no_date_is_reported_once():
    warnings = []
    read([{"time": "12:00", "x": 1}] * 2, warn=warnings.append)
    assert warnings == ["'12:00' is no date, so such readings take the time of arrival"]
