"""All the lanes as one: each stream's messages go to one lane, and any other order to all."""

import time
from collections import Counter
from collections.abc import Callable
from functools import partial

from streamdet.daemon import orders
from streamdet.daemon.backlog import BATCH, Backlog
from streamdet.daemon.lanes import Lane, LocalLane, Then, WorkerLane
from streamdet.daemon.loop import Loop
from streamdet.daemon.metrics import Latency
from streamdet.daemon.orders import AnyOrder, Overview, Reply, Saved
from streamdet.wire.codec import stream_of


class Pool:
    def __init__(self, workers: int, loop: Loop, handle: Then) -> None:
        self._workers = [WorkerLane(handle, loop) for _ in range(workers)] if workers > 1 else []
        self.lanes: list[Lane] = [*self._workers] or [LocalLane(handle)]
        self.latency = Latency()
        self._owners: dict[str, WorkerLane] = {}

    @property
    def size(self) -> int:
        """Bytes that wait for a lane."""
        return sum([lane.backlog.size for lane in self.lanes])

    @property
    def idle(self) -> bool:
        return not any(lane.backlog.size or lane.waiting for lane in self.lanes)

    def wants_more(self, limit: int) -> bool:
        """Whether to read on. Workers need a backlog to stay busy; alone, ZeroMQ's own queue is enough."""
        if self._workers:
            return self.size < limit
        backlog = self.lanes[0].backlog
        return backlog.size < limit and len(backlog.ready) < BATCH

    def add(self, frames: list[bytes], clock: float) -> None:
        if self._workers:
            for frame in frames:
                self._owner(stream_of(frame)).backlog.add(frame, clock)
        else:
            add = self.lanes[0].backlog.add
            for frame in frames:
                add(frame, clock)

    def _owner(self, name: str) -> WorkerLane:
        # The emptiest worker, not a hash: two streams on two workers should get one each.
        if (lane := self._owners.get(name)) is None:
            lane = self._owners[name] = min(self._workers, key=lambda lane: len(lane.names))
            lane.names.add(name)
        return lane

    @property
    def has_work(self) -> bool:
        """Whether `advance` has something to do."""
        return any(lane.backlog.size and lane.has_room for lane in self.lanes)

    def advance(self) -> None:
        """Give a batch to each lane that can take one."""
        for lane in self.lanes:
            if lane.backlog.size and lane.has_room:
                clock = time.monotonic()
                frames, arrived = lane.backlog.take(clock)
                done = partial(self._done, lane, arrived, len(frames))
                lane.order(orders.Batch(time.time(), clock, frames), done)

    def _done(self, lane: Lane, arrived: float, count: int, reply: Reply) -> None:
        clock = time.monotonic()
        self.latency.observe(clock - arrived, count)
        if reply.slow:
            lane.backlog.charge(reply.slow, clock)

    def tell(self, order: AnyOrder, then: Callable[[list[Reply]], object] | None = None) -> None:
        """Give every lane `order`. `then` gets the replies, once all are in."""
        replies: list[Reply] = []

        def gather(reply: Reply) -> None:
            replies.append(reply)
            if then and len(replies) == len(self.lanes):
                then(replies)

        for lane in self.lanes:
            lane.order(order, gather if then else None)

    def restore(self, saved: dict[str, Saved]) -> None:
        shares: dict[Lane, dict[str, Saved]] = {lane: {} for lane in self.lanes}
        for name, record in saved.items():
            shares[self._owner(name) if self._workers else self.lanes[0]][name] = record
        for lane, share in shares.items():
            lane.order(orders.Restore(time.time(), time.monotonic(), share))

    def sweep(self) -> None:
        """Look for silent streams, and for workers that hang or are yet to be replaced."""
        for worker in self._workers:
            worker.supervise()
        for lane in self.lanes:
            # A stream whose messages are waiting here is not silent.
            lane.order(orders.Sweep(time.time(), lane.backlog.oldest(time.monotonic())))

    def abandon(self) -> int:
        """Drop the messages that wait for a lane, and return how many there were."""
        count = sum(1 for lane in self.lanes for _ in lane.backlog)
        for lane in self.lanes:
            lane.backlog = Backlog()
        return count

    def close(self) -> None:
        for worker in self._workers:
            worker.close()

    def tidy(self) -> None:
        """Forget what is no longer needed. It has most effect just after a checkpoint."""
        for lane in self.lanes:
            lane.backlog.tidy()
        for worker in self._workers:
            for name in worker.strays():
                del self._owners[name]

    def look(self, order: orders.Look, limit: int, then: Callable[[Overview], object]) -> None:
        def merge(replies: list[Reply]) -> None:
            parts = [reply.overview for reply in replies if reply.overview]
            streams = [status for part in parts for status in part.streams]
            streams.sort(key=lambda status: status.rank if order.which == "urgent" else status.stream)
            states = sum((Counter(part.states) for part in parts), Counter[str]())
            alarms = sum((Counter(part.alarms) for part in parts), Counter[str]())
            then(Overview(states, alarms, streams[:limit]))

        self.tell(order, merge)
