"""The `Detector` of a model of cycles. It hands the engine a profile for each, as one window."""

from typing import Any

import numpy as np
from msgspec.structs import replace

from streamdet.common.arrays import Floats
from streamdet.detection.alarms import Alarm
from streamdet.detection.detector import Decision, Detector, Program
from streamdet.detection.snapshot import CycleSnapshot, Snapshot
from streamdet.engine.cycles import COUNTS, WRITE_PROFILE, Cutter
from streamdet.engine.spec import longest_cycle
from streamdet.errors import InputError, StorageError
from streamdet.features.cycle import PROFILE
from streamdet.signals.samples import as_numbers, as_rows


class CycleDetector(Detector):
    """The engine counts the samples of profiles. Positions that leave it count those of the stream."""

    __slots__ = ("_began", "_cutter", "_engine", "_missing", "_position", "_profile")

    def __init__(self, program: Program, snapshot: bytes | None = None) -> None:
        cycles = program.spec.cycles
        assert cycles
        self._cutter = Cutter(cycles.trigger, longest_cycle(program.spec)) if cycles.trigger else None
        self._profile = np.empty((PROFILE, len(program.spec.channels)))
        self._position = self._missing = self._began = 0
        super().__init__(program, snapshot)
        fields = "position", "onset_shift", "end_shift"
        self._engine: list[Any] = [self._state[name].data for name in fields]

    def _rows(self, samples: Any) -> Floats:
        if type(samples) is not np.ndarray or samples.dtype.kind != "f":
            samples = as_numbers(samples, self._program.names and self._program.names[:-1])
        samples = np.ascontiguousarray(samples, np.float64)
        is_shaped = samples.ndim == 2 and samples.shape[1] == self._width - 1
        return samples if is_shaped else np.ascontiguousarray(as_rows(samples, self._width - 1))

    def push(self, samples: Any, time: Any = None) -> list[Decision]:
        """With a trigger, a decision for each cycle that ends. Without one, `samples` are one cycle."""
        samples, before = self._rows(samples), self._position
        self._position += len(samples)
        if not self._cutter:
            return [self._judge(samples, before, self._position)] if len(samples) else []
        return [
            self._judge(cycle, before + start, before + end)
            for cycle, start, end in self._cutter.cycles(samples)
        ]

    def push_cycle(self, samples: Any) -> Decision:
        samples, start = self._rows(samples), self._position
        if not len(samples):
            raise InputError("a cycle needs at least one sample")
        if self._cutter:
            self._cutter.gap()
        self._position += len(samples)
        return self._judge(samples, start, self._position)

    def _judge(self, cycle: Floats, start: int, end: int) -> Decision:
        if WRITE_PROFILE.call(cycle, self._profile):
            self._missing += int(np.count_nonzero(~np.isfinite(cycle).all(axis=1)))
            trigger = self._cutter and self._cutter.trigger
            if trigger and np.isnan(self._profile[0, trigger.channel]):  # Its ends may have been anywhere.
                self._profile[:] = np.nan
        # With a trigger the onset is the last idle sample, so that it finds the cycle again in a clip.
        self._began = max(0, start - bool(self._cutter))
        profiled, onset_shift, end_shift = self._engine
        onset_shift[0], end_shift[0] = self._began - profiled[0], end - profiled[0] - PROFILE
        return replace(Detector.push(self, self._profile)[0], cycle=(start, start + len(cycle)))

    def gap(self) -> None:
        """The sensors are followed from one cycle to the next, whatever lies between."""
        if self._cutter:
            self._cutter.gap()

    @property
    def position(self) -> int:
        return self._position

    @property
    def missing(self) -> int:
        return self._missing

    @property
    def due(self) -> int:
        """The fewest samples that may complete a cycle."""
        return self._cutter.due if self._cutter else 1

    def _sensor_alarm(self, decision: Decision) -> Alarm:
        alarm = super()._sensor_alarm(decision)
        channels = tuple(name for name in alarm.channels if name != self._program.spec.channels[-1])
        return replace(alarm, onset=self._began, channels=channels)

    def _saved(self) -> Snapshot:
        cutter = self._cutter
        counts = tuple(int(cutter.state[name][0]) for name in COUNTS) if cutter else ()
        cycle = CycleSnapshot(self._position, self._missing, counts, bytes(cutter.pending) if cutter else b"")
        return replace(super()._saved(), cycle=cycle)

    def _restore(self, saved: Snapshot) -> None:
        super()._restore(saved)
        cycle, cutter = saved.cycle, self._cutter
        if not cycle or len(cycle.counts) != len(COUNTS) * bool(cutter):
            raise StorageError("the detector's snapshot is damaged: it has no cycle")
        self._position, self._missing = cycle.position, cycle.missing
        if cutter:
            if len(cycle.pending) != 8 * (self._width - 1) * cycle.counts[0]:
                raise StorageError("the detector's snapshot is damaged: its cycle does not fit the model")
            cutter.state[list(COUNTS)], cutter.pending = cycle.counts, bytearray(cycle.pending)
