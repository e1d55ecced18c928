"""The main process's event loop: sockets, timers, and calls from other threads and from signals."""

import contextlib
import math
import signal
import socket
import time
from collections import deque
from collections.abc import Callable
from typing import cast

import zmq

from streamdet.wire.sockets import Socket

Action = Callable[[], object]

_LONGEST_WAIT = 1.0


class Loop:
    def __init__(self) -> None:
        self.last_turn = time.monotonic()
        """When the loop last came round."""
        self._watched: dict[Socket | int, tuple[int, Action]] = {}
        self._poller = zmq.Poller()
        self._timers: dict[Action, float] = {}
        self._next_due = math.inf
        self._posted: deque[Action] = deque()
        # A byte written to this wake-up pipe ends the wait in `turn`.
        self._wakeup_reader, self._wakeup_writer = socket.socketpair()
        self._wakeup_reader.setblocking(False)
        self._wakeup_writer.setblocking(False)
        self.watch(self._wakeup_reader.fileno(), self._run_posted)

    def watch(self, target: Socket | int, action: Action, events: int = zmq.POLLIN) -> None:
        """Call `action` whenever `target` is ready."""
        if self._watched.get(target) != (events, action):
            self._watched[target] = events, action
            self._poller.register(target, events)

    def watch_messages(self, source: Socket, action: Action) -> Action:
        """Call `action` for each message of a socket that nothing else touches.

        This watches the socket's file descriptor, which costs each turn less than `watch`. ZeroMQ signals
        there only once for all waiting messages, and any other use of the socket could swallow the signal.
        The result handles the waiting messages at once.
        """

        def drain() -> None:
            while cast(int, source.get(zmq.EVENTS)) & zmq.POLLIN:
                action()

        self.watch(source.fileno(), drain)
        drain()
        return drain

    def forget(self, target: Socket | int) -> None:
        if self._watched.pop(target, None):
            self._poller.unregister(target)

    def within(self, seconds: float, action: Action) -> None:
        """Call `action` once, `seconds` from now, or sooner if it is already due sooner."""
        due = min(time.monotonic() + seconds, self._timers.get(action, math.inf))
        self._timers[action] = due
        self._next_due = min(self._next_due, due)

    def after(self, seconds: float, action: Action) -> None:
        """Call `action` once, `seconds` from now, whenever it was due before."""
        self._timers[action] = math.inf
        self.within(seconds, action)

    def wake_within(self, seconds: float) -> None:
        """Let no `turn` wait past `seconds` from now."""
        self._next_due = min(self._next_due, time.monotonic() + seconds)

    def post(self, action: Action) -> None:
        """Have the loop call `action` soon. This alone may be called from any thread."""
        self._posted.append(action)
        with contextlib.suppress(OSError):
            self._wakeup_writer.send(b"\0")

    def on_signal(self, number: int, action: Action) -> None:
        signal.set_wakeup_fd(self._wakeup_writer.fileno(), warn_on_full_buffer=False)
        signal.signal(number, lambda *_: self.post(action))

    def turn(self, wait: bool) -> None:
        """Do what is ready or due. With `wait`, sleep until something is."""
        seconds = min(_LONGEST_WAIT, self._next_due - time.monotonic()) if wait else 0
        timeout = max(0, math.ceil(1000 * seconds))
        for target, _ in self._poller.poll(timeout):
            if target in self._watched:  # An earlier action may have forgotten it.
                _, action = self._watched[target]
                action()
        self.last_turn = now = time.monotonic()
        if now >= self._next_due:
            for action in list(self._timers):
                if self._timers[action] <= now:
                    del self._timers[action]
                    action()
            self._next_due = min(self._timers.values(), default=math.inf)

    def _run_posted(self) -> None:
        self._wakeup_reader.recv(4096)
        for _ in range(len(self._posted)):
            self._posted.popleft()()
