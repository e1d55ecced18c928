"""Inputs for the programs, and the definitions that their answers are held to."""

import json
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.distance import cdist

VECTORS = json.loads((Path(__file__).parents[2] / "vectors.json").read_text(encoding="utf-8"))
TOLERANCES = VECTORS["tolerances"]
each_vector = pytest.mark.parametrize("case", VECTORS["cases"], ids=lambda case: case["name"])

LOSSES = {
    "exp": np.exp,
    "logistic": lambda t: np.logaddexp(0, t) / np.log(2),
    "squared_hinge": lambda t: np.maximum(1 + t, 0) ** 2,
    "hinge": lambda t: np.maximum(1 + t, 0),
}


def kernel(name, bandwidth):
    if name == "gaussian":
        return lambda a, b: np.exp(-cdist(a, b, "sqeuclidean") / (2 * bandwidth**2))
    return lambda a, b: np.exp(-cdist(a, b) / bandwidth)


def equally_weighted(x0, x1):
    x0, x1 = np.array(x0, dtype=float), np.array(x1, dtype=float)
    return x0, np.full(len(x0), 1 / len(x0)), x1, np.full(len(x1), 1 / len(x1))


def simulated(seed, sizes=(14, 9), dimensions=2, shift=1.5):
    """Two Gaussian classes whose means are `shift` apart, with uneven weights."""
    random = np.random.default_rng(seed)
    x0, x1 = (random.normal(size=(size, dimensions)) for size in sizes)
    w0, w1 = (random.dirichlet(np.full(size, 3.0)) for size in sizes)
    return x0, w0, x1 + shift / np.sqrt(dimensions), w1


def mmd(gram, x0, w0, x1, w1):
    points, signed = np.vstack([x0, x1]), np.r_[w0, -w1]
    return np.sqrt(max(0.0, signed @ gram(points, points) @ signed))


def phi(detector, points):
    """The formula in RobustDetector's docstring."""
    g = {
        "exp": np.log,
        "logistic": lambda y: y * np.log(2) + np.log(-np.expm1(-y * np.log(2))),
        "squared_hinge": lambda y: np.minimum(np.sqrt(y) - 1, 1),
        "hinge": lambda y: np.minimum(y - 1, 1),
    }[detector.loss]
    first = (detector.a + detector.lambda0 * cdist(points, detector.x0)).min(axis=1)
    second = (detector.b + detector.lambda1 * cdist(points, detector.x1)).min(axis=1)
    return (g(first) - g(second)) / 2
