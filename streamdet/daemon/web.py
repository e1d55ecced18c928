"""The read-only HTTP port: metrics, health, the status document and the page that shows it."""

import errno
import ipaddress
import logging
import socket
import socketserver
import threading
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler
from importlib.resources import files
from typing import Any, Protocol
from urllib.parse import parse_qs, urlsplit

from streamdet.daemon.config import METRICS, http_address
from streamdet.daemon.endpoints import is_loopback
from streamdet.daemon.logs import log
from streamdet.errors import InputError

_POLICY = (
    "default-src 'none'; script-src 'unsafe-inline'; style-src 'unsafe-inline'; connect-src 'self'; "
    "img-src data:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
)
_CONNECTIONS = 32
_TEXT = "text/plain; charset=utf-8"


class Subject(Protocol):
    """What the port reports on. Its methods are called on the threads that serve requests."""

    def metrics(self) -> bytes: ...
    def status(self, match: str) -> bytes: ...
    def healthy(self) -> bool: ...
    def ready(self) -> bool: ...


class _Handler(BaseHTTPRequestHandler):
    server: "Web"
    timeout = 5

    def do_GET(self) -> None:
        path, _, query = self.path.partition("?")
        subject = self.server.subject
        if path == "/metrics":
            self._send(HTTPStatus.OK, subject.metrics(), "text/plain; version=0.0.4; charset=utf-8")
        elif path in ("/healthz", "/readyz"):
            good = subject.healthy() if path == "/healthz" else subject.ready()
            self._send(*((HTTPStatus.OK, b"ok\n") if good else (HTTPStatus.SERVICE_UNAVAILABLE, b"no\n")))
        elif path not in ("/", "/status"):
            self._send(HTTPStatus.NOT_FOUND, b"try /, /status, /metrics, /healthz or /readyz\n")
        elif self._rebound():
            self._send(HTTPStatus.FORBIDDEN, b"open this as localhost or by its address\n")
        elif path == "/status":
            match = parse_qs(query).get("match", [""])[0][:128]
            self._send(HTTPStatus.OK, subject.status(match), "application/json")
        else:
            self._send(
                HTTPStatus.OK,
                files(__package__).joinpath("page.html").read_bytes(),
                "text/html; charset=utf-8",
            )

    do_HEAD = do_GET

    def _rebound(self) -> bool:
        """Whether a web site has pointed its own name at this loopback port, to read it through a browser."""
        if not self.server.private:
            return False
        try:
            host = urlsplit(f"//{self.headers.get('Host', 'localhost')}").hostname or ""
            return host != "localhost" and not ipaddress.ip_address(host)
        except ValueError:
            return True

    def _send(self, status: HTTPStatus, body: bytes, kind: str = _TEXT) -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.send_header("Content-Security-Policy", _POLICY)
        self.send_header("X-Content-Type-Options", "nosniff")
        self.send_header("Cache-Control", "no-store")
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def version_string(self) -> str:
        return "streamdet"

    def log_message(self, format: str, *args: Any) -> None:
        pass


class Web(socketserver.ThreadingTCPServer):
    allow_reuse_address = True
    daemon_threads = True
    request_queue_size = 64

    def __init__(self, host: str, port: int, subject: Subject) -> None:
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.subject, self.private = subject, is_loopback(host)
        self._slots = threading.BoundedSemaphore(_CONNECTIONS)
        super().__init__((host, port), _Handler)
        self.url = f"http://{f'[{host}]' if ':' in host else host}:{self.socket.getsockname()[1]}"
        threading.Thread(target=self.serve_forever, args=(3600,), name="http", daemon=True).start()

    def verify_request(self, request: Any, client_address: Any) -> bool:
        return self._slots.acquire(timeout=10)

    def process_request_thread(self, request: Any, client_address: Any) -> None:
        try:
            self.finish_request(request, client_address)
        except (ConnectionError, TimeoutError):
            pass
        except Exception as error:
            log(logging.WARNING, "http_failed", repr(error))
        finally:
            self.shutdown_request(request)
            self._slots.release()


def listen(metrics: str | None, subject: Subject) -> Web | None:
    """Serve HTTP as the setting `metrics` says."""
    if metrics == "off":
        return None
    host, port = http_address(metrics or METRICS)
    try:
        return Web(host, port, subject)
    except OSError as error:
        if metrics is not None or error.errno != errno.EADDRINUSE:
            raise InputError(
                f"metrics: cannot listen at {metrics or METRICS} ({error.strerror}): change --metrics"
            ) from None
    web = Web(host, 0, subject)
    log(
        logging.WARNING, "metrics_moved", f"{METRICS} is in use: set --metrics for a fixed port", http=web.url
    )
    return web
