import contextlib
import email.utils
import hmac
import json
import resource
import shutil
import ssl
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import psutil
import pytest
from streamdet_plugins.webhook import WebhookSink

from streamdet.client.simulation import pump
from streamdet.daemon.config.reading import read_config
from streamdet.daemon.control_socket import Request, ask
from streamdet.daemon.loading import load_config
from streamdet.wire import DecisionEvent
from tests.client.commands import ROOT, pump_file
from tests.daemon.harness import PATIENCE, Daemon, free_port, wait_for

EVENT = DecisionEvent('pump"1', "H1", 2.0, 1.0, 100, 0.0, "9f2c41d0")


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        server.requests.append(
            (self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"])))
        )
        answer = server.answers.pop(0) if server.answers else server.judge(server.requests[-1][2])
        if answer == "complain":
            complaint = f"no field 'text'\nat {self.path} for {self.headers['Authorization']}".encode()
            self.wfile.write(b"HTTP/1.0 400 Bad Request\r\n\r\n" + complaint)
        elif answer == "ok":
            self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\nok")
        elif answer == "hang":
            server.released.wait(PATIENCE)
        elif answer == "echo":
            self.wfile.write(f"{self.path} {self.headers['Authorization']}\r\n".encode())
        elif answer == "hints":
            self.wfile.write(
                b"HTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" * 2 + b"HTTP/1.1 200 OK\r\n\r\n"
            )
        elif answer == "date":
            self.send_response(503)
            self.send_header("Retry-After", email.utils.formatdate(time.time() + 30, usegmt=True))
            self.end_headers()
        elif answer == "drip":
            with contextlib.suppress(OSError):
                while not server.released.wait(0.02):
                    self.wfile.write(b"H")
        else:
            self.send_response(answer)
            self.send_header("Location", "/elsewhere")
            self.send_header("Retry-After", "1" if answer == 429 else "soon")
            self.end_headers()

    def log_message(self, *_):
        pass


@contextlib.contextmanager
def serving(*answers, tls=None):
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.answers, server.requests, server.released = list(answers), [], threading.Event()
        server.judge = lambda body: 204
        server.url = f"http{'s' * bool(tls)}://127.0.0.1:{server.server_port}/hook/SECRET?key=SECRET"
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.released.set()
            server.shutdown()


@pytest.fixture
def secret(tmp_path):
    (tmp_path / "secret").write_text("SECRET\n")
    return str(tmp_path / "secret")


def test_it_retries_with_the_same_signed_request_and_heeds_retry_after(secret):
    with serving(500, "echo", 429) as server:
        began = time.monotonic()
        WebhookSink(url=server.url, token_file=secret, signing_key_file=secret, backoff=0.01).send(EVENT)
    assert time.monotonic() - began >= 1
    assert len(server.requests) == 4
    assert len({(headers["Idempotency-Key"], body) for _, headers, body in server.requests}) == 1
    path, headers, body = server.requests[-1]
    assert (path, headers["Authorization"]) == ("/hook/SECRET?key=SECRET", "Bearer SECRET")
    assert headers["X-Streamdet-Signature"] == "sha256=" + hmac.new(b"SECRET", body, "sha256").hexdigest()
    assert json.loads(body).items() >= {"event": "decision", "stream": 'pump"1'}.items()


def test_it_heeds_a_date_passes_over_early_hints_and_sends_each_header_once(monkeypatch):
    pauses = []
    monkeypatch.setattr(time, "sleep", pauses.append)
    with serving("date", "hints") as server:
        WebhookSink(url=server.url, headers={"content-type": "text/plain"}).send(EVENT)
    assert [20 < pause <= 30 for pause in pauses] == [True]
    assert [headers.get_all("Content-Type") for _, headers, _ in server.requests] == [["text/plain"]] * 2


@pytest.mark.parametrize(
    ("answer", "tries", "cause"),
    [
        (404, 1, "HTTP 404"),
        (307, 1, "HTTP 307"),
        ("complain", 1, "HTTP 400 no field 'text' at "),
        (503, 2, "HTTP 503"),
        ("echo", 2, "BadStatusLine"),
        ("hang", 2, "no answer in 0.3 s"),
        ("drip", 2, "no answer in 0.3 s"),
    ],
)
def test_a_failure_names_its_cause_and_no_secret(secret, answer, tries, cause):
    timeout = 0.3 if answer in ("hang", "drip") else 30
    with serving(answer, answer) as server:
        sink = WebhookSink(url=server.url, token_file=secret, retries=1, backoff=0.01, timeout=timeout)
        with pytest.raises(ConnectionError, match=rf"tries: {tries}\): {cause}") as failure:
            sink.send(EVENT)
    assert "SECRET" not in str(failure.value)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"url": "ftp://127.0.0.1/SECRET"},
        {"url": "http://me:SECRET@127.0.0.1/"},
        {"url": "http://127.0.0.1:SECRET/"},
        {"url": "http://127.0.0.1/SECRET\r\nX: y"},
        {"url": "http://127.0.0.1/", "headers": {"X-Key": "SECRET\r\nX: y"}},
        {"url": "http://127.0.0.1/", "token_file": "relative"},
        {"url": "http://127.0.0.1/", "retry": 3},
    ],
)
def test_bad_options_are_refused_without_showing_them(options):
    with pytest.raises(ValueError, match=r"url|headers|token_file|retry") as refusal:
        WebhookSink(**options)
    assert "SECRET" not in str(refusal.value)


