"""An HTTP port that takes samples, and answers as InfluxDB does, so that its clients know when to retry."""

import base64
import contextlib
import gzip
import hmac
import logging
import math
import queue
import socket
import threading
import time
import zlib
from collections.abc import Callable, Collection, Iterable, Iterator
from functools import partial
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import parse_qs
from wsgiref.types import StartResponse, WSGIEnvironment

import msgspec

from streamdet.common.counters import CounterMetric
from streamdet.daemon.logs import log
from streamdet.daemon.metrics import TOTALS
from streamdet.daemon.plugins import HAS_RULE, deliver_all
from streamdet.daemon.transport.access import is_loopback
from streamdet.errors import InputError
from streamdet.recordings.readings import Fields
from streamdet.wire.bundles import messages_in
from streamdet.wire.codec import MAX_BYTES, read_fields, stream_of, to_message
from streamdet.wire.payloads import PayloadReader, encoder_for, stream_named

from ..credentials import read_secret

try:
    from waitress import wasyncore
    from waitress.server import create_server
except ImportError:
    raise InputError("the HTTP source needs waitress: install streamdet with its http extra") from None

_ERROR_CODES = {
    HTTPStatus.BAD_REQUEST: "invalid",
    HTTPStatus.UNAUTHORIZED: "unauthorized",
    HTTPStatus.FORBIDDEN: "forbidden",
    HTTPStatus.NOT_FOUND: "not found",
    HTTPStatus.METHOD_NOT_ALLOWED: "method not allowed",
    HTTPStatus.REQUEST_ENTITY_TOO_LARGE: "request too large",
    HTTPStatus.TOO_MANY_REQUESTS: "too many requests",
    HTTPStatus.SERVICE_UNAVAILABLE: "unavailable",
}
_REQUESTS = CounterMetric(
    "http_source_requests",
    "Requests to the HTTP source, by their answer.",
    "code",
    [str(status.value) for status in (HTTPStatus.OK, HTTPStatus.NO_CONTENT, *_ERROR_CODES)],
)
_DISPLACED = CounterMetric("http_source_displaced", "Slow or idle connections ended to make room for others.")
_PASSED_OVER = CounterMetric("http_source_passed_over", "Lines that name no stream, or have no number.")
_counting = threading.Lock()
_PRECISIONS = {"/write": "ns", "/api/v2/write": "ns", "/api/v3/write_lp": "auto"}
"""The paths for line protocol, and the default of each."""
# Clients of version 1 first list the databases, or create theirs, and go on if that succeeds.
_EMPTY_RESULT = b'{"results":[{"statement_id":0}]}'
_WAITING_REQUESTS = 4
_PATIENCE_SECONDS = 0.5
_LEAST_CHARGE_BYTES = 1024
_CONNECTIONS = 64
_CROWDED_SECONDS = 0.5  # When all connections are taken, one that has had no answer for this long makes room.


class HttpOptions(msgspec.Struct, frozen=True, forbid_unknown_fields=True):
    host: Annotated[str, msgspec.Meta(min_length=1)] = "127.0.0.1"
    port: Annotated[int, msgspec.Meta(ge=1, le=65535)] = 8186
    token_file: str | None = None
    max_bytes: Annotated[int, msgspec.Meta(ge=1024, le=1 << 26)] = 4 << 20
    max_bytes_per_second: Annotated[int, msgspec.Meta(ge=1024)] = 2 << 20


class _RefusedError(Exception):
    def __init__(self, status: HTTPStatus, cause: str, retry_after: float | None = None) -> None:
        super().__init__(cause)
        self.status, self.retry_after = status, retry_after


def _parameter(request: WSGIEnvironment, name: str) -> str:
    return parse_qs(str(request.get("QUERY_STRING", ""))).get(name, [""])[0]


class _RateLimit:
    """A token bucket that holds a second's worth. A request may overdraw it, and the next ones then wait."""

    def __init__(self, per_second: int) -> None:
        self._per_second = per_second
        self._paid_until = -math.inf

    def wait(self) -> float:
        """The seconds until another request may come."""
        return max(0, self._paid_until - 1 - time.monotonic())

    def charge(self, size: int) -> None:
        cost = max(size, _LEAST_CHARGE_BYTES) / self._per_second
        self._paid_until = max(self._paid_until, time.monotonic()) + cost


