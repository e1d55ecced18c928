"""The live pages: gathering what each shows, and carrying out what their buttons ask."""

import functools
import math
import time
from collections.abc import Mapping
from http import HTTPStatus
from pathlib import Path
from xml.etree.ElementTree import Element

import msgspec

from streamdet.daemon.control_socket import Request
from streamdet.daemon.controls import Controls
from streamdet.daemon.journal import load_clip_at, read_history
from streamdet.daemon.learning.files import earlier_path
from streamdet.daemon.learning.registry import ModelRegistry
from streamdet.daemon.loading import LoadedConfig
from streamdet.daemon.storage.records import Action
from streamdet.daemon.web.accepting import Accepting
from streamdet.daemon.web.access import Viewer
from streamdet.daemon.web.listing import Listing
from streamdet.daemon.web.overviews import NotServingError
from streamdet.daemon.web.pages import alarm, layout, learnt, overview, stream
from streamdet.daemon.web.pages.parts import Machine
from streamdet.daemon.web.reporter import Reporter
from streamdet.daemon.workers.status import BLIND_STATES, Brief, StreamStatus
from streamdet.engine.alarm_rule import DANGER
from streamdet.errors import InputError, StreamdetError
from streamdet.model import Model
from streamdet.report.charts.evidence import evidence
from streamdet.report.charts.markup import tag
from streamdet.wire.events import AlarmEvent, urgency

PAGES = ("/", "/stream", "/alarm")
_MOST_EVENTS = 500


# An open page asks every second, and preparing a model takes much longer than drawing.
_cached_model = functools.lru_cache(maxsize=2)(Model.from_bytes)


class Site:
    """It runs on the HTTP port's threads."""

    def __init__(
        self,
        folder: Path | None,
        reporter: Reporter,
        controls: Controls,
        models: ModelRegistry,
        loaded: LoadedConfig,
    ) -> None:
        self.loaded, self.lessons, self._models = loaded, Accepting(folder), models
        self._folder, self._reporter, self._controls = folder, reporter, controls

    def page(self, path: str, query: Mapping[str, str], viewer: Viewer) -> tuple[HTTPStatus, bytes]:
        status, about = HTTPStatus.OK, None
        try:
            if not self._reporter.readiness.ready:
                raise NotServingError
            if path == "/stream":
                about = query.get("name", "")
                title, content = self._stream(about, query.get("span", ""), viewer)
            elif path == "/alarm":
                events = self._controls.history_of(query.get("id", ""))
                about = events[0].stream
                title, content = self._alarm(events, viewer)
            else:
                title, content = self._overview(Listing.of_query(query))
        except NotServingError:
            status, (title, content) = HTTPStatus.SERVICE_UNAVAILABLE, layout.not_serving()
        except StreamdetError:
            text = "The daemon knows of no such stream or alarm. It may have been forgotten."
            status, title, content = HTTPStatus.NOT_FOUND, "Not found", [tag("p", text)]
        troubles = layout.troubles(self._reporter.readiness, self._reporter.storage_ok, viewer, about)
        return status, layout.page(title, troubles, content, viewer, is_overview=path == "/")

    def control(self, body: bytes) -> str:
        return self._controls.execute(msgspec.json.decode(body, type=Request), "page")

    def _machine(self, status: StreamStatus) -> Machine:
        name = status.stream
        can_undo = bool(self._folder and status.learns and earlier_path(self._folder, name).exists())
        controls, trend = self._reporter.gate.of(name), self._reporter.trends.points(name)
        velocities, stands_out = (
            self._reporter.trends.velocities(name),
            self._models.standing_out.get(name, ""),
        )
        return Machine(status, controls, trend, velocities, time.time(), can_undo, stands_out)

    def _recent(self) -> list[AlarmEvent | Action]:
        return [*self._reporter.alarms.recent, *self._controls.recent]

    def _journal(self, name: str) -> list[AlarmEvent | Action]:
        """A stream's alarms and actions."""
        if self._folder and self._reporter.storage_ok:
            return read_history(self._folder, name, _MOST_EVENTS)
        return [entry for entry in self._recent() if entry.stream == name]

    def _overview(self, listing: Listing) -> tuple[str, list[Element]]:
        briefs = self._reporter.survey()
        found = sorted(listing.select(briefs), key=self._by_need)
        if listing.sort == "outlook":
            found.sort(key=self._time_of_danger)
        listing, names = listing.cut([brief.stream for brief in found])
        machines = [self._machine(status) for status in self._reporter.describe(names)]
        return overview.content(briefs, listing, len(found), machines, self._recent())

    def _by_need(self, brief: Brief) -> tuple[int, int, str]:
        """A machine that has been silenced is being seen to, so those in trouble unattended go before it."""
        is_silenced = self._reporter.gate.of(brief.stream).silence is not None
        group = 1 if is_silenced else 0 if brief.alarms or brief.state in BLIND_STATES else 2
        return group, urgency(brief.state, brief.alarms), brief.stream

    def _time_of_danger(self, brief: Brief) -> float:
        """A machine that is there already has no outlook, and its alarm says `danger` only a little later."""
        last = self._reporter.trends.points(brief.stream)["mean"][-1:] if brief.state == "H1" else ()
        if "danger" in brief.marks or any(health >= DANGER for health in last):
            return -math.inf
        return found.earliest if (found := self._reporter.outlook(brief)) else math.inf

    def _stream(self, name: str, span: str, viewer: Viewer) -> tuple[str, list[Element]]:
        if (status := self._reporter.named(name)) is None:
            raise InputError(f"there is no stream called {name!r}")
        about_model = []
        if found := self._models.in_force(name):
            about_model = [
                learnt.model_section(_cached_model(found.content)),
                learnt.lessons_section(found, viewer),
            ]
        return stream.content(self._machine(status), self._journal(name), about_model, span, viewer)

    def _alarm(self, events: list[AlarmEvent], viewer: Viewer) -> tuple[str, list[Element]]:
        name, status = events[0].stream, self._reporter.named(events[0].stream)
        actions = [
            one for one in self._journal(name) if isinstance(one, Action) and one.alarm == events[0].id
        ]
        figures = self._evidence(alarm.worst(events), viewer)
        return alarm.content(events, actions, self._machine(status) if status else None, figures, viewer)

    def _evidence(self, event: AlarmEvent, viewer: Viewer) -> list[Element]:
        if not viewer.may_see_signal:
            return [tag("p", "The raw signal is shown only to those who have signed in.", class_="faint")]
        missing = [tag("p", "The signal of this alarm, or its model, is not stored.", class_="faint")]
        if self._folder is None or (found := self._models.in_force(event.stream)) is None:
            return missing
        model = _cached_model(found.content)
        try:
            clip = load_clip_at(self._folder, event).as_taken_by(model)
        except (StreamdetError, OSError):
            return missing
        if clip is None or not len(clip.samples):
            return missing
        # The findings are about the window that caused the event, and the clip may begin long before it.
        stop = min(len(clip.samples), max(1 if model.cycles else model.window, event.end - clip.start))
        figures = evidence(model, clip.stretches(max(0, stop - 2 * model.longest), stop)[-1], event.channels)
        if model.fingerprint != event.model:
            figures.append(
                tag("p", "Normal is that of today's model, which has changed since.", class_="faint")
            )
        return figures
