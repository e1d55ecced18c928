"""The sender against sockets that the test answers itself. tests/daemon has it against the real daemon."""

import numpy as np
import pytest
import zmq

from streamdet.errors import InputError
from streamdet.wire import Ack, DeliveryError, Sender, Subscriber, decode, encode_event
from tests.daemon.harness import free_port, wait_for


class Peer:
    def __init__(self, context):
        self.pull, self.publisher = context.socket(zmq.PULL), context.socket(zmq.XPUB)
        self.pull.rcvtimeo = self.publisher.rcvtimeo = 60_000
        self.endpoints = [
            f"tcp://127.0.0.1:{socket.bind_to_random_port('tcp://127.0.0.1')}"
            for socket in (self.pull, self.publisher)
        ]

    def take(self, count):
        return [decode(self.pull.recv()) for _ in range(count)]

    def await_subscription(self):
        while not self.publisher.recv().startswith(b"\1ack."):
            pass

    def answer(self, *fields, **more):
        self.publisher.send(encode_event(Ack(*fields, **more)))


@pytest.fixture
def peer():
    context = zmq.Context()
    yield Peer(context)
    context.destroy(0)


@pytest.fixture
def sender(peer):
    sender = Sender(*peer.endpoints)
    yield sender
    sender.close()


def test_it_resends_while_the_caller_is_idle_and_what_it_was_given(peer, sender):
    reused = np.zeros((2, 3))
    for value in range(4):
        reused[:] = value
        sender.send("a", reused)
    peer.take(4)
    peer.await_subscription()
    peer.answer("a", "another run", 3, None)
    peer.answer("a", sender.run, 0, 2)
    again = peer.take(2)
    assert [(message.seq, message.first, message.samples[0, 0]) for message in again] == [
        (2, 1, 2),
        (3, 1, 3),
    ]
    peer.answer("a", sender.run, 3, None)
    wait_for(lambda: sender.pending == 0)


def test_a_long_array_goes_in_pieces_each_with_its_time(peer, sender):
    samples = np.arange(20_000.0)
    sender.gap("a")
    sender.send("a", samples, time=1000, rate=8192)
    pieces = peer.take(3)
    assert [(piece.time, piece.gap) for piece in pieces] == [(1000, True), (1001, False), (1002, False)]
    np.testing.assert_array_equal(np.concatenate([piece.samples for piece in pieces])[:, 0], samples)


def nowhere():
    return [f"tcp://127.0.0.1:{free_port()}" for _ in range(2)]


def test_with_no_daemon_it_says_so():
    with (
        pytest.raises(DeliveryError, match="check that a daemon ingests at"),
        Sender(*nowhere(), timeout=0.2) as sender,
    ):
        sender.send("a", [[1.0]])


def test_when_told_to_drop_it_stays_bounded_and_counts():
    sender = Sender(*nowhere(), buffer=10_000, when_full="drop")
    for _ in range(2000):
        sender.send("a", np.ones((200, 1)))
    sender.close()
    assert sender.pending == 10_000
    assert sender.dropped == 1995 * 200


def test_mistakes_are_named(sender):
    with pytest.raises(InputError, match="stream name"):
        sender.send("pump 1", [[1]])
    with pytest.raises(InputError, match="seconds since 1970"):
        sender.send("a", [[1]], time=1.8e12)
    with pytest.raises(InputError, match="write it like tcp://"):
        Subscriber("127.0.0.1:1")
    with pytest.raises(InputError, match="no topic 'alarms'"):
        Subscriber(nowhere()[0], topics=["alarms"])
