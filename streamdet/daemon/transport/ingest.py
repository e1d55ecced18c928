"""Reading messages from the ingest socket, a batch at a time."""

from collections.abc import Callable

import zmq

from streamdet.daemon.transport.access import refuse_client
from streamdet.daemon.workers.backlog import BATCH_BYTES, BATCH_MESSAGES, OVERHEAD_BYTES
from streamdet.wire.codec import MessageError
from streamdet.wire.sockets import Socket

# pyzmq's constants are enums, which are slower to pass than plain integers.
_DONTWAIT, _EVENTS, _RCVMORE = int(zmq.DONTWAIT), int(zmq.EVENTS), int(zmq.RCVMORE)


class IngestReader:
    """`refuse` hears of each message that has more than one frame."""

    def __init__(self, socket: Socket, refuse: Callable[[MessageError], None]) -> None:
        self._socket, self._refuse = socket, refuse
        self.has_more = False
        """The last `read` left messages in the socket."""
        self.removed_keys: frozenset[bytes] = frozenset()
        """Keys that may still have a connection from when they were allowed."""

    def read(self) -> list[bytes]:
        """The messages that are waiting, up to a batch."""
        frames: list[bytes] = []
        size = 0
        receive: Callable[[int], bytes | None] = (
            self._receive_if_allowed if self.removed_keys else self._socket.recv
        )
        option = self._socket.get
        try:
            while len(frames) < BATCH_MESSAGES and size < BATCH_BYTES:
                if (frame := receive(_DONTWAIT)) is None:
                    size += BATCH_BYTES // BATCH_MESSAGES
                    continue
                size += len(frame) + OVERHEAD_BYTES
                if option(_RCVMORE):
                    self._discard_other_frames()
                else:
                    frames.append(frame)
            self.has_more = bool(option(_EVENTS))
        except zmq.Again:
            self.has_more = False
        return frames

    def _receive_if_allowed(self, flags: int) -> bytes | None:
        frame = self._socket.recv(flags, copy=False)
        if (key := str(frame.get("User-Id"))).encode() not in self.removed_keys:
            return frame.bytes
        refuse_client(None, key)
        return None

    def _discard_other_frames(self) -> None:
        while self._socket.get(_RCVMORE):
            self._socket.recv(_DONTWAIT)
        self._refuse(MessageError("multipart", "a message must be one frame"))
