"""Log deprecation warnings caused by this project's calls, in any Python process of a test.

tests/support/deprecations.py puts this directory on PYTHONPATH, so subprocesses and their workers
import this module at startup. It therefore imports only the standard library.

An "error" filter is insufficient: it matches the module that a warning is attributed to, which for
scikit-learn is its own, and a broad `except` in a thread or worker would discard the exception.
"""

import linecache
import os
import sys
import warnings

LOG_PATH_VARIABLE = "EDGEID_TEST_DEPRECATION_LOG"
CATEGORIES = (DeprecationWarning, PendingDeprecationWarning, FutureWarning)
PROJECT_PACKAGES = {"edgeid", "edgeid_trainer", "benchmarks", "tests", "tools"}


def install_warning_handler():
    show_other_warning = warnings.showwarning

    def show_warning(message, category, filename, lineno, *args):
        if not issubclass(category, CATEGORIES):
            show_other_warning(message, category, filename, lineno, *args)
        elif caller := find_project_caller(filename, lineno):
            location = f"{caller.f_code.co_filename}:{caller.f_lineno}"
            with open(os.environ[LOG_PATH_VARIABLE], "a", encoding="utf-8") as log:
                print(f"{location}: {category.__name__}: {message}", file=log)

    warnings.showwarning = show_warning
    for category in CATEGORIES:
        warnings.simplefilter("always", category)


def find_project_caller(filename, lineno):
    """Return the project's frame that caused the warning attributed to this line, or None."""
    frame = sys._getframe()
    while frame and frame.f_code.co_filename != filename:
        frame = frame.f_back
    # With stacklevel=1 the line is the library's own warn() call, so use the library's caller.
    library = get_package_name(frame)
    if library not in PROJECT_PACKAGES and "warn(" in linecache.getline(filename, lineno):
        while frame and get_package_name(frame) == library:
            frame = frame.f_back
    return frame if get_package_name(frame) in PROJECT_PACKAGES else None


def get_package_name(frame):
    spec = frame and frame.f_globals.get("__spec__")
    return spec and spec.name.partition(".")[0]


if __name__ == "sitecustomize" and LOG_PATH_VARIABLE in os.environ:
    install_warning_handler()
