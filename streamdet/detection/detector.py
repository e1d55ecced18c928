"""The one `Detector` behind the library, the commands, the daemon and calibration. It has no I/O or clock."""

import functools
import math
import struct
import threading
from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import LARGEST, Floats
from streamdet.common.decisions import NEW_FINDINGS, REASONS, SEVERITIES, UNFAMILIAR, DecisionName
from streamdet.detection.alarms import Alarm
from streamdet.detection.findings import Comparison, Normal, findings, tells_more
from streamdet.detection.findings.inputs import Conditions
from streamdet.detection.snapshot import COUNTERS, Snapshot, seal, unseal
from streamdet.engine.alarm_rule import BAD_DATA, CHANGE, NEW, SENSOR, UNFAMILIAR_INPUTS, WARNING, WORSE
from streamdet.engine.layout import FlatSpec
from streamdet.engine.records import DOUBTS, STATE, VERDICT
from streamdet.engine.records import SENSOR as SENSOR_STATE
from streamdet.engine.sensors import FROZEN
from streamdet.engine.spec import Spec
from streamdet.engine.step import ADVANCE, SUMMARISE
from streamdet.errors import InputError, StorageError
from streamdet.signals.plant_clock import PlantClock
from streamdet.signals.samples import as_numbers, as_rows

SUMMARY_SAMPLES = 4
"""Those of a window that its summary holds, with their calendar, where a model has inputs."""
_FLOAT64 = np.dtype(np.float64)
_UNSEEN = np.zeros(1, SENSOR_STATE)
_UNSEEN["last"] = np.nan
_UNSEEN = _UNSEEN.view(f"V{_UNSEEN.itemsize}")  # As plain bytes it is copied whole, and not field by field.


class Decision(msgspec.Struct, frozen=True, gc=False):
    """The verdict on one window."""

    decision: DecisionName
    statistic: float  # NaN when the window is invalid
    threshold: float
    end: int  # the samples that the stream has had, through the window's last
    reason: str | None = None  # why it is invalid: one of `decisions.REASONS`
    label: str | None = None  # the nearest named mode or fault, or "unknown"
    alarms: tuple[Alarm, ...] = ()  # those that this window raised or cleared
    health: float = math.nan  # 1 at the edge of normal, and growing with the change; NaN when invalid
    cycle: tuple[int, int] | None = None  # the samples before a cycle's first, and through its last


class Program:
    """What all detectors of one model share."""

    def __init__(
        self,
        spec: Spec,
        fingerprint: str = "",
        named: bool = False,
        rate: float | None = None,
        alarms: bool = True,
    ) -> None:
        self.spec, self.fingerprint, self.rate = spec, fingerprint, rate
        self.names = spec.channels if named else None
        self.layout = FlatSpec(spec, alarms)
        ADVANCE.prepare()  # Loading machine code now keeps the first push quick.
        self.lock = threading.Lock()  # Detectors on different threads share the work space.
        # Most pushes complete one window at most, and `struct` reads its verdict quicker than NumPy does.
        cells = bytearray(VERDICT.itemsize)
        self.verdict = np.frombuffer(cells, VERDICT)
        self.read_verdict = functools.partial(struct.Struct("=qqdd").unpack, cells)
        self.normal, response = Normal(spec), spec.response
        self.lines = response.lines if response else len(spec.channels)
        self.clock = (
            PlantClock(response.calendar, response.period) if response and response.calendar else None
        )
        decisions = ["H0" if each.normal else "H1" for each in spec.classes]
        classes = [
            (decision, None, each.name) for decision, each in zip(decisions, spec.classes, strict=True)
        ]
        balls = [(decisions[each.owner], None, label) for each in spec.regimes for label in each.labels]
        names_faults = any(name and decision == "H1" for decision, _, name in [*classes, *balls])
        self.outcomes: list[tuple[Any, str | None, str | None]] = [
            *classes,
            ("H1", None, "unknown" if names_faults else None),
            *(("invalid", reason, None) for reason in REASONS),
            *balls,
        ]


