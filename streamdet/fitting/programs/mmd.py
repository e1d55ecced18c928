"""Least favourable distributions over MMD balls, the minimax test on their support, and the miss exponent.

After Z. Sun and S. Zou, "Kernel Robust Hypothesis Testing".
"""

import msgspec
import numpy as np
from scipy.special import rel_entr

from streamdet.common.arrays import Floats
from streamdet.errors import FitError, InputError
from streamdet.fitting.programs.embedding import Balls, Gram, make_balls, make_feasible, worst_case
from streamdet.fitting.programs.interior import Game, iterates
from streamdet.fitting.programs.kkt import Factoriser, factorisers

_GAP_ACCEPTED = 1e-6


class LeastFavourable(msgspec.Struct, frozen=True):
    """The hardest pair of distributions in two MMD balls, and the best test against all pairs."""

    support: Floats
    p0: Floats
    p1: Floats
    phi: Floats
    """The probability with which the minimax test says H1 at each support point."""
    risk: float
    """The error probability of `phi` on one sample is at most this, over both balls on the support."""
    gap: float
    """No test has an error below `risk − gap` against `p0` and `p1`."""


class _Solution(msgspec.Struct, frozen=True):
    pair: Floats
    strategy: Floats
    lower: float
    upper: float

    @property
    def gap(self) -> float:
        return abs(self.upper - self.lower) / max(1.0, abs(self.upper))


def least_favourable(
    gram: Gram,
    x0: Floats,
    w0: Floats,
    x1: Floats,
    w1: Floats,
    radii: tuple[float, float],
    support: Floats | None = None,
    prior: float = 0.5,
) -> LeastFavourable:
    """Maximise Σ min((1 − prior)·p0, prior·p1) over the balls around the weighted points of two classes.

    `prior` is the probability of class 1. The support defaults to the points of both classes, and is returned
    with duplicates merged. Overlapping balls give the risk of guessing. Radii below 1e-6 count as 1e-6.
    Raises FitError when a ball has no distribution on the support, or the result cannot be certified.

    >>> def gram(a, b):
    ...     return np.exp(-((a - b.T) ** 2) / 2)
    >>> one = np.ones(1)
    >>> pair = least_favourable(gram, np.array([[0.0]]), one, np.array([[9.0]]), one, (0.2, 0.2))
    >>> round(pair.risk, 4), pair.phi.round(4).tolist()
    (0.1414, [0.0, 1.0])
    """
    if not 0 < prior < 1:
        raise InputError(f"the prior must lie strictly between 0 and 1, not {prior}")
    balls = make_balls(gram, (x0, w0, x1, w1), radii, support)
    priors = np.array([[1 - prior], [prior]])

    def errors(phi: Floats) -> tuple[Floats, Floats, Floats]:
        slopes = np.repeat(priors * [[1], [-1]], len(phi), axis=1)
        return priors * [phi, 1 - phi], slopes, np.zeros_like(slopes)

    game = Game(
        losses=errors,
        limit=1.0,
        starting_point=lambda pair: np.full(pair.shape[1], 0.5),
        value=lambda pair: float((priors * pair).min(axis=0).sum()),
    )
    best = _solve(balls, game, "least favourable distributions")
    p0, p1 = best.pair
    return LeastFavourable(balls.support, p0, p1, np.clip(best.strategy, 0, 1), best.upper, best.gap)


def miss_exponent(
    gram: Gram,
    x0: Floats,
    w0: Floats,
    x1: Floats,
    w1: Floats,
    radii: tuple[float, float],
    support: Floats | None = None,
) -> float:
    """The least KL(p0‖p1) over the two balls, in nats: no test's misses fall faster than exp(−n·this).

    The arguments and errors are those of `least_favourable`. Overlapping balls give 0.
    """

    # −KL(p0‖p1) is the least Σ −p0·ln t + p1·(t − 1), reached at the likelihood ratio t = p0/p1.
    def losses(t: Floats) -> tuple[Floats, Floats, Floats]:
        slopes = np.array([-1 / t, np.ones_like(t)])
        curvatures = np.array([t**-2, np.zeros_like(t)])
        return np.array([-np.log(t), t - 1]), slopes, curvatures

    game = Game(
        losses=losses,
        limit=1e15,
        starting_point=lambda pair: np.clip(pair[0] / pair[1], 1e-12, 1e12),
        value=lambda pair: -float(rel_entr(*pair).sum()),
    )
    balls = make_balls(gram, (x0, w0, x1, w1), radii, support)
    return max(0.0, -_solve(balls, game, "miss exponent").lower)


def _solve(balls: Balls, game: Game, name: str) -> _Solution:
    gap = np.inf
    for factorise in factorisers(balls):
        best = _best_bracket(balls, game, factorise)
        if best and (gap := best.gap) <= _GAP_ACCEPTED:
            return best
    raise FitError(
        f"the {name} could not be computed accurately (duality gap {gap:.1e}): "
        "use larger radii, a narrower bandwidth or fewer reference points"
    )


def _best_bracket(balls: Balls, game: Game, factorise: Factoriser) -> _Solution | None:
    """Iterate until a feasible pair and a strategy bracket the game's value, whatever the solver reports."""
    # The gap is a sum over the support, so equal accuracy at each point leaves more of it on a large one.
    sought = max(1e-8, 1e-10 * len(balls.support))
    best, stalled = None, 0
    for now in iterates(balls, game, factorise):
        if now.complementarity() > 1e-4:
            continue
        pair, strategy = make_feasible(balls, now.pair), now.bound_slack[0]
        upper = worst_case(balls, game.losses(strategy)[0], now.witness[:, 1:])
        found = _Solution(pair, strategy, game.value(pair), upper)
        stalled = stalled + 1 if best and found.gap > best.gap / 2 else 0
        if best is None or found.gap < best.gap:
            best = found
        if best.gap <= sought or (best.gap <= _GAP_ACCEPTED and stalled >= 3):
            break
    return best
