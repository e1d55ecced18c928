"""Imports run down the layers of docs/architecture.md only, and never in a circle."""

import ast
import graphlib
from pathlib import Path

import pytest

import streamdet

ROOT = Path(streamdet.__file__).parent
# Each package's parts, from the top down.
LAYERS = {
    "streamdet": """
        __main__ cli checks client daemon streams report wire fitting recordings model detection engine
        methods features kernels compiling signals common errors
    """,
    "streamdet.daemon": """
        server stand_in web controls interface silences lessons control_socket learning schedule alarms
        loading transport notifications workers journal storage sisters plugins config children
        channel locks metrics logs loop systemd
    """,
}


def module_name(path):
    return ".".join(path.relative_to(ROOT.parent).with_suffix("").parts).removesuffix(".__init__")


# The top-level package only loads its public names on first use.
MODULES = {module_name(path): path for path in ROOT.rglob("*.py") if path != ROOT / "__init__.py"}


def imported_by(path):
    """Wherever the import stands: within a function, under TYPE_CHECKING or in `import_module` too."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.ImportFrom):
            assert node.level == 0, f"{path} has a relative import, which this test cannot follow"
            names = (f"{node.module}.{alias.name}" for alias in node.names)
            yield from (name if name in MODULES else node.module for name in names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.Call) and ast.unparse(node.func).endswith("import_module"):
            yield from (each.value for each in node.args if isinstance(each, ast.Constant))


IMPORTS = {name: set(imported_by(path)) & MODULES.keys() for name, path in MODULES.items()}


@pytest.mark.parametrize("package", LAYERS)
def test_no_import_runs_upwards(package):
    layers, prefix = LAYERS[package].split(), f"{package}."
    depth = {
        name: layers.index(name.removeprefix(prefix).partition(".")[0])
        for name in MODULES
        if name.startswith(prefix)
    }
    upwards = [
        f"{name} imports {other}"
        for name in depth
        for other in IMPORTS[name] & depth.keys()
        if depth[other] < depth[name]
    ]
    assert upwards == []


def test_there_is_no_import_circle():
    assert set(graphlib.TopologicalSorter(IMPORTS).static_order()) == MODULES.keys()
