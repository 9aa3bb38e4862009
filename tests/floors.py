"""Print pip constraints that hold each dependency at its lower bound in pyproject.toml."""

import re
import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parents[1] / "pyproject.toml").read_text())["project"]
extras = project["optional-dependencies"]
features = [one for name in extras.keys() - {"dev", "rivals"} for one in extras[name]]
for requirement in sorted({*project["dependencies"], *features}):
    name, floor = re.match(r"([\w.-]+)>=([\d.]+)", requirement).groups()
    print(f"{name}=={floor}")
