"""The plugin in tests/support/deprecations.py, run on a small project and library."""

import os
import subprocess
import sys
from pathlib import Path

LIBRARY = """
import datetime, warnings

def warn_caller():
    warnings.warn("deprecated", DeprecationWarning, stacklevel=2)

def warn_without_stacklevel():
    warnings.warn("deprecated", FutureWarning)

def call_own_deprecated_function():
    warn_caller()

def call_deprecated_builtin():
    datetime.datetime.utcnow()
"""

PROJECT_TESTS = """
import multiprocessing, subprocess, sys
import library, pytest

def call_library(function_name):
    getattr(library, function_name)()

@pytest.mark.parametrize("function_name", [
    "warn_caller", "warn_without_stacklevel",
    "call_own_deprecated_function", "call_deprecated_builtin",
])
def test_in_process(function_name):
    call_library(function_name)

def test_in_worker_of_subprocess():
    subprocess.run([sys.executable, "-m", __name__], check=True)

if __name__ == "__main__":
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        pool.apply(call_library, ["warn_without_stacklevel"])
"""


def test_only_deprecated_calls_from_project_code_fail(tmp_path):
    (tmp_path / "library.py").write_text(LIBRARY)
    (tmp_path / "tools").mkdir()
    (tmp_path / "tools/__init__.py").touch()
    (tmp_path / "tools/test_calls.py").write_text(PROJECT_TESTS)
    environment = os.environ | {
        "PYTHONPATH": str(Path(__file__).parents[1]),
        "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1",
    }
    command = [sys.executable, "-m", "pytest", "-p", "tests.support.deprecations", "-rfp"]
    output = subprocess.run(
        command, cwd=tmp_path, env=environment, capture_output=True, text=True
    ).stdout
    outcomes = {
        line.split("::")[1].split()[0]: line.split()[0]
        for line in output.splitlines()
        if line.startswith(("PASSED", "FAILED"))
    }
    assert outcomes == {
        "test_in_process[warn_caller]": "FAILED",
        "test_in_process[warn_without_stacklevel]": "FAILED",
        "test_in_process[call_own_deprecated_function]": "PASSED",
        "test_in_process[call_deprecated_builtin]": "PASSED",
        "test_in_worker_of_subprocess": "FAILED",
    }, output
    assert output.count("Deprecated API called:\n") >= 3
