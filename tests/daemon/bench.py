"""A table and its database together, in the test's own process and on a clock that the test turns."""

from streamdet.daemon.config.schema import Limits
from streamdet.daemon.storage.database import Database
from streamdet.daemon.workers import commands
from streamdet.daemon.workers.table import StreamTable
from streamdet.streams.route import Route
from streamdet.wire import Message, decode_event, encode


class Bench:
    """Streams called new* learn, x* have no rule, and the others have `model`."""

    def __init__(self, model, folder, *, stale_after=10, clock=1.0, channels=0, named=(), **limits):
        self.table, self.store, self.limits = StreamTable(), Database(folder), Limits(**limits)
        self.clock, self._model, self._named = clock, model, frozenset(named)
        self._routes = [
            Route("new*", None, 300, stale_after, 100, channels, 20),
            Route("[!x]*", "pump.sdm", 0, stale_after),
        ]
        self.configure()
        self.execute(commands.Restore, self.store.load().checkpoints)
        self.execute(commands.Expect, list(named))

    def configure(self, learned=()):
        models, paths = {"pump.sdm": self._model.to_bytes()}, dict.fromkeys(learned, "pump.sdm")
        return self.execute(commands.Configure, models, self._routes, paths, self.limits, 100, self._named)

    def execute(self, kind, *fields):
        reply = self.table.execute(kind(self.clock, self.clock, *fields))
        if reply.changes:
            self.store.write(reply.changes, self.limits)
        return reply

    def send(self, stream, samples, **fields):
        return self.execute(commands.ProcessMessages, [encode(Message(stream, samples, **fields))])

    def wait(self, seconds):
        self.clock += seconds
        return [(event.stream, event.state) for event in events(self.execute(commands.FindStale))]

    def streams(self):
        return self.execute(commands.QueryStatus, list(self.execute(commands.QueryStates).survey)).statuses

    def state(self, stream):
        status = self.streams()[stream]
        return status.state, status.reason

    def samples(self):
        return {name: status.samples for name, status in self.streams().items()}

    def stop(self):
        self.execute(commands.TakeCheckpoints)
        self.store.close()


def events(reply):
    return [decode_event(frame) for frame in reply.events]
