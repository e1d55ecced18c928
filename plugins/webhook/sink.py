"""Posting events. A URL often is a secret itself, so no message shows more of it than its host."""

import contextlib
import email.utils
import hashlib
import hmac
import html
import http.client
import re
import socket
import ssl
import threading
import time
from datetime import UTC
from http import HTTPStatus
from typing import Annotated, Any
from urllib.parse import SplitResult, urlsplit

import msgspec

from streamdet.daemon.notifications import notification
from streamdet.daemon.plugins import PAGES_URL, REJECTING_STATUSES, EventRejectedError
from streamdet.errors import InputError
from streamdet.wire import Event
from streamdet.wire.events import encode_with_topic

from ..credentials import read_secret, read_url, without_secrets

_LONGEST_PAUSE = 60.0
_TRY_LATER = (408, 425, 429)
_ANSWER_BYTES = 4096
_Seconds = Annotated[float, msgspec.Meta(gt=0, le=3600)]


class WebhookOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: str | None = None
    url_file: str | None = None
    token_file: str | None = None
    signing_key_file: str | None = None
    headers: dict[str, str] = {}
    ca_file: str | None = None
    timeout: _Seconds = 5
    retries: Annotated[int, msgspec.Meta(ge=0, le=1000)] = 5
    backoff: _Seconds = 1


class _FinalResponse(http.client.HTTPResponse):
    """Of the interim answers, http.client passes over only 100, and would take a 103 for the final one."""

    def begin(self) -> None:
        super().begin()
        while HTTPStatus.SWITCHING_PROTOCOLS < self.status < HTTPStatus.OK:
            self.headers = None  # type: ignore[assignment]  # `begin` reads on only if there are none.
            super().begin()


class WebhookSink:
    """Posts each event as JSON. Redirects are not followed, as they would carry the token elsewhere."""

    def __init__(self, **options: Any) -> None:
        self._options = given = msgspec.convert(options, WebhookOptions)
        self._url = _checked_url(given)
        self._headers = {"Content-Type": "application/json", "User-Agent": "streamdet"}
        # Names are the same in any case, so they get one spelling, or a header would be sent twice.
        self._headers |= {name.title(): value for name, value in given.headers.items()}
        if given.token_file:
            self._headers["Authorization"] = f"Bearer {read_secret('token_file', given.token_file)}"
        for name, value in self._headers.items():
            if not (re.fullmatch(r"[A-Za-z0-9_-]+", name) and value.isascii() and value.isprintable()):
                raise InputError("headers: each needs a plain name, and one line of ASCII as its value")
        self._key = given.signing_key_file and read_secret("signing_key_file", given.signing_key_file)
        try:
            self._tls = (
                ssl.create_default_context(cafile=given.ca_file) if self._url.scheme == "https" else None
            )
        except OSError as error:
            raise InputError(f"ca_file: {given.ca_file} cannot be used: {error}") from None

    def send(self, event: Event) -> None:
        fields = encode_with_topic(event)
        # The key leaves the text out, as a restart may change its link, and an upgrade its words.
        headers = self._headers | {"Idempotency-Key": hashlib.sha256(fields).hexdigest()[:32]}
        # Slack takes &, < and > for markup, and these three escapes for text.
        text = html.escape("\n".join(notification(event, PAGES_URL.get()).lines), quote=False)
        body = msgspec.json.encode(msgspec.json.decode(fields) | {"text": text})
        if self._key:
            headers["X-Streamdet-Signature"] = (
                f"sha256={hmac.digest(self._key.encode(), body, 'sha256').hex()}"
            )
        for attempt in range(self._options.retries + 1):
            status, asked = 0, 0.0
            try:
                status, asked, answer = self._post(body, headers)
            except (OSError, http.client.HTTPException) as error:
                # The text of a protocol error quotes the server's answer, which may quote the request.
                cause = getattr(error, "strerror", None) or type(error).__name__
            else:
                if 200 <= status < 300:
                    return
                cause = f"HTTP {status} {self._without_secrets(answer)}".strip()
                if status < 500 and status not in _TRY_LATER:
                    break
            if attempt < self._options.retries:
                time.sleep(min(_LONGEST_PAUSE, max(asked, self._options.backoff * 2**attempt)))
        failure = EventRejectedError if status in REJECTING_STATUSES else ConnectionError
        raise failure(f"{self._url.netloc} did not take the {event.topic} (tries: {attempt + 1}): {cause}")

    def _post(self, body: bytes, headers: dict[str, str]) -> tuple[int, float, bytes]:
        """The status, the seconds that the server asks to be left alone, and the start of its complaint."""
        url, timeout = self._url, self._options.timeout
        connection = (
            http.client.HTTPSConnection(url.netloc, timeout=timeout, context=self._tls)
            if self._tls
            else http.client.HTTPConnection(url.netloc, timeout=timeout)
        )
        connection.response_class = _FinalResponse
        with contextlib.closing(connection):
            connection.connect()
            # A socket's timeout is for each read, so a server that answers byte by byte would never meet it.
            deadline = threading.Timer(timeout, _hang_up, [connection.sock])
            deadline.daemon, began = True, time.monotonic()
            deadline.start()
            try:
                path = url.path or "/"
                connection.request("POST", f"{path}?{url.query}" if url.query else path, body, headers)
                with connection.getresponse() as response:
                    asked, answer = _seconds_until(response.getheader("Retry-After", "").strip()), b""
                    with contextlib.suppress(OSError, http.client.HTTPException):
                        answer = response.read(_ANSWER_BYTES) if response.status >= 300 else b""
                    return response.status, asked, answer
            except (OSError, http.client.HTTPException):
                if time.monotonic() - began >= timeout:
                    raise TimeoutError(0, f"no answer in {timeout:g} s") from None
                raise
            finally:
                deadline.cancel()

    def _without_secrets(self, answer: bytes) -> str:
        """A server's complaint as one line. It may quote the request, and so the URL and the headers."""
        private = [self._url.path, self._url.query, *self._options.headers.values()]
        private.append(self._headers.get("Authorization", ""))
        return without_secrets(answer.decode(errors="replace"), private)

    def close(self) -> None:
        """No connection outlives its request."""


def _seconds_until(retry_after: str) -> float:
    """The header is a number of seconds or a date, which is in UTC even where it does not say so."""
    if retry_after.isdecimal():
        return float(retry_after)
    try:
        date = email.utils.parsedate_to_datetime(retry_after)
    except (ValueError, OverflowError):
        return 0.0
    return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()


def _hang_up(connected: socket.socket) -> None:
    with contextlib.suppress(OSError):
        # The plain socket's method: a TLS socket's own would drop its TLS state under the thread that reads.
        socket.socket.shutdown(connected, socket.SHUT_RDWR)


def _checked_url(options: WebhookOptions) -> SplitResult:
    text = read_url(options.url, options.url_file)
    with contextlib.suppress(ValueError):
        url = urlsplit(text)
        if (
            re.fullmatch(r"[!-~]+", text)
            and url.scheme in ("http", "https")
            and url.hostname
            and "@" not in url.netloc
            and url.port != 0
        ):
            return url
    raise InputError(
        "url: write it like https://host/path, in ASCII, with no space and no user name or password"
    )
