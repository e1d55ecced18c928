"""streamdet with only the libraries that serving needs: `pip install './deploy/serving[numba]'`.

It is the same package under the same name, so `pip install .` later turns it into the full install. All else,
and every bound on a release, is read from the checkout's pyproject.toml.
"""

import re
import tomllib
from pathlib import Path

from setuptools import find_packages, setup

NEEDED = ("msgspec", "numpy", "prometheus-client", "pyzmq", "rich", "typer")
EXTRAS = ("apprise", "http", "mqtt")

# setuptools takes only paths that are relative to this folder, in which pip runs it.
checkout = Path("../..")
settings = tomllib.loads((checkout / "pyproject.toml").read_text("utf-8"))
project, layout = settings["project"], settings["tool"]["setuptools"]
requirements = {re.split(r"[^\w.-]", each)[0]: each for each in project["dependencies"]}
folders = {package: str(checkout / folder) for package, folder in layout["package-dir"].items()}
entry_points = {"console_scripts": project["scripts"], **project["entry-points"]}

setup(
    name=project["name"],
    version=project["version"],
    description=project["description"],
    license_expression=project["license"],
    python_requires=project["requires-python"],
    install_requires=[requirements[name] for name in NEEDED],
    extras_require={
        "numba": [requirements["numba"]],
        **{extra: project["optional-dependencies"][extra] for extra in EXTRAS},
    },
    entry_points={
        group: [f"{name} = {target}" for name, target in offered.items()]
        for group, offered in entry_points.items()
    },
    package_dir=folders,
    packages=[*folders, *(f"{top}.{part}" for top in folders for part in find_packages(folders[top]))],
    package_data={"": layout["package-data"]["*"]},
)
