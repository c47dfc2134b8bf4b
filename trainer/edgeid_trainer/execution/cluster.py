"""Runs tasks on a Dask cluster. No other module imports Dask.

A task carries its own arguments and writes files atomically, so the scheduler can retry the tasks
of a lost worker. joblib's Dask backend scatters large arguments, which are lost with a worker.
"""

from collections import deque
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import CancelledError
from typing import Any, Self

from distributed import Client, KilledWorker

from edgeid.errors import EdgeidError

_CONNECT_TIMEOUT_SECONDS = 10
_PENDING_TASKS_PER_THREAD = 3  # bounded, since results stay in cluster memory until consumed


class DaskExecutor:
    def __init__(self, address: str, print_message: Callable[[str], None]) -> None:
        self._address = address
        try:
            self._client = Client(address, timeout=_CONNECT_TIMEOUT_SECONDS)
        except (OSError, ValueError):
            raise EdgeidError(
                f"no Dask scheduler is reachable at {address}",
                hint="pass --scheduler as tcp://HOST:PORT",
                code="scheduler_unreachable",
            ) from None
        if not self._client.nthreads():
            print_message(f"Waiting for a worker; start one with `dask worker {address}`")
            self._client.wait_for_workers(1)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self._client.close()

    def run_tasks[Result](self, tasks: Iterable[Callable[[], Result]]) -> Iterator[Result]:
        """Yield the results in the order of `tasks`."""
        pending: deque[Any] = deque()
        max_pending = _PENDING_TASKS_PER_THREAD * max(1, sum(self._client.nthreads().values()))
        try:
            for task in tasks:
                pending.append(self._client.submit(task, pure=False))
                if len(pending) > max_pending:
                    yield pending.popleft().result()
            while pending:
                yield pending.popleft().result()
        except KilledWorker as error:
            raise EdgeidError(
                f"Dask task {error.task} killed several workers",
                hint="set each worker's --memory-limit to at least 2GB and rerun to resume",
                code="worker_killed",
            ) from None
        except CancelledError:
            raise EdgeidError(
                f"lost the connection to the Dask scheduler at {self._address}",
                hint="rerun the command to resume",
                code="scheduler_unreachable",
            ) from None
