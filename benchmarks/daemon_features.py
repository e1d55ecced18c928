"""What each of the daemon's features costs, at a usual size and at ten times that, on simulated streams.

python -m benchmarks.daemon_features

Named channels and `hold` are among the messages of `benchmarks.daemon --only readings`.
"""

import itertools
import time

import numpy as np

from benchmarks import traffic
from benchmarks.daemon import default_model, multiple
from benchmarks.timing import format_duration, table
from benchmarks.traffic import CHANNELS, RATE, START, WINDOW, served, take
from streamdet.daemon import control_socket
from streamdet.wire import Message, encode

SIZES = 1000, 10_000


def messages(streams, pause=None, reorder=False):
    """One window each, stamped with `pause` seconds between if that is given."""
    blocks, names = traffic.fresh_blocks(WINDOW), CHANNELS[::-1] if reorder else None
    for seq, stream in ((seq, stream) for seq in itertools.count() for stream in range(streams)):
        stamp = None if pause is None else START + seq * (WINDOW / RATE + pause)
        yield encode(Message(f"machine{stream}", blocks[seq % len(blocks)], time=stamp, channels=names))


# Each is the arguments of `messages`, lines of config, and options of `fit`.
FEATURES = {
    "`time`": ({"pause": 0}, "", {}),
    "Channels by name, in another order": ({"reorder": True}, "", {}),
    "Captures: a gap before each message": ({"pause": 600}, "", {}),
    "A trend for every stream, not 200": ({}, "limits.trend_streams = 100_000", {}),
    "A velocity for each channel": ({}, "", {"acceleration": "g"}),
}


def window_cost(streams, options, settings, fitting, count=20_000, rounds=3):
    """CPU seconds a window with the feature, and without."""
    with (
        served(default_model(**fitting), settings=settings) as (_, one),
        served(default_model()) as (_, other),
    ):
        sides = (one, messages(streams, **options)), (other, messages(streams))
        turns = [[link.flood(take(sent, count), count)[1] for link, sent in sides] for _ in range(1 + rounds)]
    return np.min(turns[1:], axis=0) / count


def _best(action, rounds=3):
    def timed():
        time.sleep(1)  # The daemon delays requests that come one on another.
        began = time.perf_counter()
        action()
        return time.perf_counter() - began

    return format_duration(min(timed() for _ in range(rounds)))


def answers(streams):
    """The time that each page and control takes, once every stream has had some windows."""
    with served(default_model()) as (daemon, link):
        link.flood(take(messages(streams), 5 * streams), 5 * streams)
        pages = "/", "/stream?name=machine7", "/status", "/metrics"
        found = {f"`{path}`": _best(lambda path=path: daemon.get(path)) for path in pages}
        silence = control_socket.Request("silence", "machine7", duration="1min")
        found["A silence, until it is stored"] = _best(lambda: control_socket.ask(daemon.state, silence))
        return found


def main():
    traffic.compile_first()
    header = [f"{streams:,} streams" for streams in SIZES]
    lines = (
        (name, *(multiple(*window_cost(streams, *feature)) for streams in SIZES))
        for name, feature in FEATURES.items()
    )
    table("CPU a window of the default model, against a plain message", ("Feature", *header), lines)
    columns = [answers(streams) for streams in SIZES]
    table("Answers", ("Request", *header), ((name, *(each[name] for each in columns)) for name in columns[0]))


if __name__ == "__main__":
    main()
