"""The connection between the main process and a child: whole messages, each after its length.

`multiprocessing`'s connections block until a whole message is through, so one stalled worker would stop the
main process. A ZeroMQ socket would need a path to guard, and would not tell of the worker's death.
"""

import socket
import struct
from collections.abc import Iterator

import msgspec

_LENGTH = struct.Struct("<Q")
_RECEIVE_BYTES = 1 << 17


class Channel:
    """One end of a socket pair. It waits only if its socket is blocking."""

    def __init__(self, end: socket.socket) -> None:
        self.socket = end
        self._incoming, self._outgoing = bytearray(), bytearray()

    @property
    def has_unsent(self) -> bool:
        return bool(self._outgoing)

    def send(self, message: object) -> None:
        body = msgspec.msgpack.encode(message)
        self._outgoing += _LENGTH.pack(len(body)) + body
        self.flush()

    def flush(self) -> None:
        """Send as much as the socket takes."""
        try:
            while self._outgoing:
                del self._outgoing[: self.socket.send(self._outgoing)]
        except BlockingIOError:
            pass
        except ConnectionError:
            self._outgoing.clear()  # `receive` finds out that the other end has gone.

    def receive(self) -> list[bytearray]:
        """Read once, and return the messages that this completes. `EOFError` if the other end has gone."""
        try:
            received = self.socket.recv(_RECEIVE_BYTES)
        except BlockingIOError:
            return []
        except ConnectionError:
            raise EOFError from None
        if not received:
            raise EOFError
        self._incoming += received
        return list(self._whole_messages())

    def _whole_messages(self) -> Iterator[bytearray]:
        while len(self._incoming) >= _LENGTH.size:
            (length,) = _LENGTH.unpack_from(self._incoming)
            end = _LENGTH.size + length
            if len(self._incoming) < end:
                return
            yield self._incoming[_LENGTH.size : end]
            del self._incoming[:end]
