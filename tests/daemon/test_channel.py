import socket

import msgspec
import pytest

from streamdet.daemon.channel import Channel
from streamdet.daemon.workers.commands import ProcessMessages


def test_messages_arrive_whole_and_a_stalled_reader_blocks_nobody():
    ours, theirs = socket.socketpair()
    ours.setblocking(False)
    sender, receiver = Channel(ours), Channel(theirs)
    sent = [ProcessMessages(0, 0, [bytes([size % 251]) * size]) for size in (0, 3, 5_000_000, 1)]
    with theirs:
        with ours:
            for command in sent:
                sender.send(command)
            assert sender.has_unsent
            assert sender.receive() == []
            bodies = []
            while len(bodies) < len(sent):
                sender.flush()
                bodies += receiver.receive()
        with pytest.raises(EOFError):
            receiver.receive()
    assert [msgspec.msgpack.decode(body, type=ProcessMessages) for body in bodies] == sent
