"""What a chart of one cycle shows: its samples, and the normal band of its product."""

import numpy as np

from streamdet.common.arrays import Floats
from streamdet.detection.findings.cycles import closest_cycle, duration_text
from streamdet.engine.cycles import Cutter, profile_of
from streamdet.engine.describer import Describer
from streamdet.features.cycle import SEGMENTS
from streamdet.model import Model

_TOLERANCES = 1.5  # A tolerance is for the root mean square over all segments, which single ones may pass.


def last_cycle(model: Model, samples: Floats) -> Floats:
    """The last that ends in `samples`. Without a trigger they are one cycle."""
    trigger = model.cycles and model.cycles.trigger
    found = Cutter(trigger, model.longest).cycles(np.ascontiguousarray(samples)) if trigger else ()
    return [samples[-model.longest :] if trigger else samples, *(cycle for cycle, _, _ in found)][-1]


def normal_bands(model: Model, cycle: Floats) -> tuple[Floats, str]:
    """Channels × the usual curve and the ends of its band × samples; and the cycle's duration in words."""
    spec = model.contents.spec
    (row,) = Describer(spec.frames).rows(profile_of(cycle), np.zeros(1, np.int64))
    normal = closest_cycle(spec, row)
    reach = normal.ranges / 2 + _TOLERANCES * normal.tolerances
    lines = np.stack([normal.means, normal.means - reach, normal.means + reach], axis=1)
    middles, along = (np.arange(SEGMENTS) + 0.5) / SEGMENTS, (np.arange(len(cycle)) + 0.5) / len(cycle)
    bands = np.apply_along_axis(lambda line: np.interp(along, middles, line), 2, lines)
    return bands, duration_text(len(cycle), normal.length, model.rate)
