"""Socket settings that the daemon and its clients share."""

import zmq

from streamdet.common.addresses import INGEST
from streamdet.errors import InputError
from streamdet.wire.keys import Keys

Socket = zmq.Socket[bytes]


def prepare(socket: Socket, endpoint: str) -> None:
    """Set the options that every socket needs before it binds or connects to `endpoint`."""
    socket.linger = 0
    socket.ipv6 = "[" in endpoint
    # ZMTP heartbeats would drop a connection that is merely under back-pressure, and its data with it.
    socket.tcp_keepalive = 1
    socket.tcp_keepalive_idle = 30
    socket.tcp_keepalive_intvl = 10
    socket.tcp_keepalive_cnt = 3


def connect(kind: int, endpoint: str, keys: Keys | None, queue: int) -> Socket:
    """A client's socket, which holds up to `queue` messages and reconnects by itself."""
    socket: Socket = zmq.Context.instance().socket(kind)
    prepare(socket, endpoint)
    socket.hwm = queue
    if keys is not None:
        socket.curve_secretkey = keys.secret
        socket.curve_publickey = zmq.curve_public(keys.secret)
        socket.curve_serverkey = keys.server
    try:
        socket.connect(endpoint)
    except zmq.ZMQError as error:
        socket.close()
        raise InputError(
            f"cannot connect to {endpoint!r} ({zmq.strerror(error.errno or 0)}): "
            f"write it like {INGEST} or ipc:///path"
        ) from None
    return socket
