"""A worker process: a table of streams that takes its orders from a socket, and ends when that closes."""

import contextlib
import gc
import signal
import socket
import struct
import sys

import msgspec

from streamdet.daemon.orders import AnyOrder
from streamdet.daemon.table import Table

LENGTH = struct.Struct("<Q")


def framed(value: msgspec.Struct) -> bytes:
    body = msgspec.msgpack.encode(value)
    return LENGTH.pack(len(body)) + body


def main(descriptor: int) -> None:
    # A service manager signals every process at once, but the front still needs a last checkpoint.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    table, decoder = Table(), msgspec.msgpack.Decoder(AnyOrder)
    gc.freeze()
    with socket.socket(fileno=descriptor) as front, front.makefile("rb") as incoming:
        while len(header := incoming.read(LENGTH.size)) == LENGTH.size:
            (length,) = LENGTH.unpack(header)
            if len(body := incoming.read(length)) < length:
                return
            front.sendall(framed(table.carry_out(decoder.decode(body))))


if __name__ == "__main__":
    with contextlib.suppress(ConnectionError):
        main(int(sys.argv[1]))
