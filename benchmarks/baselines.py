"""The MMD of a window as one would write it without streamdet, and the bare loop that bounds ours."""

import functools

import numpy as np
from scipy.spatial.distance import cdist

from benchmarks.timing import in_turn
from streamdet.engine.layout import aligned


def plain_scipy(reference, bandwidth):
    """float64 `cdist` and `exp`, with the reference's own sum cached."""

    def mean_kernel(a, b):
        return np.exp(-cdist(a, b, "sqeuclidean") / (2 * bandwidth**2)).mean()

    own = np.mean([mean_kernel(part, reference) for part in np.split(reference, 10)])
    return lambda window: np.sqrt(
        max(0, mean_kernel(window, window) + own - 2 * mean_kernel(window, reference))
    )


def tuned_numpy(reference, bandwidth, size):
    """float32: one matrix product, which includes the squared norms, and `exp` into a reused buffer."""
    count, dims = reference.shape
    left, right = np.ones((size, dims + 2), np.float32), np.ones((dims + 2, count + size), np.float32)
    scaled = reference / bandwidth
    right[:dims, :count], right[dims, :count] = scaled.T, -0.5 * (scaled**2).sum(axis=1)
    weights = np.float32(np.r_[np.full(count, -2 / count), np.full(size, 1 / size)] / size)
    own = np.mean([np.exp(-cdist(part, scaled, "sqeuclidean") / 2).mean() for part in np.split(scaled, 10)])
    values = np.empty((size, count + size), np.float32)

    def distance(window):
        left[:, :dims] = window / bandwidth
        right[:dims, count:] = left[:, :dims].T
        left[:, dims + 1] = right[dims, count:] = -0.5 * np.einsum("ij,ij->i", left[:, :dims], left[:, :dims])
        np.exp(np.matmul(left, right, out=values), out=values)
        return np.sqrt(max(0, own + float((values @ weights).sum())))

    return distance


@functools.cache
def bare_time(dims):
    """The least time for one kernel value: the same arithmetic in a loop of its own, within the cache."""
    import numba

    from streamdet.compiling import compiler
    from streamdet.compiling.elementary import scaled_exp2
    from streamdet.compiling.simd import LANES, across, as_values, fma, registers, rows_at_once, splat

    compiler.register_all()
    count = max(4, 128 // (dims + 1))

    @numba.njit
    def loop(x, points):
        result, blocks = 0.0, as_values(points, (count, dims + 1), LANES)
        sums, exponents = registers(), registers()
        for r in range(rows_at_once()):
            sums[r] = splat(0.0)
        for i in range(0, len(x), rows_at_once()):
            for at in range(count):
                for r in range(rows_at_once()):
                    exponents[r] = splat(x[i + r, dims])
                for c in range(dims):
                    for r in range(rows_at_once()):
                        exponents[r] = fma(x[i + r, c], blocks[at, c], exponents[r])
                for r in range(rows_at_once()):
                    sums[r] = fma(scaled_exp2(exponents[r]), blocks[at, dims], sums[r])
        for r in range(rows_at_once()):
            result += across(sums[r])
        return result

    random = np.random.default_rng(0)
    x, points = random.random((2000, dims + 1), np.float32), aligned(count * (dims + 1) * LANES, np.float32)
    points[:] = random.normal(size=len(points)) / dims
    return in_turn(lambda: loop(x, points), rounds=25)[0] / (len(x) * count * LANES)
