"""What every kind of model has, whichever builder makes it."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.engine.spec import Class, Spec
from streamdet.fitting import averages, reporting
from streamdet.fitting.classes import Recordings, baseline_of
from streamdet.fitting.cycles.hints import cycle_hints
from streamdet.fitting.describing import Columns, probed_samples
from streamdet.fitting.inputs.hints import hints
from streamdet.fitting.options import Options
from streamdet.fitting.reporting import Fitted
from streamdet.model import Contents
from streamdet.model.memory import Memory, packed


def is_pair(classes: list[Recordings], options: Options) -> bool:
    """Whether one test weighs the baseline against one fault, rather than each class having its balls."""
    return [each.normal for each in classes] == [True, False] and options.test != "np"


def spec_of(classes: list[Recordings], columns: Columns, options: Options, **fields: Any) -> Spec:
    if options.threshold is not None:
        fields["threshold"] = options.threshold
    return Spec(
        channels=options.names or tuple(map(str, range(classes[0].samples.shape[1]))),
        window=options.window,
        hop=options.hop,
        frames=columns.frames,
        classes=tuple(Class(each.name, each.normal) for each in classes),
        seed=options.seed,
        varying=tuple(baseline_of(classes).recorded.varying().tolist()),
        response=classes[0].response,
        **fields,
    )


def _memory(place: int, fitted: Fitted) -> Memory:
    windows = fitted.balls.windows
    return Memory(
        starts=windows.starts.astype(np.float64),
        summaries=packed(windows.means, windows.spreads),
        regime=place,
        ranges=tuple(fitted.ranges.tolist()),
    )


def _moments(data: Recordings, window: int) -> Floats:
    length = min(window, int(data.lengths.max()))
    windows = probed_samples(data, data.starts(length, max(1, length // 4), 2**14), length)
    of_windows = averages.moments(windows, 1).swapaxes(0, 1)
    return np.nan_to_num(averages.moments(of_windows, 0))


def contents_of(
    spec: Spec,
    test: str,
    classes: list[Recordings],
    report: dict[str, Any],
    options: Options,
    normal: Sequence[Fitted] = (),
) -> Contents[Spec]:
    notes = [note for each in classes for note in reporting.notes(each.recorded, options)]
    if options.calibrated and not options.of_cycles:
        notes += hints(classes[0], spec, options)
        notes += cycle_hints(classes[0].recorded, spec.channels, options.rate)
    report = {
        "test": test,
        "threshold": spec.threshold,
        "calibrated": options.calibrated,
        "classes": [reporting.of_class(each) for each in classes],
        "regimes": [],
        "left_out": [],
        "sensitivity": [],
        "notes": notes,
        **({"false_alarm_every": options.false_alarm_every} if options.false_alarm_every else {}),
    } | report
    return Contents(
        spec=spec,
        test=test,
        named=options.names is not None,
        settings=options.settings,
        moments=_moments(classes[0].recorded, options.window),
        report=report,
        memory=tuple(_memory(r, each) for r, each in enumerate(normal) if not each.regime.longest_stay),
    )
