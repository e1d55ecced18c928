"""A client's network loop. paho's own uses `select`, which fails once a process has 1,024 files open."""

import contextlib
import select
import threading
import time
from typing import Any

from .broker import Client

_TURN_MILLISECONDS = 100
_PACKETS_PER_TURN = 100
_GOODBYE_SECONDS = 0.5


class Network:
    """Drives a connected client. Another thread may use the client while it holds `lock`."""

    def __init__(self, client: Client) -> None:
        self._client, self.lock = client, threading.Lock()

    def turn(self) -> bool:
        """Handle what has come, or wait a moment for something. False once the connection has ended."""
        client, poller = self._client, select.poll()
        with self.lock:
            if (connection := client.socket()) is None:
                return False
            poller.register(connection, select.POLLIN | (select.POLLOUT if client.want_write() else 0))
        is_ready = client.has_unread or poller.poll(_TURN_MILLISECONDS)
        with self.lock:
            for _ in range(_PACKETS_PER_TURN if is_ready else 0):
                if client.loop_read() or (client.want_write() and client.loop_write()):
                    return False
                if not client.has_unread:
                    break
            return not client.loop_misc()

    def hang_up(self) -> None:
        """Leave so that the broker reads all that was written, the last acknowledgements included."""
        with self.lock:
            self._client.on_socket_close = _await_goodbye
            self._client.disconnect()


def _await_goodbye(client: object, userdata: object, connection: Any) -> None:
    """Closing a socket with unread data resets it, and the broker may then discard what it has not read."""
    deadline = time.monotonic() + _GOODBYE_SECONDS
    with contextlib.suppress(OSError):
        connection.settimeout(_GOODBYE_SECONDS)
        while connection.recv(1 << 16) and time.monotonic() < deadline:
            pass
