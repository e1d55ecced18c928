"""The front's event loop: sockets to watch, work to repeat, and a door for other threads and signals."""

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


class Loop:
    def __init__(self) -> None:
        self.turned = time.monotonic()
        """When the loop last came round."""
        self._watched: dict[Socket | int, tuple[int, Action]] = {}
        self._polled: list[tuple[Socket | int, int]] = []
        self._timers: dict[Action, float] = {}
        self._due = math.inf
        self._posted: deque[Action] = deque()
        self._bell, self._button = socket.socketpair()
        self._bell.setblocking(False)
        self._button.setblocking(False)
        self.watch(self._bell.fileno(), self._answer)

    def watch(self, target: Socket | int, action: Action, events: int = zmq.POLLIN) -> None:
        """Call `action` whenever `target` is ready."""
        if self._watched.get(target) != (events, action):
            self._watched[target] = events, action
            self._relist()

    def watch_quiet(self, quiet: Socket, action: Action) -> None:
        """Call `action` for each message of a socket that nothing else touches.

        This costs each turn less than `watch`, but any other use of the socket could swallow its signal.
        """

        def drain() -> None:
            while cast(int, quiet.get(zmq.EVENTS)) & zmq.POLLIN:
                action()

        self.watch(quiet.fileno(), drain)
        drain()

    def forget(self, target: Socket | int) -> None:
        if self._watched.pop(target, None):
            self._relist()

    def _relist(self) -> None:
        self._polled = [(target, events) for target, (events, _) in self._watched.items()]

    def within(self, seconds: float, action: Action) -> None:
        """Call `action` once, `seconds` from now, or sooner if it is already due sooner."""
        due = min(time.monotonic() + seconds, self._timers.get(action, math.inf))
        self._timers[action] = due
        self._due = min(self._due, due)

    def post(self, action: Action) -> None:
        """Have the loop call `action` soon. This alone may be called from any thread."""
        self._posted.append(action)
        with contextlib.suppress(OSError):
            self._button.send(b"\0")

    def on_signal(self, number: int, action: Action) -> None:
        signal.set_wakeup_fd(self._button.fileno(), warn_on_full_buffer=False)
        signal.signal(number, lambda *_: self.post(action))

    def turn(self, wait: bool) -> None:
        """Do what is ready or due. With `wait`, sleep until something is."""
        timeout = max(0, math.ceil(1000 * min(1.0, self._due - time.monotonic()))) if wait else 0
        for target, _ in zmq.zmq_poll(self._polled, timeout):
            if watched := self._watched.get(target):
                watched[1]()
        self.turned = now = time.monotonic()
        if now >= self._due:
            for action in [action for action, due in self._timers.items() if due <= now]:
                del self._timers[action]
                action()
            self._due = min(self._timers.values(), default=math.inf)

    def _answer(self) -> None:
        self._bell.recv(4096)
        for _ in range(len(self._posted)):
            self._posted.popleft()()
