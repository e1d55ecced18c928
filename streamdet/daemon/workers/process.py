"""A worker process: it executes the commands that come over a socket, and ends when that closes."""

import contextlib
import gc
import signal
import socket
import sys

import msgspec

from streamdet.daemon.workers.channel import Channel
from streamdet.daemon.workers.commands import AnyCommand
from streamdet.daemon.workers.table import StreamTable


def main(descriptor: int) -> None:
    # A service manager signals every process at once, but the main process still needs a last checkpoint.
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP):
        signal.signal(number, signal.SIG_IGN)
    table, decoder = StreamTable(), msgspec.msgpack.Decoder(AnyCommand)
    gc.freeze()
    with socket.socket(fileno=descriptor) as end, contextlib.suppress(EOFError):
        channel = Channel(end)
        while True:
            for body in channel.receive():
                channel.send(table.execute(decoder.decode(body)))


if __name__ == "__main__":
    main(int(sys.argv[1]))
