"""Taking a daemon's place at its endpoints, to record streams for which there is no model yet."""

import math
from collections.abc import Callable

from streamdet.daemon.config.schema import Config
from streamdet.daemon.loop import Loop
from streamdet.daemon.transport.access import read_access
from streamdet.daemon.transport.acknowledgements import Acknowledgements
from streamdet.daemon.transport.endpoints import Endpoints
from streamdet.daemon.transport.ingest import IngestReader
from streamdet.daemon.transport.publisher import Publisher
from streamdet.daemon.workers.commands import Configure, ProcessMessages, TakeCheckpoints, TapSamples, clocks
from streamdet.daemon.workers.table import StreamTable
from streamdet.streams.counters import REJECTED
from streamdet.streams.records import Checkpoint
from streamdet.streams.route import Route
from streamdet.wire import MessageError, SamplesEvent, decode_event

_ACKNOWLEDGE_SECONDS = 1.0
# The files are the only storage, so a message that waited for late ones could not be acknowledged.
_ONLY_ORDER = Route(stale_after=math.inf, wait=0)


class StandIn:
    """The daemon's own sockets, stream table and acknowledgements, with a recorder for their storage.

    `record` gets the accepted samples, and `save` must put them on disk. `refused` gets a number of refused
    messages, and the cause of one.
    """

    def __init__(
        self,
        config: Config,
        record: Callable[[SamplesEvent], None],
        save: Callable[[], None],
        refused: Callable[[int, str], None],
    ) -> None:
        self._record, self._save, self._refused = record, save, refused
        self._loop = Loop()
        self._endpoints = Endpoints(config, read_access(config), self._loop, self._refuse)
        self._ingest = IngestReader(self._endpoints.ingest, self._refuse)
        self._publisher = Publisher(
            self._endpoints.publish, self._loop, publish_states=lambda _: None, tap_samples=lambda _: None
        )
        self._acks = Acknowledgements(self._loop, self._publisher)
        self._table = StreamTable()
        self._unacknowledged: dict[str, Checkpoint | None] = {}
        self._table.execute(Configure(*clocks(), routes=[_ONLY_ORDER], limits=config.limits))
        self._table.execute(TapSamples(*clocks(), prefixes=("",)))
        self._loop.watch(self._endpoints.ingest, self._read)

    def turn(self, seconds: float) -> None:
        """Handle what has come, or wait up to `seconds` for something."""
        self._loop.wake_within(seconds)
        self._loop.turn(wait=True)

    def _refuse(self, error: MessageError) -> None:
        self._refused(1, str(error))

    def _read(self) -> None:
        reply = self._table.execute(ProcessMessages(*clocks(), self._ingest.read()))
        self._unacknowledged |= reply.changes.checkpoints
        self._publisher.publish(reply.events)
        for event in map(decode_event, reply.events):
            if isinstance(event, SamplesEvent):
                self._record(event)
        for reason, key in REJECTED.keys.items():
            if count := reply.counts.get(key):
                line = reply.log[f"rejected_{reason}"]
                self._refused(count, f"{line.stream}: {line.text}" if line.stream else line.text)
        for request in reply.requests:
            self._acks.request(request)
        self._loop.within(0 if reply.wants_checkpoint else _ACKNOWLEDGE_SECONDS, self._acknowledge)

    def _acknowledge(self) -> None:
        self._save()
        reply = self._table.execute(TakeCheckpoints(*clocks()))
        self._acks.acknowledge(self._unacknowledged | reply.changes.checkpoints, durable=True)
        self._unacknowledged = {}

    def close(self) -> None:
        try:
            self._acknowledge()
            self._acks.flush()
        finally:
            self._endpoints.close()
