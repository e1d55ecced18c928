"""What the runners of sources and of sinks share: a thread, counters, and the pauses after a failure."""

import logging
import threading
from abc import ABC, abstractmethod
from collections import Counter
from contextvars import Context
from typing import Literal, Self

from streamdet.daemon.config.schema import PluginConfig
from streamdet.daemon.logs import log

# What fails is tried again after a pause, which doubles.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 30

Delivery = Literal["delivered", "failed", "dropped"]


class PluginThread(ABC):
    role: str
    thread: threading.Thread

    def __init__(self, settings: PluginConfig) -> None:
        self.settings = settings
        self.counts: Counter[Delivery] = Counter()
        self.stopping = threading.Event()

    def start(self, context: Context, predecessors: list[Self]) -> None:
        name, arguments = f"{self.role}-{self.settings.label}", (self._run, predecessors)
        self.thread = threading.Thread(target=context.run, args=arguments, name=name, daemon=True)
        self.thread.start()

    @property
    @abstractmethod
    def queued(self) -> int: ...

    @abstractmethod
    def _run(self, predecessors: list[Self]) -> None:
        """It must empty the list, or each reload would keep the runners of the one before alive."""

    def _failed(self, error: BaseException) -> None:
        self.counts["failed"] += 1
        text = f"{type(error).__name__}: {error}"
        log(logging.WARNING, f"{self.role}_failed", text, plugin=self.settings.label)