@pytest.mark.skipif(not shutil.which("openssl"), reason="openssl is not installed")
def test_https_checks_the_certificate(tmp_path):
    request = "req -x509 -newkey rsa:2048 -nodes -keyout key -out cert -subj /CN=t"
    request += " -addext subjectAltName=IP:127.0.0.1"
    subprocess.run(["openssl", *request.split()], cwd=tmp_path, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(tmp_path / "cert", tmp_path / "key")
    with serving(tls=context) as server:
        with pytest.raises(ConnectionError, match="certificate verify failed"):
            WebhookSink(url=server.url, retries=0).send(EVENT)
        WebhookSink(url=server.url, ca_file=str(tmp_path / "cert")).send(EVENT)
    assert len(server.requests) == 1


def test_the_sample_config_is_good():
    assert load_config(read_config(ROOT / "plugins" / "webhook" / "sample.toml")).plugins


def posted(server):
    return [(one["stream"], one["state"]) for one in (json.loads(body) for *_, body in server.requests)]


def episode(sender, name):
    sender.send(name, np.concatenate([pump(500, 1, imbalance=1), pump(500, 2)]))
    sender.flush()


def sink(server, name=None):
    named = f'name = "{name}"' if name else ""
    return f'[[sinks]]\nplugin = "webhook"\n{named}\noptions = {{ url = "{server.url}", retries = 0 }}\n'


def test_the_text_is_fit_for_slack_and_a_restart_changes_its_link_but_not_the_key(tmp_path):
    with serving() as server, Daemon(tmp_path, pump_file(tmp_path), sink(server)) as daemon:
        server.judge = lambda body: 503
        episode(daemon.sender(), "<!here>&")
        *_, before = first = wait_for(lambda: server.requests)[0]
        links = [daemon.url, "https://example.com/plant"]
        daemon.stop()
        daemon.config.write_text(f'pages_url = "{links[1]}"\n{sink(server)}')
        daemon.start()
        moved = wait_for(lambda: [one for one in server.requests if links[1].encode() in one[2]])[0]
        daemon.stop()
        daemon.options = ["--metrics", "off"]
        daemon.start()
        unlinked = wait_for(lambda: [one for one in server.requests if b"alarm?id" not in one[2]])[0]
    alarm = json.loads(before)
    words = f"&lt;!here&gt;&amp;: alarm raised ({alarm['severity']})\n{alarm['findings'][0]['text']}"
    texts = [*(f"{words}\n{link}/alarm?id={alarm['id']}" for link in links), words]
    assert [json.loads(body)["text"] for *_, body in (first, moved, unlinked)] == texts
    assert len({headers["Idempotency-Key"] for _, headers, _ in (first, moved, unlinked)}) == 1


def test_a_receiver_that_rejects_everything_loses_no_alarm_and_its_answer_is_logged(tmp_path):
    with serving() as server, Daemon(tmp_path, pump_file(tmp_path), sink(server)) as daemon:
        server.judge = lambda body: "complain"
        episode(daemon.sender(), "a")
        wait_for(lambda: ("a", "cleared") in posted(server), "a later event to be tried")
        assert "no field 'text'" in daemon.logs("sink_failed")[0]["message"]
        server.judge = lambda body: 204
        wait_for(lambda: daemon.metric("plugin_queued") == 0)
        assert posted(server)[-2:] == [("a", "raised"), ("a", "cleared")]
        assert daemon.metric("plugin_events_total", outcome="dropped") == 0


def test_one_event_that_is_always_rejected_does_not_hold_up_the_others_for_good(tmp_path):
    with serving() as server, Daemon(tmp_path, pump_file(tmp_path), sink(server)) as daemon:
        server.judge = lambda body: 400 if b'"a","state":"raised"' in body else 204
        for name in "ab":
            episode(daemon.sender(), name)
        daemon.wait_for_metric("plugin_events_total", 3, outcome="delivered")
        assert (
            daemon.metric("plugin_events_total", outcome="dropped") == len(daemon.logs("alarm_given_up")) == 1
        )
    taken = [event for event in posted(server) if event != ("a", "raised")]
    assert taken == [("a", "cleared"), ("b", "raised"), ("b", "cleared")]


@pytest.mark.parametrize("restart", [False, True])
@pytest.mark.parametrize("second_name", ["second", None])
def test_a_sink_that_is_given_a_name_keeps_its_waiting_alarms(tmp_path, restart, second_name):
    with (
        serving() as first,
        serving() as second,
        Daemon(tmp_path, pump_file(tmp_path), sink(first)) as daemon,
    ):
        first.judge = lambda body: 503
        sender = daemon.sender()
        episode(sender, "a")
        daemon.config.write_text(sink(second, second_name) + sink(first, "first"))
        assert daemon.stop() == 0 if restart else daemon.reload()
        if not restart:
            daemon.stop()
        first.judge = lambda body: 204
        first.requests.clear()
        daemon.start()
        episode(sender, "b")
        wait_for(lambda: all(("b", "cleared") in posted(server) for server in (first, second)))
    assert ([name for name, _ in posted(first)], [name for name, _ in posted(second)]) == (
        list("aabb"),
        list("bb"),
    )


def test_removing_a_sink_that_has_alarms_waiting_is_logged_and_counted(tmp_path):
    with serving() as server, Daemon(tmp_path, pump_file(tmp_path), sink(server)) as daemon:
        server.judge = lambda body: 503
        episode(daemon.sender(), "a")
        daemon.config.write_text("")
        assert daemon.reload()
        assert (daemon.metric("orphaned_alarms_total"), len(daemon.logs("sink_removed"))) == (2, 1)


@pytest.mark.parametrize("ending", ["stop", "kill"])
def test_a_start_on_a_full_disk_keeps_streams_silences_and_waiting_alarms(tmp_path, ending):
    with serving() as server, Daemon(tmp_path, pump_file(tmp_path), sink(server)) as daemon:
        server.judge = lambda body: 503
        episode(daemon.sender(), "a")
        ask(daemon.state, Request("silence", "a", duration="1h"))
        getattr(daemon, ending)()
        # No file may grow past a few pages, which makes writes fail as a full disk does.
        daemon.setup = "from resource import *; setrlimit(RLIMIT_FSIZE, (4000, RLIM_INFINITY))"
        for _ in range(2):
            status = daemon.start().status()
            assert (status["streams"][0]["samples"], list(status["controls"])) == (1000, ["a"])
            if not daemon.setup:
                break
            assert not status["storage_ok"]
            server.judge = lambda body: 204
            wait_for(lambda: ("a", "cleared") in posted(server))
            psutil.Process(daemon.process.pid).rlimit(resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
            daemon.wait_for_metric("storage_ok", 1)
            daemon.stop()
            daemon.setup = ""
        assert daemon.metric("plugin_queued") == 0


def test_alarms_outlast_an_outage_a_reload_and_a_kill_and_arrive_in_order(tmp_path):
    def config(url):
        options = f'{{ url = "{url}", timeout = 600, retries = 0 }}'
        return f'checkpoint_every = "100ms"\n[[sinks]]\nplugin = "webhook"\nqueue = 2\noptions = {options}'

    with (
        serving("hang") as stuck,
        serving(503, 204, 422) as working,
        Daemon(tmp_path, pump_file(tmp_path), "") as daemon,
    ):
        sender = daemon.sender()
        episode(sender, "before")
        daemon.config.write_text(config(stuck.url))
        assert daemon.reload()
        for name in "abc":
            episode(sender, name)
        assert (daemon.metric("decisions_total"), daemon.metric("plugin_queued")) == (40, 6)
        daemon.kill()
        daemon.config.write_text(config(f"http://127.0.0.1:{free_port()}/SECRET"))
        daemon.start().wait_for_log("sink_failed")
        daemon.config.write_text(config(working.url))
        assert daemon.reload()
        daemon.wait_for_metric("plugin_events_total", 6, outcome="delivered")
        assert "SECRET" not in daemon.log_path.read_text() + daemon.get("/metrics")
        assert daemon.stop() == 0
        daemon.start()
        episode(sender, "d")
        wait_for(lambda: ("d", "cleared") in posted(working))
    in_order = [(name, state) for name in "abcd" for state in ("raised", "cleared")]
    assert posted(working) == in_order[:1] + in_order[:2] + in_order[1:]


def test_silenced_alarms_are_not_posted_even_after_a_restart(tmp_path):
    with serving() as server:
        config = f'[[sinks]]\nplugin = "webhook"\noptions = {{ url = "{server.url}" }}'
        with Daemon(tmp_path, pump_file(tmp_path), config) as daemon, daemon.sender() as sender:
            sender.send("serviced", pump(100, 1))
            sender.flush()
            ask(daemon.state, Request("silence", "serviced", duration="1h"))
            sender.send("serviced", pump(500, 2, imbalance=5))
            sender.flush()
            assert daemon.stop() == 0
            daemon.start()
            ask(daemon.state, Request("silence", "serviced", undo=True))
            (body,) = (json.loads(body) for *_, body in wait_for(lambda: server.requests))
    assert (body["after_silence"], body["severity"], body["findings"][0]["channel"]) == (True, "danger", "y")
