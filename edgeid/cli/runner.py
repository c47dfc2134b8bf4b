"""Argument parsing, logging and error handling shared by `edgeid` and `edgeid-train`."""

import argparse
import os
import signal
import sys
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, NoReturn, override

from edgeid.bundle import BUILT_IN_ID, BUILT_IN_PATH
from edgeid.cli.streams import (
    OutputReaderExitedError,
    configure_standard_streams,
    flush_standard_output,
)
from edgeid.errors import EdgeidError, format_error

if TYPE_CHECKING:
    from edgeid.operations.results import EnrollmentResult


class Parser(argparse.ArgumentParser):
    @override
    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message}; see `{self.prog} --help`\n")


def add_command(
    subparsers: "argparse._SubParsersAction[Parser]", name: str, handler: str, summary: str
) -> Parser:
    """`handler` is "module:function". It is imported only when it runs, to keep --help fast."""
    parser = subparsers.add_parser(
        name, help=summary, description=f"{summary[0].upper()}{summary[1:]}."
    )
    parser.set_defaults(handler=handler)
    return parser


def parse_bundle_path(argument: str) -> Path:
    return BUILT_IN_PATH if argument == BUILT_IN_ID else Path(argument)


def run_command(
    parser: Parser, wrap_handler: Callable[[], AbstractContextManager[object]] = nullcontext
) -> NoReturn:
    """Run the chosen handler, and exit with 1 if it returns True: it has reported a failure.

    `wrap_handler` is entered around the handler.
    """
    configure_standard_streams()
    try:
        try:
            arguments = parser.parse_args(sys.argv[1:] or ["--help"])
            _configure_logging()
            with wrap_handler():
                has_failed = _import_handler(arguments)(arguments)
        finally:
            flush_standard_output()
    except OutputReaderExitedError:
        os._exit(128 + signal.SIGPIPE)
    except (EdgeidError, OSError) as error:
        sys.exit(f"{parser.prog}: {_format_command_error(error)}")
    except MemoryError:
        sys.exit(f"{parser.prog}: out of memory; free some, or use a smaller input")
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    sys.exit(1 if has_failed else 0)


def _import_handler(arguments: argparse.Namespace) -> Callable[[argparse.Namespace], bool | None]:
    is_remote = getattr(arguments, "to", None) or getattr(arguments, "all", False)
    handler: Callable[[argparse.Namespace], bool | None] = resolve_name(
        arguments.fleet_handler if is_remote else arguments.handler
    )
    return handler


def _format_command_error(error: Exception) -> str:
    from edgeid.config.settings import get_data_directory  # too slow to import for --help

    return format_error(error, get_data_directory())


def print_error(error: Exception) -> None:
    print(f"edgeid: {_format_command_error(error)}", file=sys.stderr)


def print_warnings(warnings: list[str]) -> None:
    for warning in warnings:
        print(f"warning: {warning}", file=sys.stderr)


def print_enrollment_summary(result: "EnrollmentResult") -> None:
    print_warnings(result.warnings)
    print(f"{result.name}: {result.total_seconds:.0f} s of speech", file=sys.stderr)


def _configure_logging() -> None:
    import logging

    logging.basicConfig(format="%(levelname)s%(message)s", level=logging.ERROR)
    # The journal reads a line's priority from its prefix.
    is_journal = "JOURNAL_STREAM" in os.environ and not sys.stderr.isatty()
    prefixes = ("<6>", "<4>", "<3>") if is_journal else ("", "warning: ", "error: ")
    for level, prefix in zip((logging.INFO, logging.WARNING, logging.ERROR), prefixes, strict=True):
        logging.addLevelName(level, prefix)
    logging.getLogger("edgeid").setLevel(logging.INFO)
