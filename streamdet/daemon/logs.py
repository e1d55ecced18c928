"""The daemon's log: one line an event, as text or JSON, with nothing in it that a terminal would obey."""

import json
import logging
import os
import sys
import time
from collections import OrderedDict
from datetime import UTC, datetime

from streamdet.common.escaping import printable

_logger = logging.getLogger("streamdet")
_FORMAT_FOR_CHILDREN = "_STREAMDET_LOG_FORMAT"
_PERIOD_SECONDS = 10
_LINES_PER_PERIOD = 5
_periods: dict[str, tuple[float, int]] = {}
"""For each kind of event, when its present period began and how often it has come since."""

PROBLEMS: OrderedDict[tuple[str, str], tuple[float, str]] = OrderedDict()
"""For the live page: by event and its stream or plugin, when it was last logged and with what message."""
PLUGIN_PROBLEMS = ("source_failed", "sink_failed")
_PROBLEM_EVENTS = ("rejected_", "fit_failed", *PLUGIN_PROBLEMS)
_MAX_PROBLEMS = 100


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
        line = f"{moment.removesuffix('+00:00')}Z {level:<7} {event}: {message}{details}"
        return printable(line)


def configure(log_format: str) -> None:
    """Send the log, with the warnings of plugins and libraries, to standard error."""
    os.environ[_FORMAT_FOR_CHILDREN] = log_format
    handler = logging.StreamHandler(sys.stderr)
    handler.setFormatter(_Formatter(log_format == "json"))
    logging.basicConfig(handlers=[handler], level=logging.WARNING, force=True)
    logging.captureWarnings(True)
    _logger.setLevel(logging.INFO)


def configure_as_parent() -> None:
    """For a child process: log in the format that the daemon had when it started this one."""
    configure(os.environ.get(_FORMAT_FOR_CHILDREN, "text"))


def log(level: int, event: str, message: str, **fields: object) -> None:
    """Log `event`, unless it has come often just now: the next line that is written says how often."""
    if event.startswith(_PROBLEM_EVENTS):
        key = event, str(fields.get("stream") or fields.get("plugin") or "")
        PROBLEMS.pop(key, None)
        PROBLEMS[key] = time.time(), message
        if len(PROBLEMS) > _MAX_PROBLEMS:
            PROBLEMS.popitem(last=False)
    elif event == "learned":
        PROBLEMS.pop(("fit_failed", str(fields["stream"])), None)
    now = time.monotonic()
    began, count = _periods.get(event, (now, 0))
    if now - began > _PERIOD_SECONDS:
        if count > _LINES_PER_PERIOD:
            fields["suppressed"] = count - _LINES_PER_PERIOD
        began, count = now, 0
    _periods[event] = began, count + 1
    if count < _LINES_PER_PERIOD:
        log_always(level, event, message, **fields)


def log_always(level: int, event: str, message: str, **fields: object) -> None:
    """Log an event that the operator causes, so that no sender can make it flood."""
    fields = {key: value for key, value in fields.items() if value not in (None, "")}
    _logger.log(level, "%s", message, extra={"event": event, "fields": fields})
