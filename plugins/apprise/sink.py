"""Choosing what a person is told: the alarms that are bad enough, and each machine that is not watched."""

from collections.abc import Collection
from typing import Any

import msgspec

from streamdet.common.decisions import SEVERITIES, Severity
from streamdet.daemon.notifications import is_unwatched, notification
from streamdet.daemon.plugins import IS_SILENCED, PAGES_URL
from streamdet.wire import AlarmEvent, Event, StateEvent

from ..credentials import read_url
from .service import Service


class AppriseOptions(msgspec.Struct, frozen=True, kw_only=True, forbid_unknown_fields=True):
    url: str | None = None
    url_file: str | None = None
    least_severity: Severity = "notice"
    unwatched: bool = True


class AppriseSink:
    def __init__(self, **options: Any) -> None:
        given = msgspec.convert(options, AppriseOptions)
        self._service = Service(read_url(given.url, given.url_file))
        self._severities = SEVERITIES[SEVERITIES.index(given.least_severity) :]
        # Unlike state events, a mirror's states are offered again after a failure, and when a silence ends.
        self.mirrors_states = given.unwatched
        self._stale: set[str] = set()
        """The streams that were last reported as not being watched."""

    def send(self, event: Event) -> None:
        # The event that clears an alarm has the severity that it reached, so who was told hears of the end.
        if isinstance(event, AlarmEvent) and event.severity in self._severities:
            self._service.notify(notification(event, PAGES_URL.get()))

    def mirror(self, state: StateEvent, topics: Collection[str]) -> None:
        news, was_stale = notification(state, PAGES_URL.get()), state.stream in self._stale
        if is_unwatched(state):
            is_new = state.state == "evicted" or not was_stale
            is_due = is_new and news.severity in self._severities and not IS_SILENCED.get()(state.stream)
        else:
            is_due = was_stale
        if is_due:
            self._service.notify(news)
        if state.state != "stale":
            self._stale.discard(state.stream)
        elif is_due:
            self._stale.add(state.stream)

    def close(self) -> None:
        """No connection outlives its notification."""
