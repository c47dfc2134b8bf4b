"""Measure the CPU time, wall time and peak memory of a command and its descendants."""

import resource
import subprocess
import time
from contextlib import suppress
from typing import NamedTuple

import psutil


class ResourceUsage(NamedTuple):
    cpu_seconds: float
    wall_seconds: float
    peak_mb: float  # summed PSS of the process tree, so shared pages count once


def measure_command(*command, **options) -> ResourceUsage:
    start_time, start_cpu_seconds, peak_bytes = time.monotonic(), _get_children_cpu_seconds(), 0
    with psutil.Popen(list(map(str, command)), stdout=subprocess.DEVNULL, **options) as process:
        while process.poll() is None:
            with suppress(psutil.Error):
                process_tree = [process, *process.children(recursive=True)]
                peak_bytes = max(
                    peak_bytes,
                    sum(descendant.memory_full_info().pss for descendant in process_tree),
                )
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{command[0]} exited with status {process.returncode}")
    return ResourceUsage(
        _get_children_cpu_seconds() - start_cpu_seconds,
        time.monotonic() - start_time,
        peak_bytes / 1e6,
    )


def _get_children_cpu_seconds():
    return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
