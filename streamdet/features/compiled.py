"""Compiled twins of the NumPy calls that features make. Importing this makes compiled code use them."""

from typing import Any

from numba import uintp

from streamdet import features
from streamdet.features import bands, base, rhythm
from streamdet.jit import jitable, switch
from streamdet.kernels.compiled import twin
from streamdet.kernels.lanes import OCTET, accumulate, add, fma, load, mul, octet, total

_built_in = switch([features.FEATURES[name].describe for name in features.BUILT_IN])


@twin(base.dot, forceinline=True)
def _dot(a: Any, b: Any) -> float:
    """Frames are short, and LLVM's own vector loop would leave most of one to its scalar remainder."""
    products, at = octet(0.0), 0
    while at + OCTET <= len(a):
        products = fma(load(a, at), load(b, at), products)
        at += OCTET
    rest = 0.0
    for i in range(len(a) % OCTET):
        rest += a[uintp(at + i)] * b[uintp(at + i)]
    return total(products) + rest  # type: ignore[no-any-return]


@twin(rhythm.lagged_sum, forceinline=True)
def _lagged_sum(frame: Any, lag: int) -> float:
    """The channels share one vector of sums, so that it is added up only once."""
    products, rest, count = octet(0.0), 0.0, frame.shape[1] - lag
    for c in range(len(frame)):
        line, at = frame[c], 0
        while at + OCTET <= count:
            products = fma(load(line, at + lag), load(line, at), products)
            at += OCTET
        own = 0.0
        for i in range(count % OCTET):
            own += line[uintp(at + i + lag)] * line[uintp(at + i)]
        rest += own
    return total(products) + rest  # type: ignore[no-any-return]


@twin(base.mean, forceinline=True)
def _mean(values: Any) -> float:
    sums, at = octet(0.0), 0
    while at + OCTET <= len(values):
        sums = add(load(values, at), sums)
        at += OCTET
    rest = 0.0
    for i in range(len(values) % OCTET):
        rest += values[uintp(at + i)]
    return (total(sums) + rest) / len(values)  # type: ignore[no-any-return]


@twin(bands.power_spectrum)
def _power_spectrum(line: Any, size: int, constants: Any, work: Any) -> None:
    if size > bands.DIRECT_SIZE:
        real, imaginary = work[:size], work[size:]
        _fourier(line, constants, real, imaginary)
        for k in range(size // 2):
            work[k] = real[k + 1] ** 2 + imaginary[k + 1] ** 2
        return
    at = 0
    for first in range(0, size // 2, 2 * OCTET):
        a = b = c = d = octet(0.0)
        for t in range(len(line)):
            a, b = fma(line[t], load(constants, at), a), fma(line[t], load(constants, at + OCTET), b)
            c = fma(line[t], load(constants, at + 2 * OCTET), c)
            d = fma(line[t], load(constants, at + 3 * OCTET), d)
            at += 4 * OCTET
        for k in range(2 * OCTET):
            work[uintp(first + k)] = 0.0
        accumulate(work, first, fma(a, a, mul(c, c)))
        accumulate(work, first + OCTET, fma(b, b, mul(d, d)))


@jitable
def _fourier(line: Any, constants: Any, real: Any, imaginary: Any) -> None:
    """Radix 2, decimating in time. Unsigned indices spare numba's check for negative ones."""
    size = len(real)
    cosines, sines, order = constants[: size - 1], constants[size - 1 :], constants[2 * size - 2 :]
    for i in range(size):
        source = uintp(order[i])
        real[i] = line[source] if source < len(line) else 0.0
        imaginary[i] = 0.0
    half = 1
    while half < size:
        start = 0
        while start < size:
            for j in range(half):
                low, high, turn = uintp(start + j), uintp(start + j + half), uintp(half - 1 + j)
                a = real[high] * cosines[turn] - imaginary[high] * sines[turn]
                b = real[high] * sines[turn] + imaginary[high] * cosines[turn]
                real[high], imaginary[high] = real[low] - a, imaginary[low] - b
                real[low], imaginary[low] = real[low] + a, imaginary[low] + b
            start += 2 * half
        half *= 2


@twin(features.describe, forceinline=True)
def _describe(code: int, frame: Any, table: Any, work: Any, out: Any) -> None:
    _built_in(code, frame, table, work, out)
