"""Runs a stage's tasks in local processes or on a Dask cluster, with a progress bar."""

import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from functools import partial
from importlib.util import find_spec
from itertools import count
from typing import Any

from joblib import Parallel, delayed, parallel_config
from rich.console import Console
from rich.progress import Progress, TextColumn, track
from threadpoolctl import threadpool_limits

from edgeid.errors import EdgeidError

type Executor = Callable[[Iterable[Callable[[], Any]]], Iterator[Any]]

# joblib restarts a worker whose memory has grown. No task is lost.
warnings.filterwarnings("ignore", "A worker stopped while some jobs")

_LOG_LINES_PER_STAGE = 50  # printed instead of a progress bar when stderr is not a terminal

console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)


def _run_local_tasks[Result](
    tasks: Iterable[Callable[[], Result]], job_count: int = -1
) -> Iterator[Result]:
    with parallel_config("loky", inner_max_num_threads=1):
        pool = Parallel(job_count, return_as="generator", batch_size=1, max_nbytes=None)
    yield from pool(delayed(task)() for task in tasks)


_executor: ContextVar[Executor] = ContextVar("executor", default=_run_local_tasks)


@contextmanager
def configure_executor(job_count: int | None, scheduler: str | None = None) -> Iterator[None]:
    """Run `parallel_map` on the Dask cluster at `scheduler`, or else in `job_count` processes.

    BLAS is limited to one thread, so every executor gives bit-identical results.
    """
    with threadpool_limits(1), ExitStack() as stack:
        executor: Executor = partial(_run_local_tasks, job_count=job_count or -1)
        if scheduler:
            if not find_spec("distributed"):
                raise EdgeidError(
                    f"scheduler {scheduler} requires the package 'distributed', which is missing",
                    hint="run `pip install '.[cluster]'`",
                    code="missing_dependency",
                )
            from edgeid_trainer.execution.cluster import DaskExecutor

            executor = stack.enter_context(DaskExecutor(scheduler, console.print)).run_tasks
        stack.callback(_executor.reset, _executor.set(executor))
        yield


def track_progress[Item](title: str, items: Iterable[Item], total: int) -> Iterator[Item]:
    yield from track(items, f"{title:<24}", total=total, console=console)


def parallel_map[Item, Result](
    title: str, task: Callable[..., Result], items: Sequence[Item], *shared_arguments: Any
) -> Iterator[Result]:
    """Lazily yield `task(item, *shared_arguments)` in item order, so sums are reproducible."""
    results = _executor.get()(partial(task, item, *shared_arguments) for item in items)
    yield from track_progress(title, results, len(items))


@contextmanager
def show_progress_bar(
    title: str, total_steps: int, completed_steps: int, *, hidden: bool
) -> Iterator[Callable[[str], None]]:
    """Yield a callback to call after each step of a long stage, with a status text."""
    columns = *Progress.get_default_columns(), TextColumn("{task.fields[status]}")
    log_interval = max(1, total_steps // _LOG_LINES_PER_STAGE)
    steps = count(completed_steps + 1)
    with Progress(*columns, console=console, disable=hidden) as progress:
        task_id = progress.add_task(
            f"{title:<24}", total=total_steps, completed=completed_steps, status=""
        )

        def report_step(status: str) -> None:
            step = next(steps)
            progress.update(task_id, completed=step, status=status)
            if not (hidden or console.is_terminal or step % log_interval):
                console.print(f"{title}: step {step} of {total_steps}, {status}")

        yield report_step
