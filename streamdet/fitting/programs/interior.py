"""A primal-dual interior-point method for a game over two MMD balls.

Nature picks p0 and p1 from the balls and the tester picks a number t_j at each support point. The tester pays
Σ p0_j·loss0(t_j) + p1_j·loss1(t_j). The minimax risk and the miss exponent are both values of such a game.

A general solver treats the two dense cones as a sparse matrix. Here all that belongs to one support point is
eliminated in closed form, which leaves one dense factorisation an iteration.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import msgspec
import numpy as np

from streamdet.common.arrays import Floats
from streamdet.fitting.programs import cone, kkt
from streamdet.fitting.programs.embedding import Balls, make_feasible

_MAX_ITERATIONS = 80
# The sign with which t enters its lower and its upper bound.
_BOUND_SIGNS = np.array([[1.0], [-1.0]])


class Game(msgspec.Struct, frozen=True):
    losses: Callable[[Floats], tuple[Floats, Floats, Floats]]
    """Both convex losses at t, their slopes (of opposite signs) and their curvatures: a row a class."""
    limit: float
    """The tester plays 0 ≤ t ≤ limit."""
    starting_point: Callable[[Floats], Floats]
    """A first t, strictly within its limits, against a pair."""
    value: Callable[[Floats], float]
    """What the tester pays after the best reply to a pair."""


class Iterate(NamedTuple):
    """All variables, or a step in them. Neighbouring fields are complementary: their products go to zero."""

    pair: Floats
    slack: Floats
    """How far each loss lies below its majorant, level + features @ witness."""
    bound_slack: Floats
    """The slacks of 0 ≤ t ≤ limit: t and limit − t."""
    bound_dual: Floats
    """The dual variables of those two bounds."""
    offset: Floats
    """The radius, then the centre less the mean feature: a point of the cone for each class."""
    witness: Floats
    """A bound on the witness's norm, then the witness."""
    level: Floats
    """The constant term of each majorant."""

    def moved(self, step: "Iterate", length: float) -> "Iterate":
        return Iterate(*(now + length * change for now, change in zip(self, step, strict=True)))

    def complementarity(self) -> float:
        products = np.vdot(self.pair, self.slack) + np.vdot(self.bound_slack, self.bound_dual)
        return float(products + np.vdot(self.offset, self.witness))

    def longest_step(self, step: "Iterate") -> float:
        """The longest multiple of `step` that keeps every variable in its cone."""
        positive = ("pair", "slack", "bound_slack", "bound_dual")
        rates = [float((-getattr(step, name) / getattr(self, name)).max()) for name in positive]
        rates += map(cone.inverse_step_limit, [*self.offset, *self.witness], [*step.offset, *step.witness])
        return 1 / max(*rates, 1e-9)


def iterates(balls: Balls, game: Game, factorise: kkt.Factoriser) -> Iterator[Iterate]:
    """Ever better iterates, until rounding allows no more. The caller judges them and stops."""
    # Against thousands of linear constraints, a cone of weight one would be pressed to its boundary early.
    cone_weight = max(1.0, 0.3 * len(balls.support))
    now = _start(balls, game, cone_weight)
    for _ in range(_MAX_ITERATIONS):
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise", under="ignore"):
                now = _advance(_NewtonSystem(balls, game, now, factorise), now, cone_weight)
        except FloatingPointError:
            return
        yield now


def _advance(newton: "_NewtonSystem", now: Iterate, cone_weight: float) -> Iterate:
    """One predictor-corrector step, or a step back to the central path when that one is blocked."""
    no_step = Iterate(*(np.zeros_like(field) for field in now))
    total = now.complementarity()
    mean = total / (now.pair.size + now.bound_slack.size + 2 * cone_weight)
    predictor = newton.step(0.0, cone_weight, no_step)
    progress = now.moved(predictor, min(1.0, now.longest_step(predictor))).complementarity() / total
    target = min(max(progress**2, 1e-3), 1.0) * mean
    step = newton.step(target, cone_weight, predictor)
    length = _safe_length(now, step)
    if length < 0.1:
        step = newton.step(mean / 2, cone_weight, no_step)
        length = _safe_length(now, step)
    return now.moved(step, length)


def _safe_length(now: Iterate, step: Iterate) -> float:
    length = min(1.0, 0.98 * now.longest_step(step))
    for _ in range(10):
        offsets, witnesses = now.offset + length * step.offset, now.witness + length * step.witness
        if min(map(cone.centrality, offsets, witnesses)) >= 0.3:
            break
        length *= 0.85
    return length


