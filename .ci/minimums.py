"""Print pip constraints that pin each dependency in pyproject.toml to the lowest release that it allows."""

import re
import sys
import tomllib
from pathlib import Path

project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
extras = [requirement for extra in sys.argv[1:] for requirement in project["optional-dependencies"][extra]]
for requirement in project["dependencies"] + extras:
    if not (bound := re.match(r"([\w.-]+)>=([\w.]+)", requirement)):
        sys.exit(f"{requirement!r} declares no lowest release")
    print(f"{bound[1]}=={bound[2]}")
