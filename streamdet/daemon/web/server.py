"""The HTTP port: metrics, health, the status document, the live pages and their controls."""

import contextlib
import errno
import logging
import re
import socket
import socketserver
import threading
import time
from collections.abc import Callable
from functools import partial
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from typing import Any
from urllib.parse import parse_qsl, urlsplit

import msgspec

from streamdet.common.addresses import METRICS
from streamdet.common.counters import CounterMetric
from streamdet.daemon.config.schema import OFF, http_address
from streamdet.daemon.control_socket import MAX_REQUEST_BYTES
from streamdet.daemon.logs import log
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.transport.access import is_loopback
from streamdet.daemon.web.access import is_cross_origin, names_this_machine, viewer_of
from streamdet.daemon.web.pages.layout import SCRIPT
from streamdet.daemon.web.reporter import Reporter
from streamdet.daemon.web.site import PAGES, Site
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
_TEXT = "text/plain; charset=utf-8"


class _Handler(BaseHTTPRequestHandler):
    server: "HttpServer"
    timeout = 5

    def do_GET(self) -> None:
        _, _, path, query, _ = urlsplit(self.path)
        reporter, site = self.server.reporter, self.server.site
        fields = {key: value[:MAX_NAME] for key, value in parse_qsl(query)}
        self.server.waiting_since.pop(self.request, None)
        if path in ("/healthz", "/readyz"):
            good = reporter.healthy() if path == "/healthz" else reporter.ready()
            self._send(
                HTTPStatus.OK if good else HTTPStatus.SERVICE_UNAVAILABLE, b"ok\n" if good else b"no\n"
            )
        elif path not in (*PAGES, "/page.js", "/status", "/metrics"):
            self._send(HTTPStatus.NOT_FOUND, b"try /, /status, /metrics, /healthz or /readyz\n")
        elif self._is_dns_rebinding() and not (path == "/metrics" and self._is_prometheus()):
            self._send(HTTPStatus.FORBIDDEN, b"open this as localhost or by its address\n")
        elif path == "/metrics":
            self._send(HTTPStatus.OK, reporter.metrics(), "text/plain; version=0.0.4; charset=utf-8")
        elif path == "/status":
            self._send(HTTPStatus.OK, reporter.status(fields.get("match", "")), "application/json")
        elif path == "/page.js":
            self._send(HTTPStatus.OK, SCRIPT, "text/javascript; charset=utf-8")
        else:
            status, page = site.page(path, fields, viewer_of(self.headers, site.loaded, self.server.host))
            self._send(status, page, "text/html; charset=utf-8")

    do_HEAD = do_GET

    def do_POST(self) -> None:
        site, length = self.server.site, self.headers.get("Content-Length", "0")
        if not (length.isdecimal() and len(length) < 10 and int(length) <= MAX_REQUEST_BYTES):
            self._send(HTTPStatus.BAD_REQUEST, f"a request may have {MAX_REQUEST_BYTES} bytes\n".encode())
            return
        body = self.rfile.read(int(length))
        self.server.waiting_since.pop(self.request, None)
        actions: dict[str, Callable[[bytes], str]] = {
            "/control": site.control,
            "/preview": site.lessons.preview,
            "/accept": site.lessons.accept,
            "/sign-in": lambda _: "Signed in.",
        }
        if refusal := self._refusal_to_write():
            with _counting:
                _REFUSED.add(TOTALS)
            log(logging.WARNING, "control_refused", refusal, address=self.client_address[0])
            self._send(HTTPStatus.FORBIDDEN, f"Refused: {refusal}.\n".encode())
        elif self.path not in actions:
            self._send(HTTPStatus.NOT_FOUND, b"try /control, /preview or /accept\n")
        else:
            try:
                status, text = HTTPStatus.OK, actions[self.path](body)
            except (StreamdetError, msgspec.DecodeError) as error:
                status, text = HTTPStatus.BAD_REQUEST, str(error)
            self._send(status, f"{text}\n".encode())

    def _refusal_to_write(self) -> str | None:
        viewer = viewer_of(self.headers, self.server.site.loaded, self.server.host)
        if not viewer.can_sign_in:
            return "this port is read-only, as security.token_file is not set"
        if is_cross_origin(self.headers) or self._is_dns_rebinding():
            return "the request came from another web site"
        return None if viewer.has_token else "the token is missing or wrong"

    def _is_dns_rebinding(self) -> bool:
        """Beyond loopback the port may have any name, so there only the token guards what matters."""
        return self.server.on_loopback and not names_this_machine(self.headers)

    def _is_prometheus(self) -> bool:
        """It may know this port by any name, as through a tunnel.

        A page's script could set the first header but not the second, where browsers name deflate too.
        """
        encodings = set(re.findall(r"[a-z]{2,}", self.headers.get("Accept-Encoding", "gzip")))
        return (
            "X-Prometheus-Scrape-Timeout-Seconds" in self.headers
            and "gzip" in encodings
            and "deflate" not in encodings
        )

    def _send(self, status: HTTPStatus, body: bytes, kind: str = _TEXT) -> None:
        self.server.waiting_since[self.request] = time.monotonic()
        self.send_response(status)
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
    daemon_threads = True
    request_queue_size = 1024

    def __init__(self, host: str, port: int, reporter: Reporter, site: Site) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.reporter, self.site, self.host, self.on_loopback = reporter, site, host, is_loopback(host)
        self._slots = threading.BoundedSemaphore(_MAX_CONNECTIONS)
        self.waiting_since: dict[socket.socket, float] = {}
        """The connections whose client has yet to finish its request or take the answer."""
        super().__init__((host, port), _Handler)
        url_host = f"[{host}]" if self.address_family == socket.AF_INET6 else host
        self.url = f"http://{url_host}:{self.socket.getsockname()[1]}"
        # The thread ends with the process, so it has no need to wake and look for a shutdown.
        serve = partial(self.serve_forever, poll_interval=3600)
        threading.Thread(target=serve, name="http", daemon=True).start()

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


def listen(metrics: str | None, reporter: Reporter, site: Site) -> HttpServer | None:
    """Serve HTTP as the setting `metrics` says."""
    if metrics == OFF:
        return None
    host, port = http_address(metrics or METRICS)
    try:
        return HttpServer(host, port, reporter, site)
    except OSError as error:
        if metrics is not None or error.errno != errno.EADDRINUSE:
            raise InputError(
                f"metrics: cannot listen at {metrics or METRICS} ({error.strerror}): change --metrics"
            ) from None
    moved = HttpServer(host, 0, reporter, site)
    log(
        logging.WARNING,
        "metrics_moved",
        f"{METRICS} is in use: set --metrics for a fixed port",
        http=moved.url,
    )
    return moved
