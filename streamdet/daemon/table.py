"""The streams of one worker. It carries out orders, and touches no socket or file."""

import heapq
import traceback
from collections import Counter
from fnmatch import fnmatchcase
from itertools import islice
from time import perf_counter, thread_time

from msgspec.structs import replace

from streamdet.daemon import orders
from streamdet.daemon.clips import Baseline, tapped
from streamdet.daemon.config import Limits
from streamdet.daemon.entry import Entry
from streamdet.daemon.orders import Order, Overview, Reply, Route, Saved, urgency
from streamdet.daemon.stream import Events, Outcome
from streamdet.engine.warm import warm_up
from streamdet.errors import StorageError
from streamdet.model import Model
from streamdet.wire.codec import Message, MessageError, decode, stream_of
from streamdet.wire.events import Ack, DecisionEvent, encode_event

_HEAVY_SECONDS = 0.002
_DECISION_KEYS = {name: f"decisions:{name}" for name in ("H0", "H1", "invalid")}


class Table:
    def __init__(self) -> None:
        self._entries: dict[str, Entry] = {}
        self._changed: set[str] = set()
        self._saving: set[str] = set()
        self._stale: set[str] = set()
        self._learning: set[str] = set()
        self._models: dict[str, Model] = {}
        self._settings = orders.Configure(0, 0, {}, [], {}, Limits(), 0)
        self._tapped: tuple[str, ...] = ()

    def carry_out(self, order: orders.AnyOrder) -> Reply:
        reply = Reply()
        match order:
            case orders.Batch():
                self._batch(order, reply)
            case orders.Sweep():
                self._sweep(order, reply)
            case orders.Checkpoint():
                self._checkpoint(order, reply)
            case orders.Configure():
                self._configure(order, reply)
            case orders.Restore():
                for name, saved in order.saved.items():
                    self._restore(name, saved, order, reply)
            case orders.Tap():
                self._tapped = order.prefixes
            case orders.Announce():
                reply.frames = [encode_event(entry.state_event()) for entry in self._matching(order.prefixes)]
            case orders.Relearn():
                if (entry := self._entries.get(order.stream)) and entry.baseline:
                    entry.baseline = Baseline(order.stream, entry.route.baseline)
                    self._changed.add(order.stream)
            case orders.Look():
                reply.overview = self._look(order)
        return reply

    def _batch(self, order: orders.Batch, reply: Reply) -> None:
        max_bytes = self._settings.limits.message_bytes
        began = marked = perf_counter()
        worked = thread_time()
        for frame in order.frames:
            message = None
            try:
                message = decode(frame, max_bytes)
                self._receive(message, order, reply)
            except MessageError as error:
                self._reject(error, message or Message(stream_of(frame), None), reply)
            except Exception:
                # A fault in one model or feature plugin must not take the other streams down.
                self._reject(
                    MessageError("internal", traceback.format_exc()), message or Message("", None), reply
                )
            ended = perf_counter()
            if ended - began > _HEAVY_SECONDS:
                # The system may only have run something else. CPU time tells, but is dearer to read.
                before, worked = worked + (began - marked), thread_time()
                marked = ended
                if worked - before > _HEAVY_SECONDS:
                    reply.slow[message.stream if message else stream_of(frame)] = worked - before
            began = ended

    def _reject(self, error: MessageError, message: Message, reply: Reply) -> None:
        reply.count(f"rejected:{error.reason}")
        reply.notes[f"rejected_{error.reason}"] = message.stream, str(error)
        if message.run is not None:
            text = "an error inside the daemon: see its log" if error.reason == "internal" else str(error)
            # Without a stream there will be no checkpoint, and the sender must not wait for one.
            unsaved = None if message.stream in self._entries else message.seq
            reply.requests.append(Ack(message.stream, message.run, -1, None, unsaved, message.seq, text))

    def _receive(self, message: Message, order: Order, reply: Reply) -> None:
        name, samples = message.stream, message.samples
        known = self._entries.get(name)
        entry = known or self._newcomer(name)
        stream = entry.stream
        outcome = stream.receive(message, order.now)
        if outcome.error and message.first is None:
            raise outcome.error
        if not known:
            self._admit(entry, order, reply)
        self._changed.add(name)
        entry.seen, entry.heard = order.now, order.clock
        if outcome.fate != "accepted" or outcome.gap or outcome.lost:
            self._irregular(entry, message, outcome, reply)
        if outcome.fate == "accepted" and samples is not None:
            reply.count("messages:accepted")
            reply.count("samples", len(samples))
            if outcome.missing:
                reply.count("missing_samples", outcome.missing)
            if self._tapped and f"{name} ".startswith(self._tapped):
                reply.frames += tapped(stream, message, samples, outcome.gap, order.now)
            if entry.baseline and not entry.baseline.ripe and len(samples):
                entry.baseline.add(samples, outcome.gap)
                reply.checkpoint |= entry.baseline.ripe
            if self._emit(entry, outcome.events, reply) or entry.clipper.take:
                entry.clipper.follow(samples, outcome, reply.changes.clips)
        if entry.stale:
            entry.stale = False
            self._stale.discard(name)
            reply.frames.append(encode_event(entry.state_event()))

    def _irregular(self, entry: Entry, message: Message, outcome: Outcome, reply: Reply) -> None:
        if outcome.error:
            self._reject(outcome.error, message, reply)
        elif outcome.fate != "accepted":
            reply.count(f"messages:{outcome.fate}")
        if outcome.resend_from is not None and message.run is not None:
            reply.requests.append(Ack(message.stream, message.run, -1, outcome.resend_from))
        elif outcome.fate == "probe":
            reply.checkpoint = True
        if outcome.gap:
            entry.note_gap()
            reply.count("gaps")
        if outcome.restart:
            reply.count("sender_restarts")
        if outcome.lost:
            reply.count("lost_messages", min(outcome.lost, 2**32))
            reply.notes["gap"] = (
                message.stream,
                f"{outcome.lost:,} messages before seq {message.seq} never came",
            )

    def _emit(self, entry: Entry, events: Events, reply: Reply) -> bool:
        """Pass `events` on; True if an alarm is among them."""
        alarmed = False
        for event in events:
            if isinstance(event, DecisionEvent):
                reply.frames.append(encode_event(event))
                reply.count(_DECISION_KEYS[event.decision])
                entry.note_decision(event)
            else:
                alarmed = True
                reply.changes.alarms.append(event)
        if alarmed:
            # Stored with the alarm, so that after a crash the journal and the stream agree on what is open.
            self._save(entry.stream.name, reply)
        return alarmed

    def _checkpoint(self, order: orders.Checkpoint, reply: Reply) -> None:
        if not (order.gradual and self._saving):
            self._saving |= self._changed
            self._changed = set()
        count = max(4, len(self._entries) // 250) if order.gradual else len(self._saving)
        for _ in range(min(count, len(self._saving))):
            self._save(self._saving.pop(), reply)
        reply.more = bool(self._saving)

    def _save(self, name: str, reply: Reply) -> None:
        entry = self._entries.get(name)
        reply.changes.saved[name] = entry.save() if entry else None
        if entry:
            entry.clipper.hand_over(reply.changes.clips)
            if entry.baseline:
                reply.changes.baselines += entry.baseline.hand_over()

    def _route(self, name: str) -> Route | None:
        route = next((route for route in self._settings.routes if fnmatchcase(name, route.match)), None)
        if route and route.model is None and name in self._settings.learned:
            return replace(route, model=self._settings.learned[name])
        return route

    def _entry(self, name: str, route: Route) -> Entry:
        return Entry(name, route, self._models.get(route.model or ""), self._settings.limits)

    def _newcomer(self, name: str) -> Entry:
        """An entry for a new name. It is admitted only once its message has proved good."""
        limits, route = self._settings.limits, self._route(name)
        if route is None:
            raise MessageError("no_model", "no [[streams]] rule of the daemon's config matches this name")
        if len(self._entries) >= limits.streams and not self._stale:
            raise MessageError("streams", "the daemon has all the streams it may: raise limits.streams")
        if route.model is None and len(self._learning) + len(self._settings.learned) >= limits.learned_models:
            raise MessageError("streams", "the daemon has learned all it may: raise limits.learned_models")
        return self._entry(name, route)

    def _admit(self, entry: Entry, order: Order, reply: Reply) -> None:
        if len(self._entries) >= self._settings.limits.streams:
            longest_silent = min(self._stale, key=lambda name: (self._entries[name].heard, name))
            self._evict(self._entries[longest_silent], order, reply)
        self._insert(entry)
        if entry.baseline:
            entry.seen = order.now
            reply.frames.append(encode_event(entry.state_event()))
            reply.notes["learning"] = (
                entry.stream.name,
                f"taking {entry.baseline.needed:,} samples as baseline",
            )

    def _insert(self, entry: Entry) -> None:
        name = entry.stream.name
        self._entries[name] = entry
        (self._stale.add if entry.stale else self._stale.discard)(name)
        (self._learning.add if entry.baseline else self._learning.discard)(name)

    def _evict(self, entry: Entry, order: Order, reply: Reply) -> None:
        name = entry.stream.name
        del self._entries[name]
        self._stale.discard(name)
        self._learning.discard(name)
        self._changed.add(name)
        entry.clipper.finish(reply.changes.clips)
        self._emit(entry, entry.stream.clear_alarms("evicted", order.now), reply)
        reply.frames.append(encode_event(entry.state_event("evicted")))
        reply.count("evictions")

    def _sweep(self, order: Order, reply: Reply) -> None:
        evict_after, clock = self._settings.evict_after, order.clock
        for entry in [
            entry
            for entry in self._entries.values()
            if clock - entry.heard > (evict_after if entry.stale else entry.route.stale_after)
        ]:
            if entry.stale:
                self._evict(entry, order, reply)
                continue
            entry.stale = True
            self._stale.add(entry.stream.name)
            self._changed.add(entry.stream.name)
            reply.frames.append(encode_event(entry.state_event()))
            reply.notes["stale"] = entry.stream.name, f"silent for {entry.route.stale_after:g} s"

    def _configure(self, order: orders.Configure, reply: Reply) -> None:
        before, models = self._settings, self._models
        self._settings, self._models = order, {}
        for path, content in order.models.items():
            if before.models.get(path) == content:
                self._models[path] = models[path]
            else:
                self._models[path] = _warmed(Model.from_bytes(content))
        for name, entry in list(self._entries.items()):
            route = self._route(name)
            model = self._models.get(route.model or "") if route else None
            if route is None:
                self._evict(entry, order, reply)
            elif route != entry.route or model is not entry.stream.model or order.limits != before.limits:
                entry.clipper.finish(reply.changes.clips)
                self._save(name, reply)
                self._restore(name, entry.save(), order, reply)
                self._changed.add(name)
                if model is not entry.stream.model:
                    reply.frames.append(encode_event(self._entries[name].state_event()))

    def _restore(self, name: str, saved: Saved, order: Order, reply: Reply) -> None:
        route = self._route(name)
        entry = self._entry(name, route or Route("", None, 1, 0))
        try:
            events = entry.stream.restore(saved.snapshot, order.now)
        except StorageError as error:
            reply.count("storage_errors:damaged")
            reply.notes["checkpoint_damaged"] = name, f"{error}; the stream starts afresh"
            self._changed.add(name)
            return
        entry.resume(saved, order.now, order.clock)
        self._insert(entry)
        self._emit(entry, events, reply)
        if events:
            self._changed.add(name)
        if route is None:
            self._evict(entry, order, reply)
        elif entry.baseline and entry.baseline.ripe:
            self._changed.add(name)
            reply.checkpoint = True

    def _matching(self, prefixes: tuple[str, ...]) -> list[Entry]:
        whole = {prefix[:-1] for prefix in prefixes if prefix.endswith(" ")}
        open_ended = tuple(prefix for prefix in prefixes if not prefix.endswith(" "))
        return [
            entry for name, entry in self._entries.items() if name in whole or name.startswith(open_ended)
        ]

    def _look(self, order: orders.Look) -> Overview:
        entries = self._entries.values()
        found = (entry for entry in entries if order.match in entry.stream.name)
        if order.which == "urgent":
            chosen = heapq.nsmallest(
                order.limit,
                found,
                key=lambda entry: (urgency(entry.state, bool(entry.stream.alarms)), entry.stream.name),
            )
        else:
            chosen = list(islice(found, order.limit))
        return Overview(
            Counter(entry.state for entry in entries),
            Counter(kind for entry in entries for kind in entry.stream.alarms),
            [entry.status(with_history=order.which == "urgent") for entry in chosen],
        )


def _warmed(model: Model) -> Model:
    """`model` with its code compiled, so that its first stream does not wait for that."""
    warm_up()
    model.detector()
    return model
