"""What the runners of sources and of sinks share: a thread, counters, and the pauses after a failure."""

import logging
import threading
from collections import Counter
from typing import Literal

from streamdet.daemon.config.schema import PluginConfig
from streamdet.daemon.logs import log

# What fails is tried again after a pause, which doubles.
FIRST_PAUSE_SECONDS, LONGEST_PAUSE_SECONDS = 0.5, 30

Delivery = Literal["delivered", "failed", "dropped"]


class PluginThread:
    role: str

    def __init__(self, settings: PluginConfig) -> None:
        self.settings = settings
        self.counts: Counter[Delivery] = Counter()
        self.stopping = threading.Event()
        self.thread = threading.Thread(target=self._run, name=f"{self.role}-{settings.label}", daemon=True)

    @property
    def queued(self) -> int:
        raise NotImplementedError

    def _run(self) -> None:
        raise NotImplementedError

    def _failed(self, error: BaseException) -> None:
        self.counts["failed"] += 1
        text = f"{type(error).__name__}: {error}"
        log(logging.WARNING, f"{self.role}_failed", text, plugin=self.settings.label)
