"""A pytest plugin that fails a test if it, or a subprocess, calls a deprecated API."""

import os
import tempfile
import warnings
from pathlib import Path

import pytest

from tests.support.startup import sitecustomize

LOG_PATH_KEY = pytest.StashKey[Path]()


def pytest_configure(config):
    descriptor, log_path = tempfile.mkstemp(prefix="deprecations-")
    os.close(descriptor)
    config.stash[LOG_PATH_KEY] = Path(log_path)
    config.add_cleanup(Path(log_path).unlink)
    environment = pytest.MonkeyPatch()
    environment.setenv(sitecustomize.LOG_PATH_VARIABLE, log_path)
    environment.setenv("PYTHONPATH", str(Path(sitecustomize.__file__).parent), prepend=os.pathsep)
    config.add_cleanup(environment.undo)


# pytest resets the warning filters and handler around collection and around each test.
@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_collection():
    with warnings.catch_warnings():
        sitecustomize.install_warning_handler()
        return (yield)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_protocol():
    with warnings.catch_warnings():
        sitecustomize.install_warning_handler()
        return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    log_path = item.config.stash[LOG_PATH_KEY]
    if report.passed and (lines := log_path.read_text(encoding="utf-8").splitlines()):
        log_path.write_text("")
        report.outcome = "failed"
        report.longrepr = "\n".join(["Deprecated API called:", *dict.fromkeys(lines)])
    return report
