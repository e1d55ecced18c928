"""Compiled twins of the NumPy calls that features make. Importing this makes compiled code use them."""

from typing import Any

from numba import uintp

from streamdet import features
from streamdet.features import bands, base
from streamdet.kernels.compiled import twin

_ANY_ORDER = {"reassoc", "contract"}  # Lets sums vectorise, and still keeps NaN and infinity apart.


@twin(base.dot, fastmath=_ANY_ORDER)
def _dot(a: Any, b: Any) -> float:
    product = 0.0
    for i in range(len(a)):
        product += a[i] * b[i]
    return product


@twin(base.mean, fastmath=_ANY_ORDER)
def _mean(values: Any) -> float:
    total = 0.0
    for i in range(len(values)):
        total += values[i]
    return total / len(values)


@twin(bands.fourier)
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


@twin(features.plugin_row)
def _plugin_row(code: int, frame: Any, out: Any) -> None:
    """Never reached: a model with a plugin runs uncompiled."""