class Detector:
    """Decides on one stream. Get one from `Model.detector`, and use it from one thread at a time.

    How the samples are cut into pushes never changes a decision.
    """

    __slots__ = ("_arrays", "_clock", "_hop", "_open", "_program", "_state", "_width", "summaries")

    def __init__(self, program: Program, snapshot: bytes | None = None) -> None:
        self._program, self._width, self._hop = program, len(program.spec.channels), program.spec.hop
        self._arrays = program.layout.arrays()
        self._state = self._arrays.state
        fields = ("clock", "clock_at", "position") if program.clock else ()
        self._clock: list[Any] = [self._state[name].data for name in fields]
        self._open: dict[str, Alarm] = {}
        self.summaries: dict[int, bytes] | None = None
        """After `keep_summaries`, by a window's `end`: as in `memory.Summaries`. The caller removes them."""
        Detector.gap(self)
        if snapshot is not None:
            self._restore(unseal(snapshot))

    def push(self, samples: Any, time: Any = None) -> list[Decision]:
        """Take samples × channels, of any real type, and return a decision for each window completed.

        NaN and infinity are missing values. A wrong shape raises `InputError` and changes nothing.
        A model with a calendar needs `time`: the Unix time of the first sample, or of each.
        """
        program = self._program
        if type(samples) is not np.ndarray or (samples.dtype is not _FLOAT64 and samples.dtype.kind != "f"):
            samples = as_numbers(samples, program.names)
        samples = np.ascontiguousarray(samples, _FLOAT64)
        if program.clock:
            samples, first = program.clock.place(samples, time, self._width)
            clock, clock_at, position = self._clock
            clock[0], clock_at[0] = first, position[0]
        elif samples.ndim != 2 or samples.shape[1] != self._width:
            samples = as_rows(samples, self._width)
        size, outcomes, threshold = len(samples), program.outcomes, program.spec.threshold
        verdicts = program.verdict if size <= self._hop else np.empty(size // self._hop + 1, VERDICT)
        decisions: list[Decision] = []
        while True:
            with program.lock:
                count, used, events = ADVANCE.call(self._arrays, samples, verdicts)
                found = (program.read_verdict(),) * count if size <= self._hop else verdicts[:count].tolist()
                if events & SUMMARISE:
                    summary = self._arrays.singles[program.layout.summary].tobytes()
                if events & ~SUMMARISE:
                    moments = self._arrays.moments[:DOUBTS].copy()
            for outcome, end, statistic, health in found:
                decision, reason, label = outcomes[outcome]
                decisions.append(Decision(decision, statistic, threshold, end, reason, label, (), health))
            if not events:
                return decisions
            if events & SUMMARISE and self.summaries is not None:
                self.summaries[end] = summary + self._sampled() if program.spec.response else summary
            if events & ~SUMMARISE:
                alarms = self._alarms(events, decisions[-1], moments)
                decisions[-1] = msgspec.structs.replace(decisions[-1], alarms=alarms)
            if used == len(samples):
                return decisions
            samples = samples[used:]

    def push_cycle(self, samples: Any) -> Decision:
        """Judge one whole cycle, of any length."""
        raise InputError('this model judges windows: for cycles, fit it with window="cycle"')

    def keep_summaries(self) -> None:
        """From now on, gather `summaries` of sound windows: of those that are H1, and of some others."""
        self.summaries = {}
        self._state["summarising"], self._state["summarised_at"] = True, -(2**62)

    def take_over(self, alarm: Alarm, snapshot: bytes) -> None:
        """Go on with an alarm that another model raised. It clears once this one finds the signal calm.

        The `snapshot` of that model's detector, if there is one, says for how long a flickering one must be.
        """
        state, calm = self._state[0], self._arrays.rule["calm"][0]
        if alarm.kind == "change":
            state["onset"], state["severity"] = alarm.onset, SEVERITIES.index(alarm.severity)
            state["relapses"] = unseal(snapshot).relapses if snapshot else 0
            calm <<= state["relapses"]
        self._reopen(alarm, calm)

    def _reopen(self, alarm: Alarm, wait: int) -> None:
        self._open[alarm.kind], self._state[f"{alarm.kind}_wait"] = alarm, wait
        if alarm.kind == "sensor":
            self._state["sensor_cause"] = UNFAMILIAR_INPUTS if alarm.reason == UNFAMILIAR else BAD_DATA

    def gap(self) -> None:
        """Note that samples were lost here: no window spans this point, and `end` goes on counting."""
        state = self._state[0]
        state["since"] = state["filled"] = state["described"] = state["last_missing"] = state["run"] = 0
        state["due"] = self._program.spec.window
        state["epoch"] += 1
        self._arrays.sensors.view(_UNSEEN.dtype)[:] = _UNSEEN

    @property
    def needs_times(self) -> bool:
        """Whether its model has a calendar."""
        return self._program.clock is not None

    @property
    def position(self) -> int:
        """The samples pushed so far."""
        return int(self._state["position"][0])

    @property
    def missing(self) -> int:
        """How many of them had a missing value."""
        return int(self._state["missing"][0])

    @property
    def due(self) -> int:
        """How many more samples complete the next window."""
        return int(self._state["due"][0])

    @property
    def alarm(self) -> Alarm | None:
        """The open alarm. Where both kinds are open, the sensor's, unless that is only about the inputs."""
        sensor, change = self._open.get("sensor"), self._open.get("change")
        return change if not sensor or (change and sensor.reason == UNFAMILIAR) else sensor

    @property
    def faulty(self) -> list[int]:
        """The channels whose sensor was not sound in the last window."""
        return self._arrays.sensors["fault"].nonzero()[0].tolist()  # type: ignore[no-any-return]

    @property
    def nearest(self) -> tuple[int, int]:
        """The normal regime, and its ball, in which the machine was running during the last window."""
        return int(self._state["regime"][0]), int(self._state["point"][0])

    @property
    def _lines(self) -> Floats:
        """The last window's channels and calendar, as lines × samples."""
        filled = int(self._state["filled"][0])
        return self._arrays.history[: self._program.lines, filled - self._program.spec.window : filled]

    @property
    def _window(self) -> Floats:
        return self._lines[: self._width].T

    def _sampled(self) -> bytes:
        """A lesson learns new ranges of the inputs from these."""
        places = (2 * np.arange(SUMMARY_SAMPLES) + 1) * self._program.spec.window // (2 * SUMMARY_SAMPLES)
        return np.clip(self._lines[:, places].T, -LARGEST, LARGEST).astype("<f4").tobytes()

    def _alarms(self, events: int, decision: Decision, moments: Floats) -> tuple[Alarm, ...]:
        alarms = []
        if events & SENSOR:
            is_raised = self._state["sensor_wait"][0] > 0
            if earlier := self._open.pop("sensor", None):
                reason = "replaced" if is_raised else earlier.reason
                alarms.append(
                    msgspec.structs.replace(earlier, state="cleared", end=decision.end, reason=reason)
                )
            if is_raised:
                self._open["sensor"] = self._sensor_alarm(decision)
                alarms.append(self._open["sensor"])
        if events & CHANGE and "change" in self._open:
            alarms.append(
                msgspec.structs.replace(self._open.pop("change"), state="cleared", end=decision.end)
            )
        elif events & (CHANGE | WORSE):
            self._open["change"] = self._change_alarm(decision, moments)
            alarms.append(self._open["change"])
        if events & NEW:
            alarm = self._change_alarm(decision, moments)
            earlier = self._open["change"]
            has_new_name = alarm.label not in (None, "unknown", earlier.label)
            if has_new_name or tells_more(alarm.findings, earlier.findings):
                self._open["change"] = alarm
                alarms.append(msgspec.structs.replace(alarm, reason=NEW_FINDINGS))
        return tuple(alarms)

    def _sensor_alarm(self, decision: Decision) -> Alarm:
        spec, end, faults = self._program.spec, decision.end, self._arrays.sensors["fault"]
        if self._state["sensor_cause"][0] == UNFAMILIAR_INPUTS:
            found = Conditions(self._program.normal, self._lines).unfamiliar()
            return Alarm(
                state="raised",
                kind="sensor",
                onset=end - min(spec.window, spec.hop),
                end=end,
                raised_at=end,
                channels=tuple(each.channel for each in found if each.channel in spec.channels),
                reason=UNFAMILIAR,
                findings=found,
            )
        # Scattered missing values, or an unknown symbol, spoil a window with no one sensor at fault.
        suspects = faults > 0 if faults.any() else np.isnan(self._window).any(axis=0)
        lasted = max(min(spec.window, spec.hop), self._arrays.sensors["run"][faults == FROZEN].max(initial=0))
        return Alarm(
            state="raised",
            kind="sensor",
            onset=end - int(lasted),
            end=end,
            raised_at=end,
            channels=tuple(spec.channels[c] for c in np.flatnonzero(suspects).tolist() or spec.varying),
            reason=decision.reason or REASONS[faults[faults > 0].min() - 1],
            severity="warning",
        )

    def _change_alarm(self, decision: Decision, moments: Floats) -> Alarm:
        state, earlier = self._state[0], self._open.get("change")
        program, (regime, ball) = self._program, self.nearest
        notes, told = self._arrays.notes, program.layout.told
        harmed, faint = int(state["harmed"]) if decision.health >= WARNING else -1, int(state["faint"])
        comparison = Comparison(
            program.normal, regime, ball, notes, moments, notes[told], bool(earlier), harmed, self._window
        )
        state["novelty"] = 0.0
        conditions = Conditions(program.normal, self._lines) if program.spec.response else None
        found = findings(comparison, conditions, program.rate, faint)
        of_findings = tuple(each.channel for each in found) if program.spec.cycles else ()
        return Alarm(
            state="raised",
            kind="change",
            onset=int(state["onset"]),
            end=decision.end,
            raised_at=earlier.raised_at if earlier else decision.end,
            channels=of_findings or comparison.channels(faint),
            views=comparison.features(),
            label=decision.label,
            severity=SEVERITIES[state["severity"]],
            health=decision.health,
            findings=found,
        )

    def snapshot(self) -> bytes:
        """The stream's whole state, for `Model.detector`. It holds less than one window of samples."""
        return seal(self._saved())

    def _saved(self) -> Snapshot:
        state: dict[str, Any] = dict(zip(STATE.names or (), self._state.item(0), strict=True))
        unfinished = max(0, self._program.spec.window - state["due"])
        told = self._program.layout.told
        return Snapshot(
            fingerprint=self._program.fingerprint,
            **{name: state[name] for name in COUNTERS},
            last=self._arrays.sensors["last"].tobytes(),
            pending=self._arrays.history[
                : self._program.lines, state["filled"] - unfinished : state["filled"]
            ].T.tobytes(),
            open_alarms=[(alarm, state[f"{kind}_wait"]) for kind, alarm in self._open.items()],
            sensors=self._arrays.sensors.tobytes(),
            told=self._arrays.notes[told].tobytes() if state["evidence"] or state["change_wait"] else b"",
            faint=self._arrays.notes[told.stop :].tobytes(),
        )

    def _restore(self, saved: Snapshot) -> None:
        spec, state = self._program.spec, self._state[0]
        if saved.fingerprint != self._program.fingerprint:
            raise StorageError(
                f"the snapshot is of model {saved.fingerprint!r}, not {self._program.fingerprint!r}"
            )
        _, told, counts = np.split(
            self._arrays.notes, [self._program.layout.told.start, self._program.layout.told.stop]
        )
        filled, first_end = max(0, spec.window - saved.due), saved.since + saved.due - spec.window
        if not (
            0 < saved.due <= max(spec.window, spec.hop)
            and 0 <= first_end <= (2**52 if spec.hop < spec.window else 0)
            and first_end % spec.hop == 0
            and (len(saved.last), len(saved.pending)) == (8 * self._width, 8 * self._program.lines * filled)
            and len(saved.sensors) in (0, self._arrays.sensors.nbytes)
            and (len(saved.told), len(saved.faint)) in ((0, counts.nbytes), (told.nbytes, counts.nbytes))
            and 0 <= saved.evidence < np.inf
            and all(wait for _, wait in saved.open_alarms)
        ):
            raise StorageError("the detector's snapshot is damaged: its counters do not fit the model")
        pending: Floats = np.frombuffer(saved.pending).reshape(filled, self._program.lines)
        if saved.sensors:
            self._arrays.sensors[:] = np.frombuffer(saved.sensors, SENSOR_STATE)
        else:  # Format 1 counted only the samples for which all channels stood still.
            self._arrays.sensors["run"], self._arrays.sensors["last_equal"] = saved.run, saved.position
        self._arrays.history[: self._program.lines, :filled] = pending.T
        self._arrays.sensors["last"] = np.frombuffer(saved.last)
        told[:], counts[:] = np.frombuffer(saved.told) if saved.told else 0.0, np.frombuffer(saved.faint)
        for name in COUNTERS:
            state[name] = getattr(saved, name)
        state["filled"], state["last_missing"] = filled, saved.since * np.isnan(pending).any()
        for alarm, wait in saved.open_alarms:
            self._reopen(alarm, wait)
        if "change" in self._open:
            state["severity"] = SEVERITIES.index(self._open["change"].severity)
