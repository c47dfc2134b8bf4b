import ast
import errno
import re
from pathlib import Path

import edgeid
from edgeid.http.errors import WebError, create_web_error


def test_web_error_omits_device_paths():
    error = OSError(errno.ENOSPC, "No space left on device", "/var/lib/edgeid/state")
    assert create_web_error(error) == WebError(
        "storage_failed", "the device's storage is full", "free some space"
    )


def test_no_message_that_the_page_can_show_names_a_flag():
    root = Path(edgeid.__file__).parent
    packages = "http", "operations", "storage", "speakers", "streaming", "daemon", "mqtt"
    paths = {path for package in packages for path in (root / package).glob("*.py")}
    for path in paths - {root / "operations/bundle_builder.py"}:  # only the CLI builds bundles
        nodes = list(ast.walk(ast.parse(path.read_text())))
        docstrings = {node.value for node in nodes if isinstance(node, ast.Expr)}
        for node in nodes:
            if isinstance(node, ast.Constant) and node not in docstrings:
                assert not re.search(r"(?<![\w-])--[a-z]", str(node.value)), path
