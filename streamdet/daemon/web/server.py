"""The HTTP port: metrics, liveness and readiness, the status document, the live pages and their controls."""

import contextlib
import errno
import logging
import socket
import socketserver
import threading
import time
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from streamdet.common.addresses import METRICS
from streamdet.common.counters import CounterMetric
from streamdet.daemon.config.schema import http_address
from streamdet.daemon.control_socket import MAX_REQUEST_BYTES, Request, serve_on_threads
from streamdet.daemon.controls import Controls
from streamdet.daemon.interface import Daemon
from streamdet.daemon.logs import log
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.transport.access import is_loopback
from streamdet.daemon.web import accepting
from streamdet.daemon.web.access import is_cross_origin, is_prometheus, names_this_machine, viewer_of
from streamdet.daemon.web.pages import layout
from streamdet.daemon.web.pages.visit import Visit
from streamdet.daemon.web.queries import Queries
from streamdet.daemon.web.scrape import scrape
from streamdet.daemon.web.status import status
from streamdet.errors import InputError, StreamdetError
from streamdet.wire.codec import MAX_NAME

_REFUSED = CounterMetric(
    "refused_controls", "Requests to write that lacked the token or came from another site."
)
_counting = threading.Lock()

_CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'unsafe-inline'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_MAX_CONNECTIONS = 32
_SLOW_SECONDS = 0.1  # When all connections are taken, a client that has dawdled this long loses its own.
_STUCK_SECONDS = 60
_OK = HTTPStatus.OK


def _is_live(daemon: Daemon) -> bool:
    """A daemon that is starting may be restoring thousands of streams, with its loop at rest."""
    is_stuck = time.monotonic() - daemon.loop.last_turn > _STUCK_SECONDS or daemon.pool.stalled > 0
    return not (daemon.ready and is_stuck)


class _Handler(BaseHTTPRequestHandler):
    server: "HttpServer"
    timeout = 5

    def do_GET(self) -> None:
        _, _, path, query, _ = urlsplit(self.path)
        server, daemon = self.server, self.server.daemon
        fields = {key: value[:MAX_NAME] for key, value in parse_qsl(query)}
        server.waiting_since.pop(self.request, None)
        if path in ("/healthz", "/readyz"):
            good = _is_live(daemon) and (daemon.ready or path == "/healthz")
            self._say(_OK if good else HTTPStatus.SERVICE_UNAVAILABLE, "ok" if good else "no")
        elif path not in (*layout.PAGES, "/page.js", "/status", "/metrics"):
            self._say(HTTPStatus.NOT_FOUND, "try /, /status, /metrics, /healthz or /readyz")
        elif self._is_dns_rebinding() and not (path == "/metrics" and is_prometheus(self.headers)):
            self._say(HTTPStatus.FORBIDDEN, "open this as localhost or by its address")
        elif path == "/metrics":
            self._send(_OK, scrape(daemon, server.of_scrapes), "text/plain; version=0.0.4; charset=utf-8")
        elif path == "/status":
            self._send(_OK, status(daemon, server.of_lists, fields.get("match", "")), "application/json")
        elif path == "/page.js":
            self._send(_OK, layout.SCRIPT, "text/javascript; charset=utf-8")
        else:
            queries = server.of_lists if path == "/" else server.of_one_stream
            viewer = viewer_of(self.headers, daemon.loaded, server.host)
            code, page = layout.page(path, Visit(daemon, server.controls, queries, viewer, fields))
            self._send(code, page, "text/html; charset=utf-8")

    do_HEAD = do_GET

    def do_POST(self) -> None:
        length = self.headers.get("Content-Length", "0")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= MAX_REQUEST_BYTES):
            self._say(HTTPStatus.BAD_REQUEST, f"a request may have {MAX_REQUEST_BYTES} bytes")
            return
        body = self.rfile.read(int(length))
        self.server.waiting_since.pop(self.request, None)
        if refusal := self._refusal_to_write():
            with _counting:
                _REFUSED.add(TOTALS)
            log(logging.WARNING, "control_refused", refusal, address=self.client_address[0])
            self._say(HTTPStatus.FORBIDDEN, f"Refused: {refusal}.")
            return
        try:
            self._say(*self._act(body))
        except (StreamdetError, msgspec.DecodeError) as error:
            self._say(HTTPStatus.BAD_REQUEST, str(error))

    def _act(self, body: bytes) -> tuple[HTTPStatus, str]:
        match self.path:
            case "/control":
                return _OK, self.server.controls.execute(msgspec.json.decode(body, type=Request), "page")
            case "/preview":
                return _OK, accepting.preview(self.server.daemon.folder, body)
            case "/accept":
                return _OK, accepting.accept(self.server.daemon.folder, body)
            case "/sign-in":
                return _OK, "Signed in."
        return HTTPStatus.NOT_FOUND, "try /control, /preview or /accept"

    def _refusal_to_write(self) -> str | None:
        viewer = viewer_of(self.headers, self.server.daemon.loaded, self.server.host)
        if not viewer.can_sign_in:
            return "this port is read-only, as security.token_file is not set"
        if is_cross_origin(self.headers) or self._is_dns_rebinding():
            return "the request came from another web site"
        return None if viewer.has_token else "the token is missing or wrong"

    def _is_dns_rebinding(self) -> bool:
        """Beyond loopback the port may have any name, so there only the token guards what matters."""
        return is_loopback(self.server.host) and not names_this_machine(self.headers)

    def _say(self, code: HTTPStatus, line: str) -> None:
        self._send(code, f"{line}\n".encode(), "text/plain; charset=utf-8")

    def _send(self, code: HTTPStatus, body: bytes, kind: str) -> None:
        self.server.waiting_since[self.request] = time.monotonic()
        self.send_response(code)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", _CONTENT_SECURITY_POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def version_string(self) -> str:
        return "streamdet"

    def log_message(self, format: str, *args: Any) -> None:
        pass


