import json

import numpy as np
import pytest

from streamdet.errors import InputError
from streamdet.wire import decode
from streamdet.wire.bundles import unbundled
from streamdet.wire.payloads import PayloadReader, encoding_of

NOON, NAN = 1706788800, np.nan
FLOW = {"Value": 3, "StatusCode": {"Code": 0x808C0000, "Symbol": "BadSensorFailure"}}
DATA_SET = {"DataSetWriterId": 1, "SequenceNumber": 9, "Timestamp": "2024-02-01T12:00:00Z", "Status": 0}
OPC_UA = {
    "MessageId": "32235",
    "PublisherId": "17",
    "Messages": [DATA_SET | {"Payload": {"Temp": {"Value": {"Type": 11, "Body": 21.5}}, "Flow": FLOW}}],
}
TELEGRAF = {
    "metrics": [{"name": "m", "fields": {"x": 1}, "tags": {"unit": unit}, "timestamp": NOON} for unit in "ab"]
}


def read(payload, tag=None, warn=print, **options):
    payload = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    options["tag"] = options.pop("name", None)
    messages = PayloadReader(options, warn).read(payload, tag=tag)
    encode = encoding_of(payload).encode
    encoded = (each if isinstance(each, bytes) else encode({"stream": "a"} | each) for each in messages)
    return [decode(message) for each in encoded for message in unbundled(each)]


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
        ({"QUALITY": "bad", "x": [1, 2], "y": [3, 4]}, {}, ("x", "y"), [[NAN, NAN]] * 2, None),
        ({"quality": "Bad", "readings": [{"x": 1}, {"x": 2}]}, {}, ("x",), [[NAN], [NAN]], None),
        ({"quality": "Bad", "samples": [[1, 2]]}, {}, None, [[NAN, NAN]], None),
        (
            {"a": 1, "b": 2, "a_quality": "Bad", "air_quality": 3},
            {},
            ("a", "b", "air_quality"),
            [[NAN, 2, 3]],
            None,
        ),
        (
            [{"x": 1, "quality": code} for code in (192, 0, 24, 216)],
            {},
            ("x",),
            [[1], [NAN], [NAN], [1]],
            None,
        ),
        ([{"x": 1, "quality": code} for code in (0, 1)], {"good": 0}, ("x",), [[1], [NAN]], None),
        ({"x": 1, "quality": 7}, {"quality": "none"}, ("x", "quality"), [[1, 7]], None),
        ({"v": 230, "q": 12, "t": 21.5}, {}, ("v", "q", "t"), [[230, 12, 21.5]], None),
        ({"date": "2024-02-01", "time": "12:00:00", "pump": "OFF"}, {}, ("pump",), [[0]], NOON),
        ({"TotalStartTime": "2020-01-01T00:00:00", "x": 1}, {}, ("x",), [[1]], None),
        ({"acc": [1, 2, 3], "temp": 4}, {}, ("temp", "acc.0", "acc.1", "acc.2"), [[4, 1, 2, 3]], None),
        ({"acc": [1, 2, 3]}, {"arrays": "samples"}, ("acc",), [[1], [2], [3]], None),
        ({"a": [1] * 5}, {"arrays": "channels"}, ("a.0", "a.1", "a.2", "a.3", "a.4"), [[1] * 5], None),
        ({"v": 2, "meters": [{"p": 3}, {"p": 4}]}, {}, ("v", "meters.0.p", "meters.1.p"), [[2, 3, 4]], None),
        ([{"x": 1, "raw": text} for text in ("03E9", "1234")], {}, ("x",), [[1], [1]], None),
        (
            {"at": [{"n": 7, "w": 1}, {"n": 8, "w": 2}]},
            {"name": "n", "value": "w"},
            ("7", "8"),
            [[1, 2]],
            None,
        ),
        (OPC_UA, {}, ("Temp", "Flow"), [[21.5, NAN]], NOON),
        (
            {"Payload": {"Flow": {"StatusCode": FLOW["StatusCode"]}, "x": 1}},
            {},
            ("Flow", "x"),
            [[NAN, 1]],
            None,
        ),
        ({"x": 1, "meta": {"quality": "Bad", "site": "a"}}, {}, ("x",), [[NAN]], None),
        (
            {"x": 1, "wifi": {"quality": 80, "rssi": -60}},
            {},
            ("x", "wifi.quality", "wifi.rssi"),
            [[1, 80, -60]],
            None,
        ),
        ({"x": 1, "quality": 0.97}, {}, ("x", "quality"), [[1, 0.97]], None),
        ({"x": "0123", "unit_id": 4}, {"fields": ["x", "unit_id"]}, None, [[123, 4]], None),
        (
            {"quality": "Bad", "data": "AQACAA==", "dtype": "<i2", "shape": [1, 2]},
            {},
            None,
            [[NAN, NAN]],
            None,
        ),
        ({"quality": "Bad"}, {"tag": "flow"}, ("flow",), [[NAN]], None),
        (
            [{"x": 1, "quality": word} for word in ("Not Good", "No Error", "Comm Lost")],
            {},
            ("x",),
            [[NAN], [1], [NAN]],
            None,
        ),
        ([{"value": 1, "status": code} for code in (192, 0)], {}, ("value",), [[1], [NAN]], None),
        ([{"x": 1, "status": word} for word in ("Bad_Stale", "failure")], {}, ("x",), [[NAN], [1]], None),
        ([{"x": {"v": 1, "q": code}} for code in (192, 0)], {}, ("x.v",), [[1], [NAN]], None),
        (
            {"a": 1, "b": 2, "c": 3, "Quality_a": "Bad", "b (Quality)": "Bad"},
            {},
            ("a", "b", "c"),
            [[NAN, NAN, 3]],
            None,
        ),
        ({"flow": 1, "flowQuality": "Bad"}, {"quality": "Qualty"}, ("flow",), [[NAN]], None),
        ({"Value": 1, "Good": False}, {}, ("Value",), [[NAN]], None),
        ({"value": 1, "statusCode": {"value": 0x808C0000}}, {}, ("value",), [[NAN]], None),
        ({"x": [1, 2], "quality": ["Good", "Bad"]}, {}, ("x",), [[NAN], [NAN]], None),
        ({"quality": "Bad", "values": [{"id": "a", "v": 1, "quality": "Good"}]}, {}, ("a",), [[NAN]], None),
        (
            {"P": "106", "Q": "20", "signal": -60, "signal_quality": 70},
            {},
            ("P", "Q", "signal", "signal_quality"),
            [[106, 20, -60, 70]],
            None,
        ),
        (
            {
                "ts": NOON,
                "c": 3,
                "analog": [{"name": "a", "value": 1}],
                "digital": [{"name": "b", "value": False}],
            },
            {},
            ("a", "b", "c"),
            [[1, 0, 3]],
            NOON,
        ),
        ({"metrics": [{"alias": 1, "value": 5}, {"alias": 2, "value": 6}]}, {}, ("1", "2"), [[5, 6]], None),
        (
            {"values": [{"id": "a", "v": 1}, {"id": "b", "v": "text"}, {"id": "c", "v": "03E9"}]},
            {},
            ("a",),
            [[1]],
            None,
        ),
        ({"ts": NOON, "emeters": [{"p": 1}, {"p": 2}]}, {}, ("emeters.0.p", "emeters.1.p"), [[1, 2]], NOON),
        ({"ts": NOON, "temp": 1, "heard": [{"ts": NOON + 1}, {"ts": NOON + 2}]}, {}, ("temp",), [[1]], NOON),
        ({"tag": "pump", "value": 1, "temp": 2}, {}, ("value", "temp"), [[1, 2]], None),
        (
            {"rate": 12.5, "temp": 3, "amps": [1, 2]},
            {},
            ("rate", "temp", "amps.0", "amps.1"),
            [[12.5, 3, 1, 2]],
            None,
        ),
        (
            [{"rpm": text, "heat": "110C"} for text in ("1010", "0999")],
            {},
            ("rpm", "heat"),
            [[1010, 110], [999, 110]],
            None,
        ),
        (b"[beta] 2024", {"tag": "flow"}, ("flow",), [[NAN]], None),
        ([{"value": 1, "status": word} for word in ("ok", "alarm")], {}, ("value",), [[1], [1]], None),
        ({"q": [1, 0, 0, 0]}, {}, ("q.0", "q.1", "q.2", "q.3"), [[1, 0, 0, 0]], None),
        ([{"x": 1, "status_code": code} for code in (200, 3)], {}, ("x",), [[1], [1]], None),
        (
            {"values": [{"id": "a", "v": 1, "at": NOON, "ok": 0}]},
            {"time_field": "at", "quality": "ok", "good": 1},
            ("a",),
            [[NAN]],
            NOON,
        ),
        (b"ON", {"tag": "pump"}, ("pump",), [[1]], None),
        ({"v": 2, "q": False, "t": NOON}, {"tag": "flow"}, ("flow",), [[NAN]], NOON),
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
        ({"state": "idle"}, {}, "no number"),
        ({"x": [1, 2], "y": [1, 2, 3]}, {}, "differ in length"),
        ({"x": 1}, {"time_field": "at"}, "no ISO 8601 date"),
        ({"level": 1}, {"tag": "flow"}, "needs the key 'value'"),
        ([{"x": 1}, 2], {}, "both records and other values"),
        (dict.fromkeys(range(2000), 1), {}, "more than 1,024 keys"),
        (b'{"a":' * 100_000, {}, "not samples or readings"),
        (bytes(2**20 + 1), {}, "over the limit"),
        ({"x": 1, "quality": 0}, {}, "in the option `good`"),
        ({"a": [1] * 8, "temp": 3}, {}, "give the option `arrays`"),
        (TELEGRAF, {}, "or `stream_tags` for machines"),
        (dict.fromkeys(map(str, range(1000)), 1) | {"readings": [{"a": 1}] * 50_000}, {}, "send fewer"),
        ([{"device": name, "x": 1} for name in "ab"], {}, "would pass for one sensor's"),
        ({"a": [[1, 2], [3]]}, {}, "differ in length"),
        (b"\x81\x01\x02", {}, "not samples or readings"),
        ({"readings": [{"x": 1}, {"x": [], "note": "a"}]}, {}, "no number"),
    ],
    ids=range(16),
)
def test_what_is_refused(payload, options, cause):
    with pytest.raises(InputError, match=cause):
        read(payload, **options)


