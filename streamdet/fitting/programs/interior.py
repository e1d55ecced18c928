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

from streamdet.arrays import Floats
from streamdet.fitting.programs import cone, normal
from streamdet.fitting.programs.balls import Balls, pull_inside

_MAX_ITERATIONS = 80
_SIDES = np.array([[1.0], [-1.0]])


class Game(msgspec.Struct, frozen=True):
    losses: Callable[[Floats], tuple[Floats, Floats, Floats]]
    """Both convex losses at t, their slopes (of opposite signs) and their curvatures: a row a class."""
    limit: float
    """The tester plays 0 ≤ t ≤ limit."""
    opening: Callable[[Floats], Floats]
    """A sensible t, strictly within its limits, against a pair."""
    value: Callable[[Floats], float]
    """What the tester pays after the best reply to a pair."""


class Iterate(NamedTuple):
    """All variables, or a step in them. Neighbouring fields are complementary: their products go to zero."""

    pair: Floats
    slack: Floats
    """How far each loss lies below its majorant, level + features @ witness."""
    room: Floats
    """t and limit − t."""
    pressure: Floats
    """The multipliers of those two limits."""
    offset: Floats
    """The radius, then the centre less the mean feature: a point of the cone for each class."""
    witness: Floats
    """A bound on the witness's norm, then the witness."""
    level: Floats

    def moved(self, step: "Iterate", length: float) -> "Iterate":
        return Iterate(*(now + length * change for now, change in zip(self, step, strict=True)))

    def complementarity(self) -> float:
        products = np.vdot(self.pair, self.slack) + np.vdot(self.room, self.pressure)
        return float(products + np.vdot(self.offset, self.witness))

    def longest(self, step: "Iterate") -> float:
        """The longest multiple of `step` that keeps every variable in its cone."""
        rates = [float((-change / now).max()) for now, change in zip(self[:4], step[:4], strict=True)]
        rates += map(cone.shrinkage, [*self.offset, *self.witness], [*step.offset, *step.witness])
        return 1 / max(*rates, 1e-9)


def iterates(balls: Balls, game: Game, method: normal.Method) -> Iterator[Iterate]:
    """Ever better iterates, until rounding allows no more. The caller judges them and stops."""
    # Against thousands of linear constraints, a cone of weight one would be pressed to its boundary early.
    weight = max(1.0, 0.3 * len(balls.support))
    now = _start(balls, game, weight)
    for _ in range(_MAX_ITERATIONS):
        try:
            with np.errstate(over="raise", invalid="raise", divide="raise", under="ignore"):
                now = _advance(_Newton(balls, game, now, method), now, weight)
        except FloatingPointError:
            return
        yield now


def _advance(newton: "_Newton", now: Iterate, weight: float) -> Iterate:
    """One predictor-corrector step, or a step back to the central path when that one is blocked."""
    still = Iterate(*(np.zeros_like(field) for field in now))
    total = now.complementarity()
    mean = total / (now.pair.size + now.room.size + 2 * weight)
    guess = newton.step(0.0, weight, still)
    progress = now.moved(guess, min(1.0, now.longest(guess))).complementarity() / total
    target = min(max(progress**2, 1e-3), 1.0) * mean
    step = newton.step(target, weight, guess)
    length = _safe_length(now, step)
    if length < 0.1:
        step = newton.step(mean / 2, weight, still)
        length = _safe_length(now, step)
    return now.moved(step, length)


def _safe_length(now: Iterate, step: Iterate) -> float:
    length = min(1.0, 0.98 * now.longest(step))
    for _ in range(10):
        offsets, witnesses = now.offset + length * step.offset, now.witness + length * step.witness
        if min(map(cone.centrality, offsets, witnesses)) >= 0.3:
            break
        length *= 0.85
    return length


def _start(balls: Balls, game: Game, weight: float) -> Iterate:
    size = len(balls.support)
    pair = (pull_inside(balls, np.ones((2, size))) + balls.anchors) / 2
    t = game.opening(pair)
    losses = game.losses(t)[0]
    level = losses.max(axis=1) + np.maximum(np.ptp(losses, axis=1), 1.0)
    slack = level[:, None] - losses
    mean = float(np.mean(pair * slack))
    room = np.array([t, game.limit - t])
    offset = np.column_stack([balls.radii, balls.centres - pair @ balls.features])
    witness = np.zeros_like(offset)
    witness[:, 0] = weight * mean / balls.radii
    return Iterate(pair, slack, room, mean / room, offset, witness, level)


class _Newton:
    """The optimality conditions, linearised at one iterate and factored."""

    def __init__(self, balls: Balls, game: Game, now: Iterate, method: normal.Method) -> None:
        self._balls, self._now = balls, now
        losses, self._slopes, curvatures = game.losses(now.room[0])
        self._scalings = [cone.Scaling(*each) for each in zip(now.offset, now.witness, strict=True)]
        self._excess = now.level[:, None] + now.witness[:, 1:] @ balls.features.T - losses - now.slack
        self._tilt = (now.pair * self._slopes - _SIDES * now.pressure).sum(axis=0)
        self._shortfall = np.column_stack(
            [balls.centres - now.pair @ balls.features - now.offset[:, 1:], 1 - now.pair.sum(axis=1)]
        )
        self._ease = now.pair / now.slack
        stiffness = (now.pair * curvatures + now.pressure / now.room).sum(axis=0)
        pulls = self._ease * self._slopes
        self._stiffness = stiffness + (pulls * self._slopes).sum(axis=0)
        # These forms are free of cancellation.
        response = normal.Response(
            own=self._ease * (stiffness + (pulls * self._slopes)[::-1]) / self._stiffness,
            cross=-pulls[0] * pulls[1] / self._stiffness,
            determinant=self._ease.prod(axis=0) * stiffness / self._stiffness,
        )
        self._solve = method(balls, self._scalings, response)

    def step(self, target: float, weight: float, guess: Iterate) -> Iterate:
        """The step to complementary products of `target`, with Mehrotra's correction from `guess`."""
        now, features = self._now, self._balls.features
        aims = [
            scaling.aim(weight * target, offset, witness)
            for scaling, offset, witness in zip(self._scalings, guess.offset, guess.witness, strict=True)
        ]
        pair = (target - guess.pair * guess.slack) / now.slack - now.pair - self._ease * self._excess
        pressure = (target - guess.room * guess.pressure) / now.room - now.pressure
        t = -(self._tilt + (self._slopes * pair - _SIDES * pressure).sum(axis=0)) / self._stiffness
        pair += self._ease * self._slopes * t
        dual = np.zeros_like(self._shortfall)
        # The second pass wins back digits lost near the optimum, which a mere prediction can spare.
        for _ in range(2 if target else 1):
            right = np.column_stack([pair @ features, pair.sum(axis=1)]) - self._shortfall
            right[:, :-1] += list(map(cone.Scaling.primal_step, self._scalings, aims, dual[:, :-1]))
            change, shift = self._solve(right)
            pair -= shift
            dual += change
        majorant = dual[:, :-1] @ features.T + dual[:, -1:]
        t += (self._ease * self._slopes * majorant).sum(axis=0) / self._stiffness
        room = _SIDES * t
        return Iterate(
            pair,
            majorant - self._slopes * t + self._excess,
            room,
            pressure - now.pressure / now.room * room,
            np.column_stack([np.zeros(2), self._shortfall[:, :-1] - pair @ features]),
            np.array(list(map(cone.Scaling.dual_step, self._scalings, aims, dual[:, :-1]))),
            dual[:, -1],
        )
