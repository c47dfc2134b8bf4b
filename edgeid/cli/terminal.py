"""Prompts and progress bars. Both use standard error, and appear only at a terminal."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager


def is_interactive() -> bool:
    return sys.stdin.isatty() and sys.stderr.isatty()


def ask_yes_no(question: str, *, default: bool) -> bool:
    """Return `default` for an empty answer, and False at the end of input."""
    print(f"{question} [{'Y/n' if default else 'y/N'}] ", end="", file=sys.stderr, flush=True)
    if not (line := sys.stdin.readline()):
        return False
    answer = line.strip().lower()
    return answer in ("y", "yes") if answer else default


@contextmanager
def show_progress(
    description: str, count_format: str = "{task.percentage:.0f}%"
) -> Iterator[Callable[[float, float], None]]:
    """Yield a function that takes the completed and the total amount."""
    if not sys.stderr.isatty():
        yield lambda _completed, _total: None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TextColumn, TimeRemainingColumn

    columns = (
        TextColumn("{task.description}", markup=False),
        BarColumn(),
        TextColumn(count_format),
        TimeRemainingColumn(),
    )
    with Progress(*columns, console=Console(stderr=True), transient=True) as progress:
        task = progress.add_task(description, total=None)
        yield lambda completed, total: progress.update(task, completed=completed, total=total)
