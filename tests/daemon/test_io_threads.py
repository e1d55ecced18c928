import os

import psutil
import zmq

from streamdet.daemon.transport.io_threads import IoThreads


def test_zeromqs_threads_wait_their_turn_only_in_a_flood():
    def waiting():
        return sum(os.sched_getscheduler(each.id) == os.SCHED_BATCH for each in psutil.Process().threads())

    threads = IoThreads()
    with zmq.Context() as context:
        with threads.starting():
            socket = context.socket(zmq.PULL)
        threads.note_batch(64)
        in_flood = waiting()
        threads.note_batch(1)
        after = waiting()
        socket.close()
    assert (in_flood > 0, after, os.sched_getscheduler(0)) == (True, 0, os.SCHED_OTHER)
