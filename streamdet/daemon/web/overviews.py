"""Asking the workers about their streams, from a thread of the HTTP port."""

import math
import threading
import time
from concurrent.futures import Future, wait
from functools import partial

from streamdet.daemon.loop import Loop
from streamdet.daemon.workers.commands import QueryStatus, Reply, clocks
from streamdet.daemon.workers.handles import WorkerHandle
from streamdet.daemon.workers.pool import Pool
from streamdet.daemon.workers.status import Overview, Selection, merge, stalled_overview

_TIMEOUT_SECONDS = 2.0
# However often it is asked, the loop spends no more than this share of its time on one kind of overview.
_MAX_SHARE_OF_LOOP = 0.05


class Overviews:
    """One kind of overview, for one viewer at a time. No answer is ever shown twice, or to another viewer."""

    def __init__(self, which: Selection, loop: Loop, pool: Pool) -> None:
        self._which, self._loop, self._pool = which, loop, pool
        self._one_at_a_time = threading.Lock()
        self._answers: dict[WorkerHandle, Future[Reply]] = {}
        self._not_before = 0.0

    def ask(self, limit: int, match: str = "") -> Overview:
        """The streams now. Those of a worker that does not answer in time are stale."""
        workers, is_urgent = self._pool.workers, self._which != "oldest"
        # With several workers, each lists its own share of the oldest, so that the set of series is steady.
        each = limit if is_urgent else math.ceil(limit / len(workers))
        with self._one_at_a_time:
            time.sleep(min(_TIMEOUT_SECONDS / 2, max(0, self._not_before - time.monotonic())))
            # A worker that still owes an earlier answer is neither asked again nor waited for.
            asked: dict[WorkerHandle, Future[Reply]] = {
                worker: Future()
                for worker in workers
                if worker not in self._answers or self._answers[worker].done()
            }
            self._answers.update(asked)
            self._loop.post(partial(self._query, asked, each, match))
            wait(asked.values(), _TIMEOUT_SECONDS)
        parts = []
        for worker in workers:
            answer = asked.get(worker)
            overview = answer.result().overview if answer and answer.done() else None
            parts.append(
                overview
                or stalled_overview(
                    worker.open_alarms.copy(), match, self._which, None if is_urgent else each
                )
            )
        return merge(parts, is_urgent, limit)

    def _query(self, asked: dict[WorkerHandle, Future[Reply]], limit: int, match: str) -> None:
        """The only method that runs on the loop."""
        now, began = clocks()
        for worker, answer in asked.items():
            worker.submit(QueryStatus(now, began, self._which, limit, match), answer.set_result)
        self._not_before = began + (time.monotonic() - began) / _MAX_SHARE_OF_LOOP
