"""The size of each kind of install, as `du -sm` gives it for the whole of a fresh virtual environment.

Run as `python -m benchmarks.install`. It needs pip's index, and about two minutes.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

ROOT = Path(__file__).parents[1]
FULL, SERVING, SERVING_WITHOUT_NUMBA = ".", "./deploy/serving[numba,mqtt,http]", "./deploy/serving[mqtt,http]"
MOST_MEGABYTES = {FULL: 700, SERVING: 350, SERVING_WITHOUT_NUMBA: 130}

_SOURCES = ("pyproject.toml", "README.md", "LICENSE", "streamdet", "plugins", "deploy/serving")


def install(requirement: str, venv: Path) -> None:
    """Make `venv` by the steps of docs/operations.md."""
    subprocess.run([sys.executable, "-m", "venv", venv], check=True)
    # From a copy, as setuptools leaves a build folder behind and would pack the old files in it.
    with tempfile.TemporaryDirectory() as source:
        leftovers = shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
        for name in _SOURCES:
            if (ROOT / name).is_dir():
                shutil.copytree(ROOT / name, Path(source, name), ignore=leftovers)
            else:
                shutil.copy(ROOT / name, source)
        subprocess.run([venv / "bin" / "pip", "install", "--quiet", requirement], cwd=source, check=True)


def megabytes(folder: Path) -> int:
    return int(subprocess.check_output(["du", "-sm", folder]).split()[0])


def _measured(requirement: str) -> int:
    with tempfile.TemporaryDirectory() as venv:
        install(requirement, Path(venv))
        return megabytes(Path(venv))


def rows() -> list[tuple[str, str, str, str]]:
    titles = {
        FULL: "A default install",
        SERVING: "An install that only serves",
        SERVING_WITHOUT_NUMBA: "An install that only serves, without numba",
    }
    return [
        (title, "", f"≤ {MOST_MEGABYTES[requirement]} MB", f"{_measured(requirement)} MB")
        for requirement, title in titles.items()
    ]


if __name__ == "__main__":
    for what, _, target, measured in rows():
        print(f"{what:45}{measured:>8}  ({target})")
