"""The cvxpy statements as users meet them. The solvers are compared with them in their own tests."""

import importlib
import re
import sys
from pathlib import Path

import pytest

import streamdet
from streamdet.fitting.programs import distance, plain
from tests.fitting.programs.cases import equally_weighted, kernel, simulated

ROOT = Path(__file__).parents[3]


def test_the_manuals_examples_run():
    examples = re.findall(r"```python\n(.*?)```", (ROOT / "docs/programs.md").read_text("utf-8"), re.S)
    assert "plain.optimum" in examples[-1]
    exec("\n".join(examples), {})


def test_the_distance_takes_any_weights_as_the_solver_does():
    x0, w0, x1, w1 = simulated(0)
    w0[0] = 0
    classes = x0, 3 * w0, x1, w1
    assert plain.optimum(plain.distance(*classes)) == pytest.approx(distance(*classes), abs=1e-6)


def test_a_program_with_no_solution_is_an_error():
    problem = plain.least_favourable(
        kernel("gaussian", 1), *equally_weighted([[0]], [[3]]), (0.1, 0.1), [[9]]
    )
    with pytest.raises(streamdet.FitError, match="infeasible"):
        plain.optimum(problem)


def test_without_cvxpy_the_error_names_the_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "cvxpy", None)
    monkeypatch.delitem(sys.modules, plain.__name__)
    with pytest.raises(streamdet.InputError, match="cvxpy extra"):
        importlib.import_module(plain.__name__)


def test_nothing_in_the_package_needs_them():
    importing = re.compile(r"import cvxpy|from cvxpy|programs\.plain|programs import .*\bplain\b")
    sources = Path(streamdet.__file__).parent.rglob("*.py")
    assert [path.name for path in sources if importing.search(path.read_text("utf-8"))] == ["plain.py"]
