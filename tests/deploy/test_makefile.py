"""How the Makefile selects its Python, with stub interpreters."""

import shutil
import subprocess
from pathlib import Path

import pytest

from tests.support.processes import require_programs
from tests.support.shell import write_script

ROOT = Path(__file__).parents[2]

PYTHON_STUB = """
case $1 in
--version) echo "Python {version}.1" ;;
-c) echo "$0" ;;
-m) rm -rf "$4" && mkdir -p "$4/bin" && cp "$0" "$4/bin/python" && touch "$4/pyvenv.cfg"
    printf '#!/bin/sh\\necho installed\\n' >"$4/bin/uv" && chmod +x "$4/bin/uv" ;;
esac
"""


@pytest.fixture
def checkout(tmp_path):
    """A copy of the build files. Its bin/ is the whole PATH, and has no Python or uv."""
    require_programs("make")
    for name in ("bin", "tools"):
        (tmp_path / name).mkdir()
    for name in ("Makefile", "pyproject.toml", "tools/find_python.sh"):
        shutil.copy(ROOT / name, tmp_path / name)
    for program in ("cat", "chmod", "cp", "make", "mkdir", "rm", "test", "touch"):
        (tmp_path / "bin" / program).symlink_to(shutil.which(program))
    return tmp_path


def run_make(checkout, python_version):
    (checkout / ".python-version").write_text(f"{python_version}\n")
    return subprocess.run(
        ["make", "--silent", ".venv/.demo"],
        cwd=checkout,
        env={"PATH": str(checkout / "bin")},
        capture_output=True,
        text=True,
    )


def get_venv_version(checkout):
    return subprocess.check_output([checkout / ".venv/bin/python", "--version"], text=True).strip()


def test_make_recreates_venv_only_when_python_version_changes(checkout):
    for version in ("3.14", "3.15"):
        write_script(checkout / f"bin/python{version}", PYTHON_STUB.format(version=version))
        assert run_make(checkout, version).stdout == "installed\n"
        assert get_venv_version(checkout) == f"Python {version}.1"
        assert run_make(checkout, version).stdout == ""


def test_make_gets_missing_python_from_uv(checkout):
    write_script(checkout / "downloaded", PYTHON_STUB.format(version="3.14"))
    write_script(checkout / "bin/uv", f'[ "$2" != find ] || echo {checkout}/downloaded')
    assert run_make(checkout, "3.14").returncode == 0
    assert get_venv_version(checkout) == "Python 3.14.1"


def test_make_keeps_venv_and_prints_hint_when_python_cannot_run(checkout):
    write_script(checkout / "bin/python3.13", PYTHON_STUB.format(version="3.13"))
    write_script(checkout / "bin/python3.14", "echo 'pyenv: command not found' >&2; exit 127")
    run_make(checkout, "3.13")
    result = run_make(checkout, "3.14")
    assert result.returncode != 0
    [hint] = [line for line in result.stderr.splitlines() if not line.startswith("make:")]
    assert "Python 3.14" in hint and "install uv" in hint
    assert get_venv_version(checkout) == "Python 3.13.1"
