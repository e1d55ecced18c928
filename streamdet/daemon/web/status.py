"""The document at /status, which docs/metrics.md describes."""

import time
from collections import Counter

import msgspec
from msgspec.structs import replace

from streamdet.daemon.interface import Daemon
from streamdet.daemon.metrics import VERSION
from streamdet.daemon.web.queries import NotServingError, Queries, matches
from streamdet.wire.events import STATES, urgency

_MOST_STREAMS = 200


def status(daemon: Daemon, queries: Queries, match: str) -> bytes:
    try:
        streams = _streams(queries, match)
    except NotServingError:
        streams = {"ready": False, "total": None, "states": None, "open_alarms": None, "streams": []}
    controls = daemon.alarms.controls.copy()
    return msgspec.json.encode(
        {
            "version": VERSION,
            "time": time.time(),
            "started": daemon.started,
            "lag": daemon.lag(),
            "storage_ok": daemon.checkpointer.storage_ok,
            "config_ok": daemon.reload_error is None,
            **streams,
            "alarms": list(daemon.alarms.recent)[::-1],
            "standing_out": daemon.models.standing_out,
            "controls": {name: replace(each, timer=None) for name, each in controls.items()},
        }
    )


def _streams(queries: Queries, match: str) -> dict[str, object]:
    briefs = queries.survey()
    found = sorted((urgency(b.state, b.alarms), b.stream) for b in briefs if matches(b.stream, match))
    return {
        "ready": True,
        "total": len(briefs),
        "states": dict.fromkeys(STATES, 0) | Counter(brief.state for brief in briefs),
        "open_alarms": sum(len(brief.alarms) for brief in briefs),
        "streams": queries.describe([name for _, name in found[:_MOST_STREAMS]], with_history=True),
    }
