"""Growing a tree of planes, as far as held-out blocks of time bear its splits out.

Everything here follows from sums of products, so one table of those serves every cut and every block.
Inputs and outputs are scaled to ranges of about 1.
"""

import itertools

import msgspec
import numpy as np

from streamdet.common.arrays import Floats, Integers
from streamdet.fitting import averages, constants

_ROUNDS = 3  # of growing, each with the outliers of the last weighed down
_STEPS = 3  # of weighing down within each leaf
_OUTLYING = 3.0  # deviations, from which a sample adds no more to the sum of squares
_FREEDOM = 4  # the degrees of freedom of the Student's t that a held-out block's error is costed by
_CUTS = 24  # that are tried at first, and again around the best


class Leaf(msgspec.Struct):
    """A plane is its intercept and its slopes, by outputs."""

    rows: Integers  # in time order
    prior: Floats  # the parent's plane, which stands where the rows do not tell a slope
    plane: Floats
    held_out: Floats  # the plane without each block
    variance: Floats  # of each output about the plane
    cost: float
    depth: int


class Fork(msgspec.Struct):
    input: int
    cut: float
    children: list["Fork | Leaf"]


class Grower:
    """`least` is the least scatter of each sample's outputs, and `blocks` numbers its block of time.

    Only the `guiding` outputs count in the choice of splits and of outliers.
    """

    def __init__(
        self, inputs: Floats, outputs: Floats, least: Floats, blocks: Integers, guiding: np.ndarray
    ) -> None:
        self._guiding = guiding
        self._design = np.column_stack([np.ones(len(inputs)), inputs])
        self._outputs, self._least, self._blocks = outputs, least, blocks
        size = self._size = self._design.shape[1]
        both = np.column_stack([self._design, outputs])
        crossed = (self._design[:, :, None] * both[:, None]).reshape(len(both), -1)
        self._products = np.column_stack([crossed, outputs**2 + least**2])
        self._weights = np.ones(len(both))
        # A slope is learnt only along inputs that spread over more than the sensors' precision.
        self._ridge = np.diag(np.r_[1e-12, np.full(size - 1, constants.PRECISION**2)])
        self._fewest = constants.LEAF_SAMPLES * size

    def _parts(self, sums: Floats) -> tuple[Floats, Floats, Floats]:
        size, outputs = self._size, self._outputs.shape[1]
        crossed = sums[..., :-outputs].reshape(*sums.shape[:-1], size, size + outputs)
        return crossed[..., :size], crossed[..., size:], sums[..., -outputs:]

    def _planes(self, sums: Floats, prior: Floats) -> Floats:
        gram, cross, _ = self._parts(sums)
        ridge = (1 + gram[..., :1, :1]) * self._ridge
        return np.asarray(np.linalg.solve(gram + ridge, cross + ridge @ prior))

    def _squares(self, sums: Floats, planes: Floats) -> Floats:
        gram, cross, squares = self._parts(sums)
        return np.asarray(squares + (planes * (gram @ planes - 2 * cross)).sum(axis=-2))

    def _cost(self, weight: Floats, squares: Floats) -> Floats:
        """Twice the negative log likelihood, with a variance for each output, so scatter causes splits."""
        weight = np.maximum(weight, 1e-9)
        return np.asarray(weight * (np.log(np.maximum(squares / weight[..., None], 1e-300)) @ self._guiding))

    def _leaf(self, rows: Integers, prior: Floats, prior_variance: Floats, depth: int) -> Leaf:
        """Its cost is that of each block under the plane and the variance of the other blocks."""
        blocks, firsts = np.unique(self._blocks[rows], return_index=True)
        own = np.zeros((constants.FOLDS, self._products.shape[1]))
        own[blocks] = np.add.reduceat(self._products[rows] * self._weights[rows, None], firsts)
        others = own.sum(axis=0) - own
        sums = np.vstack([others, own.sum(axis=0)])
        planes = self._planes(sums, prior)
        variances = (np.maximum(0, self._squares(sums, planes)) + prior_variance) / (sums[:, :1] + 1)
        errors = np.maximum(0, self._squares(own, planes[:-1])) / np.maximum(own[:, :1], 1e-9)
        # As for Student's t, so that one odd block does not outweigh all the others.
        costs = np.log(variances[:-1]) + (_FREEDOM + 1) * np.log1p(errors / variances[:-1] / _FREEDOM)
        cost = own[:, 0] @ costs @ self._guiding
        return Leaf(rows, prior, planes[-1], planes[:-1], variances[-1], cost, depth)

    def _best_cut(self, leaf: Leaf, j: int) -> tuple[float, float]:
        """The least cost of cutting input `j`, and that cut."""
        rows = leaf.rows[np.argsort(self._design[leaf.rows, 1 + j], kind="stable")]
        values = self._design[rows, 1 + j]
        places = np.flatnonzero(values[1:] > values[:-1])
        places = places[(self._fewest <= places + 1) & (places < len(rows) - self._fewest)]
        if not len(places):
            return np.inf, 0.0
        sums = self._weighted[rows].cumsum(axis=0)
        while True:
            step = -(-len(places) // _CUTS)
            sides = np.array([sums[places[::step]], sums[-1] - sums[places[::step]]])
            squares = self._squares(sides, self._planes(sides, leaf.plane))
            costs = self._cost(sides[..., 0], squares).sum(axis=0)
            best = step * int(costs.argmin())
            if step == 1:
                return float(costs.min()), float(values[places[best] : places[best] + 2].mean())
            places = places[max(0, best - step + 1) : best + step]

    def _split(self, leaf: Leaf) -> tuple[float, Fork] | None:
        """What the best split gains on held-out blocks, if that is enough."""
        cuts = [self._best_cut(leaf, j) for j in range(self._size - 1)]
        j = int(np.argmin([cost for cost, _ in cuts]))
        if leaf.depth >= constants.DEEPEST or cuts[j][0] == np.inf:
            return None
        is_above = self._design[leaf.rows, 1 + j] > cuts[j][1]
        sides = leaf.rows[~is_above], leaf.rows[is_above]
        children = [self._leaf(rows, leaf.plane, leaf.variance, leaf.depth + 1) for rows in sides]
        gain = leaf.cost - sum(each.cost for each in children)
        # By chance, each output's two variances gain a little, and the best of many cuts a little more.
        chance = 2 * np.log(len(leaf.rows)) + 2 * self._guiding.sum()
        enough = chance + constants.PRECISION * self._weights[leaf.rows].sum()
        return (gain, Fork(j, cuts[j][1], list(children))) if gain > enough else None

    def _grow(self, prior: Floats) -> Fork:
        """The best split first. The root is the only child of what this returns."""
        self._weighted = self._products * self._weights[:, None]
        top = Fork(
            0, 0.0, [self._leaf(np.arange(len(self._design)), prior, self._least.mean(axis=0) ** 2, 0)]
        )
        splits: list[tuple[float, Fork, Fork, int]] = []  # gain, new fork, its parent, and which child it is
        fork = top
        for _ in range(constants.MOST_LEAVES - 1):
            for side, child in enumerate(fork.children):
                if isinstance(child, Leaf) and (found := self._split(child)):
                    splits.append((*found, fork, side))
            if not splits:
                break
            _, fork, parent, side = splits.pop(np.argmax([gain for gain, *_ in splits]))
            parent.children[side] = fork
        return top

    def _weigh_down(self, leaf: Leaf) -> None:
        """An outlier's weight falls with its square, so that a few stops do not move a plane."""
        rows = leaf.rows
        for step in range(2 * _STEPS):
            residuals = self._outputs[rows] - self._design[rows] @ leaf.plane
            scatter = np.hypot(averages.usual_size(residuals, 0.5), self._least[rows])
            sizes = (abs(residuals) / scatter)[:, self._guiding].max(axis=1)
            if step < _STEPS:  # At first only the better half counts, which leads the plane to the majority.
                self._weights[rows] = sizes <= np.median(sizes)
            else:
                self._weights[rows] = np.maximum(1, sizes / _OUTLYING) ** -2
            leaf.plane = self._planes(self._weights[rows] @ self._products[rows], leaf.prior)
        leaf.held_out = self._leaf(rows, leaf.prior, leaf.variance, leaf.depth).held_out

    def grow(self, prior: Floats) -> tuple[Fork | Leaf, Floats]:
        """The root, and the one plane that fits all samples."""
        for _ in range(_ROUNDS):
            before, root = self._weights.copy(), self._grow(prior).children[0]
            for leaf in leaves_of(root):
                self._weigh_down(leaf)
            if abs(self._weights - before).mean() < constants.PRECISION / constants.FAR:
                break
        return root, self._planes(self._weights @ self._products, prior)

    def scatter(self, leaf: Leaf) -> tuple[Floats, Floats]:
        """The plane of the held-out residuals' deviation, and the least that it may give."""
        rows, design = leaf.rows, self._design[leaf.rows]
        residuals = self._outputs[rows] - np.einsum("ri,rio->ro", design, leaf.held_out[self._blocks[rows]])
        # The mean size of normal noise is √(2/π) of its deviation.
        sizes = np.hypot(residuals * np.sqrt(np.pi / 2), self._least[rows])
        weights = self._weights[rows] / self._weights[rows].sum()
        sizes = np.minimum(sizes, 2 * constants.FAR * np.median(sizes, axis=0))
        mean, centre = weights @ sizes, weights @ design[:, 1:]
        offsets = design[:, 1:] - centre
        gram = (offsets.T * weights) @ offsets
        # Few samples tell little of how the scatter changes.
        gram += self._ridge[1:, 1:] + np.diag(gram.diagonal()) * self._fewest / len(rows)
        slopes = np.linalg.solve(gram, (offsets.T * weights) @ (sizes - mean))
        return np.vstack([mean - centre @ slopes, slopes]), mean / constants.FAR


def leaves_of(node: Fork | Leaf) -> list[Leaf]:
    if isinstance(node, Leaf):
        return [node]
    return [each for child in node.children for each in leaves_of(child)]


def forks_of(root: Fork | Leaf) -> Floats:
    """As `Tree.forks` has them."""
    count, forks, leaves = len(leaves_of(root)), [], itertools.count()

    def number(node: Fork | Leaf) -> int:
        if isinstance(node, Leaf):
            return next(leaves)
        forks.append((node.input, node.cut, *map(number, node.children)))
        return count + len(forks) - 1

    number(root)
    return np.array(forks, np.float64).reshape(-1, 4)
