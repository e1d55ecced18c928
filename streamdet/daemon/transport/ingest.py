"""Reading messages from the ingest socket, a batch at a time."""

from collections.abc import Callable

import zmq

from streamdet.daemon.transport.access import refuse_client
from streamdet.daemon.workers.backlog import BATCH_BYTES, BATCH_MESSAGES, OVERHEAD_BYTES
from streamdet.wire.codec import MessageError
from streamdet.wire.sockets import Socket

# pyzmq's constants are enums, which are slower to pass than plain integers.
_DONTWAIT, _RCVMORE = int(zmq.DONTWAIT), int(zmq.RCVMORE)


class IngestReader:
    """`refuse` hears of each message that has more than one frame."""

    def __init__(self, socket: Socket, refuse: Callable[[MessageError], None]) -> None:
        self._socket, self._refuse = socket, refuse
        self.has_more = False
        """The last `read` may have left messages in the socket."""
        self.removed_keys: frozenset[bytes] = frozenset()
        """Keys that may still have a connection from when they were allowed."""

    def read(self, most: int = BATCH_MESSAGES) -> list[bytes]:
        """The messages that are waiting, up to a batch."""
        frames: list[bytes] = []
        room, receive, removed_keys = BATCH_BYTES, self._socket.recv, self.removed_keys
        self.has_more = True
        try:
            for _ in range(most):
                # Without a copy, as only such a frame tells cheaply whether more follow it.
                frame = receive(_DONTWAIT, False)
                if removed_keys and (key := str(frame.get("User-Id"))).encode() in removed_keys:
                    refuse_client(None, key)
                elif frame.more:
                    self._discard_other_frames()
                else:
                    frames.append(content := frame.bytes)
                    if (room := room - len(content) - OVERHEAD_BYTES) <= 0:
                        break
        except zmq.Again:
            self.has_more = False
        return frames

    def _discard_other_frames(self) -> None:
        while self._socket.get(_RCVMORE):
            self._socket.recv(_DONTWAIT)
        self._refuse(MessageError("multipart", "a message must be one frame"))
