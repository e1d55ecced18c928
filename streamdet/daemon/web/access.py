"""What a request may do: anyone who reaches the port may read, and only the token's holder may write."""

import hmac
import ipaddress
import re
import socket
from email.message import Message
from urllib.parse import urlsplit

import msgspec

from streamdet.daemon.loading import LoadedConfig
from streamdet.daemon.transport.access import is_loopback


class Viewer(msgspec.Struct, frozen=True):
    has_token: bool
    may_see_signal: bool
    can_sign_in: bool
    """The daemon has a token at all."""


def names_this_machine(headers: Message) -> bool:
    """False if a web site may have pointed its own name at this port, to read it through a browser."""
    try:
        host = urlsplit(f"//{headers.get('Host', 'localhost')}").hostname or ""
        if host not in ("localhost", socket.gethostname().lower()):
            ipaddress.ip_address(host)
    except ValueError:
        return False
    return True


def is_cross_origin(headers: Message) -> bool:
    """Whether a browser sent this for another site's page. Only secure contexts get `Sec-Fetch-Site`."""
    if site := headers.get("Sec-Fetch-Site"):
        return site != "same-origin"
    origin = headers.get("Origin")
    return origin is not None and origin.partition("://")[2] != headers.get("Host")


def is_prometheus(headers: Message) -> bool:
    """It may know this port by any name, as through a tunnel.

    A page's script could set the first header but not the second, where browsers name deflate too.
    """
    encodings = set(re.findall(r"[a-z]{2,}", headers.get("Accept-Encoding", "gzip")))
    return "X-Prometheus-Scrape-Timeout-Seconds" in headers and encodings & {"gzip", "deflate"} == {"gzip"}


def can_subscribe(loaded: LoadedConfig, http_host: str) -> bool:
    """Whether anyone who reaches the HTTP port at `http_host` could get the raw samples over ZeroMQ."""
    publish = loaded.config.publish
    if loaded.access.secret or not publish.startswith("tcp://"):
        return False
    host = publish.removeprefix("tcp://").rpartition(":")[0].strip("[]")
    return host in ("*", "0.0.0.0", "::", http_host) or (is_loopback(host) and is_loopback(http_host))


def viewer_of(headers: Message, loaded: LoadedConfig, http_host: str) -> Viewer:
    """The token comes in a header and never in a cookie, so no other site can make a browser send it."""
    given = headers.get("Authorization", "").encode(errors="replace")
    has_token = loaded.token is not None and hmac.compare_digest(given, b"Bearer " + loaded.token)
    is_open = can_subscribe(loaded, http_host) and names_this_machine(headers)
    return Viewer(has_token, has_token or is_open, loaded.token is not None)
