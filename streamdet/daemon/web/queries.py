"""Asking the workers about their streams, from a thread of the HTTP port."""

import threading
import time
from concurrent.futures import Future, wait
from functools import partial

from msgspec.structs import replace

from streamdet.daemon.interface import Daemon
from streamdet.daemon.workers.commands import QueryStates, QueryStatus, Reply, clocks
from streamdet.daemon.workers.handles import WorkerHandle
from streamdet.daemon.workers.status import Brief, StreamStatus, stalled_status
from streamdet.report.outlook import Outlook

_TIMEOUT_SECONDS = 2.0
# However often it is asked, the loop spends no more than this share of its time on one kind of query.
_MAX_SHARE_OF_LOOP = 0.05


class NotServingError(Exception):
    """The daemon is starting or stopping. It cannot say which alarms are open, and must not say none."""


def matches(name: str, words: str) -> bool:
    """No name holds a space, so spaces only separate the words that it must contain."""
    return not words or all(word in name.casefold() for word in words.casefold().split())


class Queries:
    """For one viewer at a time. No answer is ever shown twice, or to another viewer.

    The streams of a worker that does not answer in time are stale.
    """

    def __init__(self, daemon: Daemon) -> None:
        self._daemon, self._one_at_a_time = daemon, threading.Lock()
        self._answers: dict[WorkerHandle, Future[Reply]] = {}
        self._not_before: dict[type, float] = {}

    def survey(self) -> list[Brief]:
        """Every stream, in brief."""
        return [
            Brief(name, reply.survey.get(name, "waiting") if reply else "stale", alarms, place)
            for worker, reply in self._ask(QueryStates(*clocks())).items()
            for place, (name, alarms) in enumerate(worker.open_alarms.copy().items())
        ]

    def describe(
        self, names: list[str], with_outlook: bool = True, with_history: bool = False
    ) -> list[StreamStatus]:
        """Those of these streams that exist, in the same order."""
        found: dict[str, StreamStatus] = {}
        for worker, reply in self._ask(QueryStatus(*clocks(), names, with_history)).items():
            if reply:
                found |= reply.statuses
            else:
                known = worker.open_alarms.copy()
                found |= {name: stalled_status(name, known[name]) for name in names if name in known}
        for status in found.values() if with_outlook else ():
            status.outlook = self.outlook(status)
        return [found[name] for name in names if name in found]

    def outlook(self, of: Brief | StreamStatus) -> Outlook | None:
        """None for a stream that is not being judged. To save time, a healthy one's trend is not read."""
        may_rise = of.state == "H1" or (of.state == "H0" and of.alarms)
        return self._daemon.trends.outlook(of.stream) if may_rise else None

    def _ask(self, query: QueryStates | QueryStatus) -> dict[WorkerHandle, Reply | None]:
        if not self._daemon.ready:
            raise NotServingError
        workers = self._daemon.pool.workers
        with self._one_at_a_time:
            pause = self._not_before.get(type(query), 0) - time.monotonic()
            time.sleep(min(_TIMEOUT_SECONDS / 2, max(0, pause)))
            # A worker that still owes an earlier answer is neither asked again nor waited for.
            owing = {worker for worker, answer in self._answers.items() if not answer.done()}
            asked = {worker: Future[Reply]() for worker in workers if worker not in owing}
            self._answers.update(asked)
            self._daemon.loop.post(partial(self._query, asked, query))
            wait(asked.values(), _TIMEOUT_SECONDS)
        replies = {worker: answer.result() for worker, answer in asked.items() if answer.done()}
        return dict.fromkeys(workers) | replies

    def _query(self, asked: dict[WorkerHandle, Future[Reply]], query: QueryStates | QueryStatus) -> None:
        """The only method that runs on the loop."""
        now, began = clocks()
        for worker, answer in asked.items():
            worker.submit(replace(query, now=now, monotonic=began), answer.set_result)
        self._not_before[type(query)] = began + (time.monotonic() - began) / _MAX_SHARE_OF_LOOP
