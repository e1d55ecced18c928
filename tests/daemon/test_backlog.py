import random

from streamdet.daemon.workers.backlog import Backlog
from streamdet.wire import Message, decode, encode


def message(stream, seq):
    return encode(Message(stream, [[0.0]], seq))


def test_light_streams_pass_a_heavy_one_which_still_gets_its_turns():
    backlog, clock, finished = Backlog(), 1.0, {}
    backlog.note_slow({"heavy": 0.1}, 0)
    for stream, count in (("heavy", 100), ("light", 1000)):
        for seq in range(count):
            backlog.add([message(stream, seq)], clock)
    while backlog.size:
        for taken in map(decode, backlog.take(clock)[0]):
            clock += 0.1 if taken.stream == "heavy" else 0.001
            finished[taken.stream, taken.seq] = clock - 1
            if taken.stream == "heavy":
                backlog.note_slow({"heavy": 0.1}, clock)
    assert finished["heavy", 3] < finished["light", 999] < 2.2
    assert len(finished) == 1100


def test_each_stream_keeps_its_order_whatever_is_slow():
    chance, backlog = random.Random(0), Backlog()
    sent, taken = dict.fromkeys("abcd", 0), {name: [] for name in "abcd"}
    for clock in range(1, 3000):
        for name in chance.choices("abcd", k=chance.randrange(12) if clock < 2000 else 0):
            backlog.add([message(name, sent[name])], clock)
            sent[name] += 1
        if chance.random() < 0.3:
            backlog.note_slow({chance.choice("abc"): 3 * chance.random()}, clock)
        if chance.random() < 0.1:
            backlog.forget_idle_streams()
        for one in map(decode, backlog.take(clock)[0]):
            taken[one.stream].append(one.seq)
    assert taken == {name: list(range(count)) for name, count in sent.items()}
    assert backlog.size == 0
