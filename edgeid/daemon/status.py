"""The daemon's status, which is reported on each change and every 30 seconds."""

import math
import time

from msgspec import Struct, field
from msgspec.structs import replace

from edgeid.dsp.arrays import Array

_INTERVAL_SECONDS = 30
_INTERVAL_AFTER_CHANGE_SECONDS = 2  # so that a level measurement follows a change promptly


class Status(Struct, frozen=True):
    """The payload of the `status` topic. It is retained beyond a `forget`, so it holds no names."""

    version: str = field(name="version")
    bundle_id: str = field(name="bundle")
    engine: str = field(name="engine")
    speaker_count: int = field(name="voices")
    microphone: str = field(name="microphone")  # "ok", "none" or an error message
    muted: bool = field(name="muted", default=False)
    paused: bool = field(name="paused", default=False)
    # Why `engine` differs from the requested engine.
    engine_error: str | None = field(name="engine_problem", default=None)
    # Measured since the previous status; None without audio.
    level_dbfs: float | None = field(name="level_dbfs", default=None)
    load: float = field(name="load", default=0)  # the fraction of one CPU core
    # Why the installed bundle, or the added model, is not the one in use.
    bundle_error: str | None = field(name="bundle_problem", default=None)


class StatusMeter:
    """Measures the input level and the CPU load between status reports."""

    def __init__(self) -> None:
        self._previous_status: Status | None = None
        self._start_interval(_INTERVAL_AFTER_CHANGE_SECONDS)

    def add_block(self, block: Array) -> None:
        self._energy += float(block @ block)
        self._sample_count += len(block)

    def poll_report(self, status: Status) -> Status | None:
        """Return `status` with the level and load if it changed or a report is due, else None."""
        elapsed_seconds = time.monotonic() - self._start_time
        has_changed = status != self._previous_status
        if not has_changed and elapsed_seconds < self._interval_seconds:
            return None
        level_dbfs = None
        if self._sample_count:
            level_dbfs = round(10 * math.log10(self._energy / self._sample_count + 1e-12), 1)
        load = round((time.process_time() - self._start_cpu_time) / max(elapsed_seconds, 1), 3)
        self._start_interval(_INTERVAL_AFTER_CHANGE_SECONDS if has_changed else _INTERVAL_SECONDS)
        self._previous_status = status
        return replace(status, level_dbfs=level_dbfs, load=load)

    def _start_interval(self, interval_seconds: float) -> None:
        self._start_time, self._start_cpu_time = time.monotonic(), time.process_time()
        self._energy, self._sample_count, self._interval_seconds = 0.0, 0, interval_seconds
