"""The one `Detector` behind the library, the commands, the daemon and calibration. It has no I/O or clock."""

import threading
from collections.abc import Callable
from typing import Annotated, Any

import msgspec
import numpy as np

from streamdet import attribution, features, jit
from streamdet.alarms import CHANGE, SENSOR, Alarm
from streamdet.arrays import Floats
from streamdet.decisions import DecisionName
from streamdet.engine import step
from streamdet.engine.layout import REASONS, STATE, VERDICT, Layout
from streamdet.envelope import Envelope, crc32
from streamdet.errors import StorageError
from streamdet.kernels import definitions
from streamdet.samples import as_numbers, as_rows
from streamdet.spec import Spec

_FLOAT64 = np.dtype(np.float64)
_Counter = Annotated[int, msgspec.Meta(ge=0, le=2**62)]


class Decision(msgspec.Struct, frozen=True, gc=False):
    """The verdict on one window."""

    decision: DecisionName
    statistic: float  # NaN when the window is invalid
    threshold: float
    end: int  # the samples that the stream has had, through the window's last
    reason: str | None = None  # why it is invalid: "missing", "frozen" or "unknown_symbol"
    label: str | None = None  # the nearest named mode or fault, or "unknown"
    alarms: tuple[Alarm, ...] = ()  # those that this window raised or cleared


class _Snapshot(msgspec.Struct, array_like=True):
    """A window's statistic depends on its samples alone, so the slots are rebuilt rather than saved."""

    fingerprint: str
    position: _Counter
    since: int
    due: _Counter
    missing: _Counter
    run: _Counter
    evidence: float
    onset: int
    last: bytes
    pending: bytes
    open_alarms: list[tuple[Alarm, _Counter]]


_encode = msgspec.msgpack.Encoder().encode
_SNAPSHOT = Envelope(
    readers={1: msgspec.msgpack.Decoder(_Snapshot).decode},
    checksum=lambda data: crc32(data, "little"),
    checksum_last=True,
)


def _one_at_a_time(function: Callable[..., Any]) -> Callable[..., Any]:
    """Detectors on different threads may share scratch space."""
    lock = threading.Lock()

    def locked(*arguments: Any) -> Any:
        with lock:
            return function(*arguments)

    return locked


class Program:
    """What all detectors of one model share."""

    def __init__(self, spec: Spec, fingerprint: str = "", named: bool = False) -> None:
        self.spec, self.fingerprint = spec, fingerprint
        self.names = spec.channels if named else None
        compiled = jit.available() and all(
            view.frames.feature in features.BUILT_IN and view.scorer.kernel in definitions.BUILT_IN
            for view in spec.views
        )
        self.layout = Layout(spec, compiled)
        self.advance = _one_at_a_time(step.ADVANCE.get(compiled))
        # Slots outlive a call only when windows overlap. Otherwise the streams take turns with one set.
        self.scratch = self.layout.scratch() if spec.hop >= spec.window else None
        unknown = "unknown" if any(ball.name and not ball.normal for ball in spec.balls) else None
        self.outcomes: list[tuple[Any, str | None, str | None]] = [
            *(("H0" if ball.normal else "H1", None, ball.name) for ball in spec.balls),
            ("H1", None, unknown),
            *(("invalid", reason, None) for reason in REASONS),
        ]


