import contextlib
import gzip
import http.client
import json
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from streamdet.daemon.config.reading import read_config
from streamdet.daemon.loading import load_config
from streamdet.daemon.metrics import TOTALS
from streamdet.errors import InputError
from streamdet.wire import decode
from tests.client.commands import ROOT
from tests.daemon.harness import PATIENCE, free_port, wait_for

pytest.importorskip("waitress")
influx = pytest.importorskip("influxdb_client")
from streamdet_plugins.http import HttpSource  # noqa: E402


class Port:
    def __init__(self):
        self.number, self.messages, self.has_room = free_port(), [], threading.Event()
        self.has_room.set()

    def deliver(self, frame):
        self.has_room.wait()
        self.messages.append(decode(frame))

    def post(self, path, body=b"", headers=None, method="POST"):
        with contextlib.closing(
            http.client.HTTPConnection("127.0.0.1", self.number, timeout=PATIENCE)
        ) as link:
            link.request(method, path, body, headers or {})
            answer = link.getresponse()
            self.retry_after = answer.getheader("Retry-After")
            return answer.status, json.loads(answer.read() or b"{}").get("message")

    def is_open(self):
        with contextlib.suppress(ConnectionError):
            return self.post("/ping", method="GET")


@contextlib.contextmanager
def listening(**options):
    """When the block ends, all that was taken has been delivered."""
    port, stopping = Port(), threading.Event()
    with ThreadPoolExecutor() as threads:
        running = threads.submit(HttpSource(port=port.number, **options).run, port.deliver, stopping)
        try:
            wait_for(port.is_open)
            yield port
        finally:
            port.has_room.set()
            stopping.set()
    running.result()
    assert not port.is_open()


@pytest.mark.parametrize(("precision", "packed"), [("ns", False), ("us", True), ("ms", True), ("s", False)])
def test_influxdbs_own_client(tmp_path, precision, packed):
    (tmp_path / "token").write_text("SECRET\n")
    point = (
        influx.Point("hall 1,a").tag("z", "b=c").tag("k y", "pümp").time("2024-02-01T13:00:00Z", precision)
    )
    for name, value in {"a b,=": -1.5e-7, "count": 3, "on": True, "note": 'x="1", \\', "text": "2.5"}.items():
        point.field(name, value)
    with listening(token_file=str(tmp_path / "token")) as port:

        def write(record, token="SECRET"):
            with influx.InfluxDBClient(
                f"http://127.0.0.1:{port.number}", token, org="a", enable_gzip=packed
            ) as made:
                assert made.ping()
                made.write_api(influx.client.write_api.SYNCHRONOUS).write("any", record=record)

        write(point)
        with pytest.raises(influx.rest.ApiException, match="401"):
            write(point, "wrong")
        with pytest.raises(influx.rest.ApiException) as refusal:
            write(["good x=1", "bad x=one"])
    assert "1 of 2 lines refused; line 2: the field 'x' is 'one'" in refusal.value.message
    first, second = port.messages
    assert (first.stream, first.time, second.stream) == ("hall_1,a/pümp/b=c", 1706792400, "good")
    values = dict(zip(first.channels, first.samples[0], strict=True))
    assert values == {"a b,=": -1.5e-7, "count": 3, "on": 1, "text": 2.5}


def test_bad_requests_are_answered_with_their_cause_and_counted():
    packed, before = {"Content-Encoding": "gzip"}, TOTALS.get("http_source_requests:400", 0)
    cases = [
        ("/write", b"pump", None, 400, "begin with a measurement"),
        ("/write", b"pump,m=a x=1,", None, 400, "expected a field"),
        ("/write", b'pump,m=a x="open', None, 400, "expected a field"),
        ("/write", b"pump,m=a x=1 noon", None, 400, "no timestamp"),
        ("/write", b'pump,m=a x="idle"', None, 400, "has no number"),
        ("/write", b"pump x=1", None, 400, "lacks the tag 'm'"),
        ("/write", b"\xff", None, 400, "UTF-8"),
        ("/write", b"a\n" * 2000, None, 400, "over 1,000 lines"),
        ("/write?precision=s", b"pump,m=a x=1 1706792400000", None, 400, "check `precision`"),
        ("/write?precision=d", b"pump,m=a x=1", None, 400, "precision must be"),
        ("/write", b"plain", packed, 400, "cannot be unpacked"),
        ("/samples", b'{"x": 1}', None, 400, "no stream"),
        ("/samples/a", b"[[1], [2, 3]]", None, 400, "differ in length"),
        ("/samples/a%00b", b"[1]", None, 400, "printable"),
        ("/write", gzip.compress(bytes(10**7)), packed, 413, "max_bytes"),
        ("/write", b"pump,m=a x=1", {"Origin": "null"}, 403, "web pages"),
        ("/api/v2/query", b"", None, 404, "/api/v2/write"),
    ]
    with listening(stream_tags=["m"], max_bytes=10_000) as port:
        for path, body, headers, status, cause in cases:
            answer = port.post(path, body, headers)
            assert (answer[0], cause in answer[1]) == (status, True), answer
    assert port.messages == []
    assert TOTALS["http_source_requests:400"] - before == sum(case[3] == 400 for case in cases)


def test_json_and_a_body_in_chunks():
    with listening() as port:
        assert port.post("/samples/hall/p%C3%BCmp", iter([b'[{"x": "1"},', b'{"x": 2}]']))[0] == 204
        assert port.post("/samples", b'{"stream": "b", "samples": [[3]]}')[0] == 204
    found = [(message.stream, message.samples.item()) for message in port.messages]
    assert found == [("hall/pümp", 1), ("hall/pümp", 2), ("b", 3)]


def test_a_full_daemon_pushes_back_and_loses_nothing_that_it_took():
    with listening() as port:
        port.has_room.clear()
        statuses = [port.post("/write", f"a x={number}".encode())[0] for number in range(6)]
        assert (statuses, port.retry_after) == ([204] * 5 + [503], "1")
    assert [message.samples.item() for message in port.messages] == list(range(5))


def test_the_rate_is_limited():
    with listening(max_bytes_per_second=1024) as port:
        paths = (
            "/write",
            "/api/v2/write",
            "/api/v3/write_lp",
            "/write",
        )  # Version 1 tries again only at a 5xx.
        assert [port.post(path, b"a x=1\n" * 10_000)[0] for path in paths] == [204, 429, 429, 503]
        assert 0 < int(port.retry_after) <= 58
    assert len(port.messages) == 10_000


def test_beyond_loopback_it_needs_a_token():
    with pytest.raises(InputError, match="token_file"):
        HttpSource(host="0.0.0.0")  # Making a source binds nothing.


def test_the_sample_config_is_good():
    assert len(load_config(read_config(ROOT / "plugins" / "http" / "sample.toml")).plugins) == 1
