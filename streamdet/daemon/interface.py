"""What the controls and the HTTP port see of the daemon."""

from pathlib import Path
from typing import Protocol

from streamdet.daemon.alarms import Alarms
from streamdet.daemon.learning.registry import ModelRegistry
from streamdet.daemon.loading import LoadedConfig
from streamdet.daemon.loop import Loop
from streamdet.daemon.storage.checkpointer import Checkpointer
from streamdet.daemon.storage.histories import Histories
from streamdet.daemon.storage.trends import Trends
from streamdet.daemon.transport.runners import RunningPlugins
from streamdet.daemon.workers.pool import Pool


class Daemon(Protocol):
    """Its loop writes, and any thread may read."""

    folder: Path | None
    loaded: LoadedConfig
    loop: Loop
    pool: Pool
    models: ModelRegistry
    alarms: Alarms
    plugins: RunningPlugins
    checkpointer: Checkpointer
    trends: Trends
    histories: Histories
    started: float
    ready: bool
    reload_error: str | None
    """Why the last reload was refused."""

    def lag(self) -> float:
        """The seconds for which messages have been waiting without a break."""