class HttpServer(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    request_queue_size = 1024

    def __init__(self, host: str, port: int, daemon: Daemon, controls: Controls) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.host, self.daemon, self.controls = host, daemon, controls
        # Each kind of viewer has its own, so that none waits for another.
        self.of_scrapes, self.of_lists, self.of_one_stream = (Queries(daemon) for _ in range(3))
        self._slots = threading.BoundedSemaphore(_MAX_CONNECTIONS)
        self.waiting_since: dict[socket.socket, float] = {}
        """The connections whose client has yet to finish its request or take the answer."""
        super().__init__((host, port), _Handler)
        url_host = f"[{host}]" if self.address_family == socket.AF_INET6 else host
        self.url = f"http://{url_host}:{self.socket.getsockname()[1]}"
        serve_on_threads(self)

    def get_request(self) -> tuple[socket.socket, Any]:
        try:
            return super().get_request()
        except OSError as error:
            # The client stays queued, as when no file can be opened, so trying again at once would spin.
            log(logging.ERROR, "http_failed", f"cannot take a connection: {error.strerror}")
            time.sleep(_SLOW_SECONDS)
            raise

    def verify_request(self, request: Any, client_address: Any) -> bool:
        while not self._slots.acquire(timeout=_SLOW_SECONDS / 10):
            for connection, since in self.waiting_since.copy().items():
                if time.monotonic() - since > _SLOW_SECONDS:
                    with contextlib.suppress(OSError):
                        connection.shutdown(socket.SHUT_RDWR)
        self.waiting_since[request] = time.monotonic()
        return True

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            self.finish_request(request, client_address)
        except (ConnectionError, TimeoutError):
            pass
        except Exception as error:
            log(logging.WARNING, "http_failed", repr(error))
        finally:
            self.waiting_since.pop(request, None)
            self.shutdown_request(request)
            self._slots.release()


def listen(metrics: str | None, daemon: Daemon, controls: Controls) -> str:
    """Serve HTTP where the setting `metrics` says, and return the URL."""
    host, port = http_address(address := metrics or METRICS)
    try:
        return HttpServer(host, port, daemon, controls).url
    except OSError as error:
        if metrics or error.errno != errno.EADDRINUSE:
            text = f"metrics: cannot listen at {address} ({error.strerror}): change --metrics"
            raise InputError(text) from None
    url = HttpServer(host, 0, daemon, controls).url
    log(logging.WARNING, "metrics_moved", f"{METRICS} is in use: set --metrics for a fixed port", http=url)
    return url
