"""Reading messages from the ingest socket, a batch at a time."""

import ctypes
import sys
from collections.abc import Callable
from functools import partial

import zmq

from streamdet.daemon.transport.access import refuse_client
from streamdet.daemon.workers.backlog import BATCH_BYTES, BATCH_MESSAGES, OVERHEAD_BYTES
from streamdet.wire.bundles import MARK, from_outside
from streamdet.wire.codec import MessageError
from streamdet.wire.sockets import Socket

# pyzmq's constants are enums, which are slower to pass than plain integers.
_DONTWAIT, _RCVMORE = int(zmq.DONTWAIT), int(zmq.RCVMORE)


def _more_flag(socket: Socket) -> tuple[Callable[[], object], memoryview]:
    """A call that sets the flag to whether more parts follow the last one, and that flag.

    pyzmq takes longer to tell this than to receive a message, so libzmq is asked itself where it can be.
    """
    value = (ctypes.c_int * 1)()
    flag = memoryview(value).cast("B").cast("i")
    try:
        get_option = ctypes.PyDLL(sys.modules[zmq.backend.Socket.__module__].__file__).zmq_getsockopt
    except (OSError, AttributeError):  # It is linked in, with its names hidden.
        return lambda: value.__setitem__(0, bool(socket.get(_RCVMORE))), flag
    size = ctypes.c_size_t(ctypes.sizeof(value))
    handle = ctypes.c_void_p.from_param(socket.underlying)
    return partial(get_option, handle, _RCVMORE, ctypes.byref(value), ctypes.byref(size)), flag


class IngestReader:
    """`refuse` hears of each message that has more than one part."""

    def __init__(self, socket: Socket, refuse: Callable[[MessageError], None]) -> None:
        self._socket, self._refuse = socket, refuse
        self._ask_for_more, self._more = _more_flag(socket)
        self.has_more = False
        """The last `read` may have left messages in the socket."""
        self.removed_keys: frozenset[bytes] = frozenset()
        """Keys that may still have a connection from when they were allowed."""

    def read(self, most: int = BATCH_MESSAGES) -> list[bytes]:
        """The messages that are waiting, up to a batch."""
        messages: list[bytes] = []
        room, ask_for_more, more = BATCH_BYTES, self._ask_for_more, self._more
        receive: Callable[[int], bytes | None] = (
            self._receive_if_allowed if self.removed_keys else self._socket.recv
        )
        self.has_more = True
        try:
            for _ in range(most):
                if (message := receive(_DONTWAIT)) is None:
                    continue
                ask_for_more()
                if more[0]:
                    self._discard_other_parts()
                else:
                    messages.append(message)
                if (room := room - len(message) - OVERHEAD_BYTES) <= 0:
                    break
        except zmq.Again:
            self.has_more = False
        return [*map(from_outside, messages)] if max(messages, default=b"") >= MARK else messages

    def _receive_if_allowed(self, flags: int) -> bytes | None:
        message = self._socket.recv(flags, copy=False)
        if (key := str(message.get("User-Id"))).encode() not in self.removed_keys:
            return message.bytes
        refuse_client(None, key)
        return None

    def _discard_other_parts(self) -> None:
        while self._socket.get(_RCVMORE):
            self._socket.recv(_DONTWAIT)
        self._refuse(MessageError("multipart", "a message must have only one part"))