def test_an_array_of_times_dates_each_sample():
    messages = read({"time": [NOON, NOON + 5], "x": [1, 2]})
    assert [(each.time, each.samples.item()) for each in messages] == [(NOON, 1), (NOON + 5, 2)]


def test_a_quality_among_a_lines_tags_names_no_stream():
    (message,), _, _ = PayloadReader({}, print).read_lines(b"opcua,Quality=Bad,id=a flow=1", "ns")
    assert (message["stream"], np.isnan(message["samples"]).all()) == ("opcua/a", True)


def test_tags_name_the_streams_of_one_payload():
    assert [each.stream for each in read(TELEGRAF, stream_tags=["unit"])] == ["a", "b"]


def test_sensors_that_take_turns_in_one_stream_are_never_mixed():
    reader, (flow, head) = (
        PayloadReader({}, print),
        (b'{"sensor": "%s", "value": 1}' % name for name in (b"f", b"h")),
    )
    assert reader.read(flow, "a") == reader.read(head, "b")
    with pytest.raises(InputError, match="option `tag`"):
        reader.read(head, "a")
    assert PayloadReader({"tag": "sensor"}, print).read(head)[0]["channels"] == ["h"]


def test_a_time_that_is_no_date_is_reported_once():
    warnings = []
    read([{"time": "12:00", "x": 1}] * 2, warn=warnings.append)
    assert warnings == ["'12:00' is no date, so such readings take the time of arrival"]
