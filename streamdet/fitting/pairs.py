"""The two classes' rows in one view, and the programs that a two-class test can be trained by."""

from typing import Any

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.errors import FitError
from streamdet.fitting.compression import compress
from streamdet.fitting.options import Options
from streamdet.fitting.scoring import distance, early_against_late, reference
from streamdet.kernels import kernel_named
from streamdet.methods.base import Report, Trained


class Overlap(FitError):
    """The two balls of a view overlap."""

    def __init__(self, radii: tuple[float, float], separation: float, slack: float, measure: str) -> None:
        self.largest = (separation - slack) / 2
        remedy = f"give a radius below {self.largest:.4g}"
        if self.largest <= 0:
            remedy = "the recordings look alike: check them, try other features, or fit without the fault"
        super().__init__(
            f"the balls of the two classes overlap: their radii, {radii[0]:.4g} and {radii[1]:.4g}, "
            f"reach across the {measure} of {separation:.4g} between them; {remedy}"
        )


class Pair(msgspec.Struct, frozen=True, kw_only=True):
    """What `methods.base.Problem` describes. The rows are in units of the bandwidth."""

    points: tuple[Floats, Floats]
    sampled: tuple[bool, bool]
    size: int  # the most points kept of each class
    bandwidth: float
    radii: tuple[float, float] | None
    support: Floats | int | None
    thorough: bool  # whether to work out what only the report needs
    options: Options

    def _radii(self, error: float, separation: float, drift: float, measure: str) -> tuple[float, float]:
        """The radii with the cost of compression added. Automatic ones leave half the separation free."""
        if self.radii is None:
            radius = min(max(drift, separation / 20) + error, separation / 4)
            radii = radius, radius
        else:
            radii = self.radii[0] + error, self.radii[1] + error
        if sum(radii) >= separation or separation < 1e-6:
            raise Overlap(radii, separation, separation if separation < 1e-6 else 2 * error, measure)
        return radii

    def balls(self, exact: bool = False) -> Trained:
        kernel, error = self.options.kernel, 0.0
        if exact:
            counted = (np.unique(points, axis=0, return_counts=True) for points in self.points)
            balls = [reference(kernel, symbols, counts / counts.sum()) for symbols, counts in counted]
        else:
            kept = [
                compress(*each, self.size, self.options)
                for each in zip(self.points, self.sampled, strict=True)
            ]
            balls, error = [ball for ball, _ in kept], max(cost for _, cost in kept)
        separation = distance(kernel, *balls)
        drift = (
            max(early_against_late(kernel, points) for points in self.points) if self.radii is None else 0.0
        )
        radii = self._radii(error, separation, drift, "MMD")
        normal, fault = (
            msgspec.structs.replace(ball, radius=r) for ball, r in zip(balls, radii, strict=True)
        )
        return (normal, fault), {"separation": separation, "radius": radii, "compression_error": error}

    def least_favourable(self, exact: bool = False) -> tuple[Any, Report]:
        from streamdet.fitting import programs

        (normal, fault), report = self.balls(exact)
        support = self.support
        if isinstance(support, int):
            support = programs.random_support(normal.points, fault.points, support, self.options.seed)
        classes = normal.points, normal.values, fault.points, fault.values
        problem = kernel_named(self.options.kernel), *classes, report["radius"], support
        pair = programs.least_favourable(*problem, self.options.prior)
        report["risk"] = pair.risk
        if self.thorough:
            report["miss_exponent"] = programs.miss_exponent(*problem)
        return pair, report

    def robust_detector(self) -> tuple[Any, Report]:
        from streamdet.fitting import programs

        normal, fault = (
            programs.quantise(p * self.bandwidth, self.size, self.options.seed) for p in self.points
        )
        classes = normal.centres, normal.weights, fault.centres, fault.weights
        separation, error = programs.distance(*classes), max(normal.cost, fault.cost)
        radii = self._radii(error, separation, separation / 8, "Wasserstein distance")
        found = programs.robust_detector(*classes, radii, self.options.loss)
        figures = {"separation": separation, "radius": radii, "compression_error": error}
        return found, figures | {"risk": found.risk, "loss": self.options.loss}
