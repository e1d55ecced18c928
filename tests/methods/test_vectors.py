"""The reference values, by the float64 definitions and through `fit` and `push`."""

import numpy as np
import pytest

import streamdet
from streamdet.kernels import mmd, mmd2_unbiased
from streamdet.methods import direct
from streamdet.methods.neyman_pearson import published_threshold
from tests.common import EXACT, every_case


def fitted(case, test, **options):
    given = case["inputs"]
    options = {"radius": given["theta"], "window": len(given["window"]), **options}
    fault = None if test == "np" else np.array(given["x1"])
    kernel = {"kernel": given["kernel"], "bandwidth": given["sigma"]}
    return streamdet.fit(
        np.array(given["x0"]), fault, alpha=given["alpha"], test=test, **kernel, **EXACT, **options
    )


def decided(model, case):
    (decision,) = model.detector().push(case["inputs"]["window"])
    return decision


@every_case
def test_definitions(case):
    given, expected = case["inputs"], case["expected"]
    kernel, size = (given["kernel"], given["sigma"]), len(given["window"])
    separation = mmd(given["x0"], given["x1"], *kernel)
    found = {
        "mmd_x0_x1": separation,
        "mmd2_unbiased_x0_x1": mmd2_unbiased(given["x0"], given["x1"], *kernel),
        "mmd_window": [mmd(given["window"], given[side], *kernel) for side in ("x0", "x1")],
        "prop4_bound": [direct.published_bound(size, separation, radius) for radius in given["theta"]],
        "sharp_bound": [direct.sharp_bound(size, separation, radius) for radius in given["theta"]],
        "np_threshold": published_threshold(size, given["alpha"]),
    }
    for key, value in found.items():
        assert value == pytest.approx(expected[key], abs=1e-9), key


@every_case
def test_np(case):
    expected, decision = case["expected"], decided(fitted(case, "np"), case)
    assert decision.statistic == pytest.approx(expected["ball_distance"][0], abs=1e-5)
    assert decision.threshold == pytest.approx(expected["np_threshold"], abs=1e-9)
    assert decision.decision == ("H1" if expected["np_reject"] else "H0")


@every_case
def test_direct(case):
    expected, radii = case["expected"], case["inputs"]["theta"]
    if expected["mmd_balls_overlap"]:
        with pytest.raises(streamdet.FitError, match=f"overlap.*below {expected['mmd_x0_x1'] / 2:.4f}"):
            fitted(case, "direct")
        return
    model = fitted(case, "direct")
    decision = decided(model, case)
    assert decision.statistic == pytest.approx(expected["direct_statistic"], abs=1e-5)
    assert decision.decision == ("H1" if expected["direct_statistic"] >= 0 else "H0")
    assert model.report["separation"] == pytest.approx(expected["mmd_x0_x1"], abs=1e-5)
    if radii[0] == radii[1]:
        assert model.report["error_bound"] == pytest.approx(expected["sharp_bound"][0], abs=1e-5)
        assert model.report["published_error_bound"] == pytest.approx(expected["prop4_bound"][0], abs=1e-5)
    else:
        assert "error_bound" not in model.report


@every_case
@pytest.mark.parametrize("test", ["smoothing", "finite"])
def test_least_favourable(case, test):
    expected, support = case["expected"], case["inputs"]["support"]
    if expected["smoothing_statistic"] is None:
        with pytest.raises(streamdet.FitError, match="overlap" if expected["lfd_feasible"] else "support"):
            fitted(case, test, support=support)
        return
    model = fitted(case, test, support=support)
    assert model.report["risk"] == pytest.approx(expected["lfd_risk"], abs=1e-5)
    assert model.report["miss_exponent"] == pytest.approx(expected["stein_exponent"], abs=1e-5)
    if test == "smoothing":
        assert decided(model, case).statistic == pytest.approx(expected["smoothing_statistic"], abs=1e-3)


@every_case
@pytest.mark.parametrize("loss", ["exp", "logistic", "squared_hinge", "hinge"])
def test_wasserstein(case, loss):
    expected, options = case["expected"], {"radius": case["inputs"]["wasserstein_theta"], "loss": loss}
    if expected["wasserstein_balls_overlap"]:
        with pytest.raises(streamdet.FitError, match="overlap"):
            fitted(case, "wasserstein", **options)
        return
    report = fitted(case, "wasserstein", **options).report
    assert report["separation"] == pytest.approx(expected["wasserstein_distance"], abs=1e-9)
    assert report["risk"] == pytest.approx(expected["wasserstein_risk"][loss], abs=1e-5)
