"""Print edgeid's dependencies, excluding those that have only 64-bit builds.

pip cannot select them: `platform_machine` is the kernel's architecture, not the interpreter's.
"""

import tomllib
from pathlib import Path

project = tomllib.loads((Path(__file__).parent.parent / "pyproject.toml").read_text())["project"]
for requirement in project["dependencies"]:
    if "platform_machine" not in requirement or "armv7l" in requirement:
        print(requirement)
