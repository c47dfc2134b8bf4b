import errno
import os
import subprocess
import sys
from pathlib import Path

import pytest

from edgeid.errors import format_error

# A handler of the test's own keeps each process short.
PROGRAM = """
import sys
from edgeid.cli.runner import Parser, print_warnings, run_command

def handle(arguments):
    print_warnings([sys.stdin.read() or "no input"])
    if arguments.mode == "print":
        print("result")

parser = Parser(prog="edgeid")
parser.add_argument("mode")
parser.set_defaults(handler="__main__:handle")
run_command(parser)
"""


def run_program(arguments, **options):
    command = ["sh", "-c", f'"$0" -c "$1" {arguments}', sys.executable, PROGRAM]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE} | options
    return subprocess.run(command, stdin=subprocess.DEVNULL, text=True, **options)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [("print >&-", "it is closed"), ("--help >/dev/full", "No space left on device")],
)
def test_failed_output_is_reported_in_one_line(arguments, cause):
    result = run_program(arguments)
    [line] = [line for line in result.stderr.splitlines() if not line.startswith("warning")]
    assert line.startswith(f"edgeid: cannot write to standard output: {cause}; ")
    assert result.returncode == 1


def test_closed_streams_are_harmless_when_nothing_is_printed():
    assert run_program("quiet <&- >&- 2>&-").returncode == 0


def test_closed_standard_error_does_not_reach_standard_output():
    assert run_program("print 2>&-").stdout == "result\n"


def test_exited_reader_ends_the_command_silently():
    read_descriptor, write_descriptor = os.pipe()
    os.close(read_descriptor)
    result = run_program("print", stdout=write_descriptor)
    os.close(write_descriptor)
    assert (result.returncode, result.stderr) == (141, "warning: no input\n")


def test_error_names_the_data_directory_instead_of_its_files():
    def describe(path):
        return format_error(OSError(errno.EROFS, "Read-only file system", path), Path("/data"))

    assert describe("/data/bundles/0a.edgeid").startswith(
        "cannot use the data directory /data: Read-only file system; make the disk writable"
    )
    assert describe("/data2/out.edgeid").startswith("/data2/out.edgeid: Read-only file system; ")