def _start(balls: Balls, game: Game, cone_weight: float) -> Iterate:
    size = len(balls.support)
    pair = (make_feasible(balls, np.ones((2, size))) + balls.nearest) / 2
    t = game.starting_point(pair)
    losses = game.losses(t)[0]
    level = losses.max(axis=1) + np.maximum(np.ptp(losses, axis=1), 1.0)
    slack = level[:, None] - losses
    mean = float(np.mean(pair * slack))
    bound_slack = np.array([t, game.limit - t])
    offset = np.column_stack([balls.radii, balls.centres - pair @ balls.features])
    witness = np.zeros_like(offset)
    witness[:, 0] = cone_weight * mean / balls.radii
    return Iterate(pair, slack, bound_slack, mean / bound_slack, offset, witness, level)


class _NewtonSystem:
    """The optimality conditions, linearised at one iterate and factored."""

    def __init__(self, balls: Balls, game: Game, now: Iterate, factorise: kkt.Factoriser) -> None:
        self._balls, self._now = balls, now
        losses, self._slopes, curvatures = game.losses(now.bound_slack[0])
        self._scalings = [cone.ConeScaling(*each) for each in zip(now.offset, now.witness, strict=True)]
        self._majorant_residual = (
            now.level[:, None] + now.witness[:, 1:] @ balls.features.T - losses - now.slack
        )
        self._dual_residual = (now.pair * self._slopes - _BOUND_SIGNS * now.bound_dual).sum(axis=0)
        self._primal_residual = np.column_stack(
            [balls.centres - now.pair @ balls.features - now.offset[:, 1:], 1 - now.pair.sum(axis=1)]
        )
        # Eliminate t and the slacks point by point, which leaves a 2 × 2 block at each.
        self._pair_over_slack = now.pair / now.slack
        barrier_hessian = (now.pair * curvatures + now.bound_dual / now.bound_slack).sum(axis=0)
        scaled_slopes = self._pair_over_slack * self._slopes
        self._hessian = barrier_hessian + (scaled_slopes * self._slopes).sum(axis=0)
        # Written as sums of positive terms, so that no digits cancel.
        blocks = kkt.PointBlocks(
            diagonal=self._pair_over_slack
            * (barrier_hessian + (scaled_slopes * self._slopes)[::-1])
            / self._hessian,
            off_diagonal=-scaled_slopes[0] * scaled_slopes[1] / self._hessian,
            determinant=self._pair_over_slack.prod(axis=0) * barrier_hessian / self._hessian,
        )
        self._solve = factorise(balls, self._scalings, blocks)

    def step(self, target: float, cone_weight: float, predictor: Iterate) -> Iterate:
        """The step to complementary products of `target`, with Mehrotra's correction from `predictor`."""
        now, features = self._now, self._balls.features
        cone_sides = [
            scaling.right_side(cone_weight * target, offset, witness)
            for scaling, offset, witness in zip(
                self._scalings, predictor.offset, predictor.witness, strict=True
            )
        ]
        pair = (
            (target - predictor.pair * predictor.slack) / now.slack
            - now.pair
            - self._pair_over_slack * self._majorant_residual
        )
        bound_dual = (
            target - predictor.bound_slack * predictor.bound_dual
        ) / now.bound_slack - now.bound_dual
        t = (
            -(self._dual_residual + (self._slopes * pair - _BOUND_SIGNS * bound_dual).sum(axis=0))
            / self._hessian
        )
        pair += self._pair_over_slack * self._slopes * t
        dual = np.zeros_like(self._primal_residual)
        # The second pass wins back digits lost near the optimum, which a mere prediction can spare.
        for _ in range(2 if target else 1):
            right = np.column_stack([pair @ features, pair.sum(axis=1)]) - self._primal_residual
            right[:, :-1] += list(map(cone.ConeScaling.primal_step, self._scalings, cone_sides, dual[:, :-1]))
            change, pair_change = self._solve(right)
            pair -= pair_change
            dual += change
        majorant = dual[:, :-1] @ features.T + dual[:, -1:]
        t += (self._pair_over_slack * self._slopes * majorant).sum(axis=0) / self._hessian
        bound_slack = _BOUND_SIGNS * t
        return Iterate(
            pair,
            majorant - self._slopes * t + self._majorant_residual,
            bound_slack,
            bound_dual - now.bound_dual / now.bound_slack * bound_slack,
            np.column_stack([np.zeros(2), self._primal_residual[:, :-1] - pair @ features]),
            np.array(list(map(cone.ConeScaling.dual_step, self._scalings, cone_sides, dual[:, :-1]))),
            dual[:, -1],
        )
