"""The daemon's log: one line an event, as text or JSON, with nothing in it that a terminal would obey."""

import json
import logging
import os
import time
from collections import OrderedDict
from datetime import UTC, datetime

from streamdet.common.escaping import printable

_logger = logging.getLogger("streamdet")
_FORMAT_VARIABLE = "_STREAMDET_LOG_FORMAT"  # in the environment, so that child processes inherit it
_PERIOD_SECONDS = 10
_LINES_PER_PERIOD = 5
_periods: dict[str, tuple[float, int]] = {}
"""For each kind of event, when its present period began and how often it has come since."""
_suppressed: dict[str, int] = {}

PROBLEMS: OrderedDict[tuple[str, str], tuple[float, str]] = OrderedDict()
"""For the live page: by event and its stream or plugin, when it was last logged and with what message."""
PLUGIN_PROBLEMS = ("source_failed", "sink_failed")
_PROBLEM_EVENTS = ("rejected_", "fit_failed", *PLUGIN_PROBLEMS)
_MAX_PROBLEMS = 100


class _Formatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        moment = datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds")
        level, event = record.levelname.lower(), getattr(record, "event", record.name)
        message, fields = super().format(record), getattr(record, "fields", {})
        if os.environ.get(_FORMAT_VARIABLE) == "json":
            return json.dumps({"time": moment, "level": level, "event": event, "message": message} | fields)
        details = "".join(f" {key}={value}" for key, value in fields.items())
        return printable(f"{moment.removesuffix('+00:00')}Z {level:<7} {event}: {message}{details}")


def configure(log_format: str | None = None) -> None:
    """Send the log, with the warnings of plugins and libraries, to standard error."""
    if log_format:
        os.environ[_FORMAT_VARIABLE] = log_format
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter())
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)


def is_too_frequent(event: str) -> bool:
    """Count one more `event`, and say whether to leave it out. The next line tells how many were."""
    now = time.monotonic()
    began, count = _periods.get(event, (now, 0))
    if now - began > _PERIOD_SECONDS:
        began, count = now, 0
    _periods[event] = began, count + 1
    if count >= _LINES_PER_PERIOD:
        _suppressed[event] = _suppressed.get(event, 0) + 1
    return count >= _LINES_PER_PERIOD


def log(level: int, event: str, message: str, **fields: object) -> None:
    """Log `event`, unless it has come often just now."""
    if event.startswith(_PROBLEM_EVENTS):
        key = event, str(fields.get("stream") or fields.get("plugin") or "")
        PROBLEMS.pop(key, None)
        PROBLEMS[key] = time.time(), message
        if len(PROBLEMS) > _MAX_PROBLEMS:
            PROBLEMS.popitem(last=False)
    if not is_too_frequent(event):
        log_always(level, event, message, **fields)


def log_always(level: int, event: str, message: str, **fields: object) -> None:
    """Log an event with which no sender can flood the log, such as one that the operator causes."""
    fields["suppressed"] = _suppressed.pop(event, None)
    fields = {key: value for key, value in fields.items() if value not in (None, "")}
    _logger.log(level, "%s", message, extra={"event": event, "fields": fields})
