"""The daemon's log: one line an event, as text or JSON, with nothing in it that a terminal would obey."""

import json
import logging
import sys
import time
from datetime import UTC, datetime

_logger = logging.getLogger("streamdet")
_QUIET_SECONDS = 10
_BURST = 5
_recent: dict[str, tuple[float, int]] = {}


class _Formatter(logging.Formatter):
    def __init__(self, as_json: bool) -> None:
        super().__init__()
        self._as_json = as_json

    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, event = record.levelname.lower(), getattr(record, "event", record.name)
        message, fields = super().format(record), getattr(record, "fields", {})
        if self._as_json:
            return json.dumps({"time": moment, "level": level, "event": event, "message": message} | fields)
        details = "".join(f" {key}={value}" for key, value in fields.items())
        line = f"{moment[:-6]}Z {level:<7} {event}: {message}{details}"
        return "".join(char if char.isprintable() else repr(char)[1:-1] for char in line)


def configure(log_format: str) -> None:
    """Send the log, with the warnings of plugins and libraries, to standard error."""
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)


def log(level: int, event: str, message: str, **fields: object) -> None:
    """Log `event`, unless it has come often just now: the next line that is written says how often."""
    now = time.monotonic()
    began, count = _recent.get(event, (now, 0))
    if now - began > _QUIET_SECONDS:
        if count > _BURST:
            fields["suppressed"] = count - _BURST
        began, count = now, 0
    _recent[event] = began, count + 1
    if count < _BURST:
        always(level, event, message, **fields)


def always(level: int, event: str, message: str, **fields: object) -> None:
    """Log an event that the operator causes, so that no sender can make it flood."""
    fields = {key: value for key, value in fields.items() if value not in (None, "")}
    _logger.log(level, "%s", message, extra={"event": event, "fields": fields})