class Detector:
    """Decides on one stream. Get one from `Model.detector`, and use it from one thread at a time.

    How the samples are cut into pushes never changes a decision.
    """

    __slots__ = ("_arrays", "_history", "_hop", "_one", "_open", "_program", "_recent", "_state", "_width")

    def __init__(self, program: Program, snapshot: bytes | None = None) -> None:
        spec, layout = program.spec, program.layout
        self._program, self._width, self._hop = program, len(spec.channels), spec.hop
        self._state = np.zeros(1, STATE)
        spare = 0 if spec.hop >= spec.window else max(spec.hop, spec.window // 2)
        self._history = np.empty((spec.window + spare, self._width))
        self._recent = np.zeros(self._width + len(spec.views))
        self._one = np.zeros(1, VERDICT)
        self._open: dict[str, Alarm] = {}
        constants = layout.rule, layout.views, layout.reals, layout.points
        self._arrays = (
            *constants,
            self._state,
            self._history,
            self._recent,
            *(program.scratch or layout.scratch()),
        )
        self.gap()
        if snapshot is not None:
            self._restore(snapshot)

    def push(self, samples: Any) -> list[Decision]:
        """Take samples × channels, of any real type, and return a decision for each window completed.

        NaN and infinity are missing values. A wrong shape raises `InputError` and changes nothing.
        """
        program = self._program
        if type(samples) is not np.ndarray or samples.dtype.kind != "f":
            samples = as_numbers(samples, program.names)
        samples = np.ascontiguousarray(samples, _FLOAT64)
        if samples.ndim != 2 or samples.shape[1] != self._width:
            samples = as_rows(samples, self._width)
        size, outcomes, threshold = len(samples), program.outcomes, program.spec.threshold
        verdicts = self._one if size <= self._hop else np.empty(size // self._hop + 1, VERDICT)
        decisions: list[Decision] = []
        while True:
            count, used, events = program.advance(*self._arrays, samples, verdicts)
            for outcome, statistic, end in (verdicts.item(0),) if count == 1 else verdicts[:count].tolist():
                decision, reason, label = outcomes[outcome]
                decisions.append(Decision(decision, statistic, threshold, end, reason, label))
            if not events:
                return decisions
            decisions[-1] = msgspec.structs.replace(decisions[-1], alarms=self._alarms(events, decisions[-1]))
            samples = samples[used:]

    def gap(self) -> None:
        """Note that samples were lost here: no window spans this point, and `end` goes on counting."""
        state = self._state[0]
        state["since"] = state["filled"] = state["scored"] = state["last_missing"] = state["run"] = 0
        state["due"] = self._program.spec.window
        self._recent[: self._width] = np.nan

    @property
    def position(self) -> int:
        """The samples pushed so far."""
        return int(self._state.item(0)[0])

    @property
    def missing(self) -> int:
        """How many of them had a missing value."""
        return int(self._state.item(0)[6])

    @property
    def alarm(self) -> Alarm | None:
        """The open alarm. Where both kinds are open, the sensor's."""
        return self._open.get("sensor") or self._open.get("change")

    def _alarms(self, events: int, decision: Decision) -> tuple[Alarm, ...]:
        alarms = []
        for bit, kind in ((SENSOR, "sensor"), (CHANGE, "change")):
            if events & bit and kind in self._open:
                alarms.append(
                    msgspec.structs.replace(self._open.pop(kind), state="cleared", end=decision.end)
                )
            elif events & bit:
                alarms.append(self._open.setdefault(kind, self._raised(decision)))
        return tuple(alarms)

    def _raised(self, decision: Decision) -> Alarm:
        spec, state, end = self._program.spec, self._state[0], decision.end
        window = self._history[state["filled"] - spec.window : state["filled"]]
        common: dict[str, Any] = {"state": "raised", "end": end, "raised_at": end}
        if decision.reason:
            onset = end - int(state["run"] if decision.reason == "frozen" else min(spec.window, spec.hop))
            channels = attribution.failed(spec, window, decision.reason)
            return Alarm(**common, kind="sensor", onset=onset, channels=channels, reason=decision.reason)
        channels, views = attribution.moved(spec, self._recent[self._width :], window)
        onset = int(state["onset"])
        return Alarm(
            **common, kind="change", onset=onset, channels=channels, views=views, label=decision.label
        )

    def snapshot(self) -> bytes:
        """The stream's whole state, for `Model.detector`. It holds less than one window of samples."""
        position, since, due, filled, _, _, missing, run, evidence, onset, change, sensor = self._state.item(
            0
        )
        pending = self._history[filled - max(0, self._program.spec.window - due) : filled]
        arrays = self._recent[: self._width].tobytes(), pending.tobytes()
        alarms = [(alarm, sensor if kind == "sensor" else change) for kind, alarm in self._open.items()]
        counters = position, since, due, missing, run, evidence, onset
        return _SNAPSHOT.seal(_encode(_Snapshot(self._program.fingerprint, *counters, *arrays, alarms)))

    def _restore(self, snapshot: bytes) -> None:
        spec, state = self._program.spec, self._state[0]
        saved = _SNAPSHOT.open(bytes(snapshot), "the detector's snapshot")
        if saved.fingerprint != self._program.fingerprint:
            raise StorageError(
                f"the snapshot is of model {saved.fingerprint!r}, not {self._program.fingerprint!r}"
            )
        filled, first_end = max(0, spec.window - saved.due), saved.since + saved.due - spec.window
        if not (
            0 < saved.due <= max(spec.window, spec.hop)
            and 0 <= first_end <= (2**52 if spec.hop < spec.window else 0)
            and first_end % spec.hop == 0
            and (len(saved.last), len(saved.pending)) == (8 * self._width, 8 * self._width * filled)
            and 0 <= saved.evidence < np.inf
            and all(wait for _, wait in saved.open_alarms)
        ):
            raise StorageError("the detector's snapshot is damaged: its counters do not fit the model")
        pending: Floats = np.frombuffer(saved.pending).reshape(filled, self._width)
        self._history[:filled], self._recent[: self._width] = pending, np.frombuffer(saved.last)
        for name in ("position", "since", "due", "missing", "run", "evidence", "onset"):
            state[name] = getattr(saved, name)
        state["filled"], state["last_missing"] = filled, saved.since * np.isnan(pending).any()
        for alarm, wait in saved.open_alarms:
            self._open[alarm.kind], state[f"{alarm.kind}_wait"] = alarm, wait
