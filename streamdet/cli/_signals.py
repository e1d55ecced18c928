"""The ways in which a command is asked to stop."""

import signal
import threading


def end_like_ctrl_c() -> None:
    """Have SIGTERM and a closed terminal raise KeyboardInterrupt, so that the command can finish in order."""
    for number in _ending_signals():
        signal.signal(number, signal.default_int_handler)


def stop_request() -> threading.Event:
    """An event that those signals and Ctrl-C set, for a command that must not be cut short in mid-write."""
    asked = threading.Event()
    for number in (signal.SIGINT, *_ending_signals()):
        signal.signal(number, lambda *_: asked.set())
    return asked


def _ending_signals() -> list[signal.Signals]:
    """Under nohup, SIGHUP stays ignored."""
    return [
        number for number in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(number) != signal.SIG_IGN
    ]
