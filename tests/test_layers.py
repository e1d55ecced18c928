"""Imports run down the layers of docs/architecture.md only."""

import ast
from pathlib import Path

import streamdet

LAYERS = """
    __main__ cli checks live daemon wire evaluation recordings fitting summary model detector attribution
    engine alarms spec methods features kernels samples names registry jit units files envelope
    decisions arrays errors
"""


def imported(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{name.name}" for name in node.names)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names)


def test_no_import_runs_upwards():
    root, layers, upwards = Path(streamdet.__file__).parent, LAYERS.split(), []
    for path in set(root.rglob("*.py")) - {root / "__init__.py"}:
        above = layers[: layers.index(path.relative_to(root).parts[0].removesuffix(".py"))]
        names = (name.split(".") for name in imported(path) if name.startswith("streamdet."))
        upwards += [f"{path.name} imports {'.'.join(name)}" for name in names if name[1] in above]
    assert upwards == []
