"""From samples to a `Tree` in the sensors' units."""

from collections.abc import Sequence

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.engine.spec import Response, Tree
from streamdet.fitting import constants
from streamdet.fitting.inputs.growing import Grower, forks_of, leaves_of

CALENDAR_RANGES = 1440.0, 4.0  # minutes and days; so a weekday that was never recorded is unfamiliar


class Grown(msgspec.Struct, frozen=True):
    response: Response  # with only its tree, its ranges and its trend
    held_out: list[Tree]  # that tree, with planes that were fitted without each block of the samples
    firsts: Integers  # the first sample of each block


def affordable_samples(inputs: int, outputs: int) -> int:
    """So that the table of their products takes 32 MB."""
    return max(2**10, min(constants.RESPONSE_SAMPLES, 2**22 // ((2 + inputs) * (1 + inputs + outputs))))


def sizes_of(extremes: Floats) -> Floats:
    """Each channel's range, and then the calendar's. That of a constant is well above its rounding error."""
    ranges = np.maximum(np.ptp(extremes, axis=0), 1e-4 * abs(extremes).max(axis=0) + 1e-20)
    return np.asarray(np.r_[ranges, CALENDAR_RANGES])


def _boxes(inputs: Floats, leaves: list[Integers], ranges: Floats) -> Floats:
    """Each leaf's range of inputs. The outermost samples are too few to trust, so they lie outside."""
    boxes = np.array([[inputs[rows].min(axis=0), inputs[rows].max(axis=0)] for rows in leaves])
    low, high = np.quantile(inputs, [constants.PRECISION, 1 - constants.PRECISION], axis=0)
    low = np.minimum(low, inputs.min(axis=0) + constants.BRIEF * ranges)
    high = np.maximum(high, inputs.max(axis=0) - constants.BRIEF * ranges)
    # A little slack, as new samples also fall into the spaces between the boxes.
    return np.asarray(boxes.clip(low, high).swapaxes(1, 2) + constants.PRECISION * np.outer(ranges, [-1, 1]))


def grow_tree(
    lines: Floats,
    inputs: Sequence[int],
    outputs: Sequence[int],
    sizes: Floats,
    guiding: np.ndarray | None = None,
    trend: Floats | None = None,
) -> Grown:
    """`lines` lack no value and are in time order, and `sizes` holds the range of each.

    Only the `guiding` outputs decide the splits. The slopes of `trend` stand where the samples tell none.
    """
    x, y = lines[list(inputs)].T, lines[list(outputs)].T
    ranges, sizes = sizes[list(inputs)], sizes[list(outputs)]
    origin, level = x.mean(axis=0), np.median(y, axis=0)
    # No sensor is more precise than this, of its reading, or near zero of a part of its range.
    least = constants.PRECISION * np.clip(abs(y) / sizes, 1 / constants.FAR, 1)
    blocks = np.arange(len(x)) * constants.FOLDS // len(x)
    guiding = np.ones(len(sizes), bool) if guiding is None or not guiding.any() else guiding
    grower = Grower((x - origin) / ranges, (y - level) / sizes, least, blocks, guiding)
    prior = np.zeros((1 + len(ranges), len(sizes)))
    prior[1:] = 0 if trend is None else (trend * ranges).T / sizes
    root, overall = grower.grow(prior)

    def unscaled(planes: Floats, offset: Floats | float) -> tuple[Floats, Floats]:
        slopes = (planes[..., 1:, :] * sizes).swapaxes(-1, -2) / ranges
        return offset + planes[..., 0, :] * sizes - slopes @ origin, slopes

    leaves, forks = leaves_of(root), forks_of(root)
    along = forks[:, 0].astype(int)
    forks[:, 1] = origin[along] + forks[:, 1] * ranges[along]
    boxes = _boxes(x, [each.rows for each in leaves], ranges)
    scatters, floors = map(np.array, zip(*map(grower.scatter, leaves), strict=True))
    scatter, scatter_slopes = unscaled(scatters, 0.0)

    def tree(planes: Floats) -> Tree:
        intercepts, slopes = unscaled(planes, level)
        table = np.dstack([intercepts, scatter, floors * sizes, slopes, scatter_slopes])
        return Tree(forks=forks, boxes=boxes, planes=table)

    unknown = np.zeros(len(sizes))
    response = Response(
        inputs=tuple(inputs),
        outputs=tuple(outputs),
        ranges=ranges,
        trees=(tree(np.array([each.plane for each in leaves])),),
        knees=unknown,
        reaches=unknown,
        scatters=unknown,
        trend=unscaled(overall, 0.0)[1],
    )
    held_out = [tree(planes) for planes in np.array([each.held_out for each in leaves]).swapaxes(0, 1)]
    return Grown(response, held_out, np.searchsorted(blocks, np.arange(constants.FOLDS)))


def pruned(tree: Tree, response: Response, means: Floats, sizes: Floats) -> Tree:
    """With simpler planes for the outputs that `response` says are not fully explained."""
    planes, inputs = tree.planes.copy(), len(response.inputs)
    level, scatter = np.r_[0, 3 : 3 + inputs], np.r_[1, 2, 3 + inputs : 3 + 2 * inputs]
    for o, channel in enumerate(response.outputs):
        own = planes[:, o]
        if channel in response.vibrating:
            if channel not in response.following:
                own[:, level] = np.r_[means[o], np.zeros(inputs)]
        elif channel not in response.driven:  # Its residual is the channel itself.
            own[:, level], own[:, scatter] = 0.0, np.r_[1.0, 1.0, np.zeros(inputs)]
        elif channel not in response.explained and not response.calendar:
            # It seems precise in some leaves only by chance. One scatter also keeps its relations linear.
            own[:, scatter] = np.r_[response.scatters[o], response.scatters[o], np.zeros(inputs)]
        elif channel not in response.explained:  # It must stay sharp where the calendar has it at rest.
            middle = own[:, 0] + np.vecdot(own[:, level[1:]], tree.boxes.mean(axis=2))
            least = constants.BRIEF * np.clip(abs(middle), sizes[o] / constants.FAR, sizes[o])
            own[:, 2] = np.maximum(own[:, 2], least)
    return msgspec.structs.replace(tree, planes=planes)
