"""How the daemon as a whole is doing. The serving loop writes it, and the HTTP port reads it."""

import time

from streamdet.daemon.metrics import gauge

_READY = gauge("ready", "1 while the daemon is serving.")
_LAG = gauge("lag_seconds", "Time since the daemon last had no message waiting.")
_CONFIG_OK = gauge("config_ok", "0 if the last reload was refused.")


class Readiness:
    def __init__(self) -> None:
        self.started = time.time()
        self.ready = False
        self.reload_error: str | None = None
        """Why the last reload was refused."""
        self.behind_since: float | None = None
        """The monotonic time since which messages have been waiting without a break."""
        _READY.set_function(lambda: self.ready)
        _LAG.set_function(lambda: self.lag)
        _CONFIG_OK.set_function(lambda: self.reload_error is None)

    @property
    def lag(self) -> float:
        since = self.behind_since
        return 0.0 if since is None else time.monotonic() - since
