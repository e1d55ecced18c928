"""The MMD of a window as one would write it without streamdet, and the bare loop that bounds ours."""

import numpy as np
from scipy.spatial.distance import cdist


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


def bare_loop(rows, count):
    """The same arithmetic for three channels alone: no window, slots or loop over channels."""
    import numba

    from streamdet.jit import compiler
    from streamdet.simd import LANES, across, as_values, fma, splat
    from streamdet.simd.functions import scaled_exp2

    compiler.register_all()

    @numba.njit
    def loop(x, points):
        result, blocks = 0.0, as_values(points, (len(points) // (4 * LANES), 4), LANES)
        for i in range(len(x)):
            sums, x0, x1, x2 = splat(0.0), splat(x[i, 0]), splat(x[i, 1]), splat(x[i, 2])
            half = splat((x[i, 0] ** 2 + x[i, 1] ** 2 + x[i, 2] ** 2) / 2)
            for at in range(len(blocks)):
                value = fma(x2, blocks[at, 2], fma(x1, blocks[at, 1], fma(x0, blocks[at, 0], half)))
                sums = fma(scaled_exp2(value), blocks[at, 3], sums)
            result += across(sums)
        return result

    random = np.random.default_rng(0)
    count = -(-count // LANES) * LANES
    block = random.normal(size=4 * count + 16).astype(np.float32)
    start = -block.ctypes.data % 64 // 4
    x, points = random.normal(size=(rows, 3)).astype(np.float32), block[start : start + 4 * count]
    return (lambda: loop(x, points)), rows * count