class HttpSource:
    """A request is taken whole or, where its answer says to try again, not at all."""

    def __init__(self, **options: Any) -> None:
        self.payloads = PayloadReader(options, partial(log, logging.WARNING, "http_source"))
        self._options = given = msgspec.convert(options, HttpOptions)
        self._token = read_secret("token_file", given.token_file).encode() if given.token_file else None
        if self._token is None and not is_loopback(given.host):
            raise InputError(f"host: other machines can reach {given.host}, so give a token_file")
        self._has_rule = HAS_RULE.get()
        self._rate_limit = _RateLimit(given.max_bytes_per_second)
        self._waiting: queue.Queue[list[bytes]] = queue.Queue(_WAITING_REQUESTS)
        self._stopping = threading.Event()
        self._answered: dict[tuple[str, str], float] = {}
        """When each client, by its address and port, was last answered."""

    def run(self, deliver: Callable[[bytes], None], stopping: threading.Event) -> None:
        """Raises if the port is taken, so that the daemon counts and logs it, and calls again."""
        self._stopping, self._has_rule = stopping, HAS_RULE.get()
        with self._serving(stopping) as server:
            while server.is_alive() or not self._waiting.empty():
                with contextlib.suppress(queue.Empty):
                    deliver_all(deliver, self._waiting.get(timeout=0.1))
        if not stopping.is_set():
            raise ConnectionError("the HTTP server has ended")

    @contextlib.contextmanager
    def _serving(self, stopping: threading.Event) -> Iterator[threading.Thread]:
        options, failed = self._options, threading.Event()
        family = socket.AF_INET6 if ":" in options.host else socket.AF_INET
        connections: dict[int, Any] = {}
        server: Any = create_server(
            self._answer,
            map=connections,
            sockets=[socket.create_server((options.host, options.port), family=family)],
            threads=1,  # So that requests are taken in the order in which they came.
            connection_limit=_CONNECTIONS,
            asyncore_use_poll=True,  # Or it drops every connection once the daemon has 1,024 files open.
            channel_timeout=30,
            cleanup_interval=5,
            # Far past the limit, the server itself hangs up, rather than store a body only to refuse it.
            max_request_body_size=2 * options.max_bytes,
            ident="streamdet",
        )
        # It warns whenever one request waits for another.
        logging.getLogger("waitress.queue").setLevel(logging.ERROR)

        def serve() -> None:
            try:
                while not (stopping.is_set() or failed.is_set()):
                    wasyncore.loop(0.1, use_poll=True, map=connections, count=1)
                    self._make_room(server.active_channels.values(), is_full=len(connections) >= _CONNECTIONS)
            finally:
                server.task_dispatcher.shutdown()
                # A client that missed its 204 would send the same samples again.
                for channel in server.active_channels.copy().values():
                    channel.handle_write()
                wasyncore.close_all(connections)

        thread = threading.Thread(target=serve, name="http-source", daemon=True)
        thread.start()
        try:
            yield thread
        finally:
            failed.set()
            thread.join()

    def _make_room(self, channels: Collection[Any], is_full: bool) -> None:
        """End the connection that has gone longest without an answer, unless its request is in hand."""
        if not (is_full or len(self._answered) > 2 * _CONNECTIONS):
            return
        since = {}
        for channel in channels:
            client = channel.addr[0], str(channel.addr[1])
            since[channel] = client, max(channel.creation_time, self._answered.get(client, 0))
        self._answered = dict(since.values())
        idle = [channel for channel in since if not (channel.requests or channel.total_outbufs_len)]
        slowest = min(idle, key=lambda channel: since[channel][1], default=None)
        if is_full and slowest and abs(time.time() - since[slowest][1]) > _CROWDED_SECONDS:
            slowest.handle_close()
            with _counting:
                _DISPLACED.add(TOTALS)
            log(logging.WARNING, "http_crowded", "all connections are taken, so slow ones are ended")

    def _answer(self, request: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        status, headers, body = HTTPStatus.NO_CONTENT, [], b""
        try:
            if request["PATH_INFO"] == "/query":
                self._authorize(request)
                status, headers, body = HTTPStatus.OK, [("Content-Type", "application/json")], _EMPTY_RESULT
            elif request["PATH_INFO"] != "/ping":
                self._take(request)
        except _RefusedError as refusal:
            status, headers = refusal.status, [("Content-Type", "application/json")]
            cause = str(refusal)  # Clients of version 2 show the message, and the others the error.
            body = msgspec.json.encode({"code": _ERROR_CODES[status], "message": cause, "error": cause})
            if refusal.retry_after:
                headers.append(("Retry-After", str(math.ceil(refusal.retry_after))))
            log(logging.WARNING, "http_refused", str(refusal), client=request["REMOTE_ADDR"])
        self._answered[request["REMOTE_ADDR"], request["REMOTE_PORT"]] = time.time()
        with _counting:
            _REQUESTS.add(TOTALS, str(status.value))
        start_response(f"{status.value} {status.phrase}", headers)
        return [body]

    def _take(self, request: WSGIEnvironment) -> None:
        self._authorize(request)
        # WSGI gives the bytes of a path as Latin-1.
        path = request["PATH_INFO"].encode("latin-1").decode(errors="replace")
        if path not in _PRECISIONS and not f"{path}/".startswith("/samples/"):
            raise _RefusedError(HTTPStatus.NOT_FOUND, "post to /api/v2/write, /write or /samples/STREAM")
        if request["REQUEST_METHOD"] != "POST":
            raise _RefusedError(HTTPStatus.METHOD_NOT_ALLOWED, "samples are sent with POST")
        if wait := self._rate_limit.wait():
            # A client of version 1 drops its data at any 4xx.
            status = HTTPStatus.SERVICE_UNAVAILABLE if path == "/write" else HTTPStatus.TOO_MANY_REQUESTS
            raise _RefusedError(status, "more came than max_bytes_per_second", wait)
        try:
            body = self._body(request)
            if path in _PRECISIONS:
                precision = _parameter(request, "precision") or _PRECISIONS[path]
                messages, bad_lines = self._line_messages(body, precision)
            else:
                messages, bad_lines = self._json_messages(body, stream_named(path[len("/samples/") :])), None
            if self._stopping.is_set():
                raise queue.Full
            self._waiting.put(messages, timeout=_PATIENCE_SECONDS)
        except InputError as error:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, str(error)) from None
        except queue.Full:
            cause = "the daemon is behind or stopping: nothing was taken, so send it again"
            raise _RefusedError(HTTPStatus.SERVICE_UNAVAILABLE, cause, retry_after=1) from None
        if bad_lines:
            raise _RefusedError(HTTPStatus.BAD_REQUEST, bad_lines)

    def _json_messages(self, body: bytes, stream: str) -> list[bytes]:
        """All of the body's messages, or an `InputError`. `stream` is for those that name none."""
        checked, encode, known = set[str](), encoder_for(body), {"stream": stream, "sent": time.time()}

        def encoded(fields: Fields) -> bytes:
            if not (stream or "stream" in fields):
                raise InputError("no stream is named: post to /samples/NAME, or give the key `stream`")
            # The daemon would refuse it too, but only after the answer has gone.
            read = read_fields(message := encode(known | fields), MAX_BYTES)
            if read.stream not in checked:  # Several messages are readings, which are sound.
                checked.add(to_message(read).stream)
            return message

        messages = [
            each if isinstance(each, bytes) else encoded(each) for each in self.payloads.read(body, stream)
        ]
        if cause := self._no_rule(messages):
            raise InputError(cause)
        return messages

    def _line_messages(self, body: bytes, precision: str) -> tuple[list[bytes], str | None]:
        """The messages of the good lines, and any error. Lines of other inputs are no error."""
        found, causes, others = self.payloads.read_lines(body, precision)
        with _counting:
            _PASSED_OVER.add(TOTALS, amount=len(others))
        known, encode = {"sent": time.time()}, msgspec.msgpack.encode
        messages = [each if isinstance(each, bytes) else encode(known | each) for each in found]
        if causes:
            share = f"{len(causes):,} of {len(causes) + sum(map(messages_in, messages)):,}"
            return messages, f"partial write: {share} lines refused; {causes[0]}"
        if others:
            self.payloads.tell_once("lines", f"passing over lines such as this one: {min(others)}")
        cause = self._no_rule(messages) if messages else min(others, default=None)
        return messages, cause and f"no line can be judged: {cause}"

    def _no_rule(self, messages: list[bytes]) -> str | None:
        """What to tell the client, if no rule takes the stream of any of these messages."""
        streams = set[str]()
        for stream in map(stream_of, messages):
            if stream not in streams and self._has_rule(stream):
                return None
            streams.add(stream)
        return (
            f"no rule matches the stream {min(streams)!r}: check the daemon's `[[streams]]` and `stream_tags`"
        )

    def _authorize(self, request: WSGIEnvironment) -> None:
        if self._token is None:
            # Any web page that is open on this machine could post to loopback, but only with this header.
            if "HTTP_ORIGIN" in request:
                raise _RefusedError(HTTPStatus.FORBIDDEN, "requests from web pages need a token_file")
            return
        scheme, _, token = request.get("HTTP_AUTHORIZATION", "").partition(" ")
        given = _parameter(request, "p").encode()
        if scheme.lower() in ("token", "bearer"):
            given = token.encode("latin-1")
        elif scheme.lower() == "basic":
            with contextlib.suppress(ValueError):
                given = base64.b64decode(token).partition(b":")[2]
        if not hmac.compare_digest(given, self._token):
            raise _RefusedError(
                HTTPStatus.UNAUTHORIZED, "send the token as `Authorization: Token ...`, or as the password"
            )

    def _body(self, request: WSGIEnvironment) -> bytes:
        most, stream = self._options.max_bytes, request["wsgi.input"]
        encoding = request.get("HTTP_CONTENT_ENCODING", "identity").lower()
        if encoding not in ("identity", "gzip"):
            raise InputError(f"Content-Encoding must be gzip or identity, not {encoding[:20]!r}")
        try:
            body: bytes = (gzip.GzipFile(fileobj=stream, mode="rb") if encoding == "gzip" else stream).read(
                most + 1
            )
        except (OSError, EOFError, zlib.error) as error:
            self._rate_limit.charge(int(request.get("CONTENT_LENGTH") or 0))
            raise InputError(f"the body cannot be unpacked: {error}") from None
        self._rate_limit.charge(len(body))
        if len(body) > most:
            cause = f"the body has over {most:,} bytes (max_bytes): send smaller batches"
            raise _RefusedError(HTTPStatus.REQUEST_ENTITY_TOO_LARGE, cause)
        return body
