"""Opens a device. The process that holds the lock on its data directory is the only writer."""

import fcntl
import os
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import cast

from edgeid.config.settings import load_settings
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError
from edgeid.operations import rpc
from edgeid.operations.device import Device
from edgeid.storage.data_directory import DataDirectory

_LOCK_TIMEOUT_SECONDS = 180  # another command may be enrolling many speakers
_LOCK_POLL_SECONDS = 0.02


@contextmanager
def open_device(
    directory: Path, on_lock: Callable[[DataDirectory], None] = lambda _: None
) -> Iterator[Device]:
    """Yield a proxy for the daemon on `directory`, or else lock it and call `on_lock` first."""
    with _acquire_lock(directory) as is_locked:
        if is_locked:
            on_lock(DataDirectory(directory))
            yield Device(DataDirectory(directory), _open_microphone)
        else:
            yield cast(Device, rpc.RemoteDevice(directory))


@contextmanager
def serve_device(directory: Path, microphone: Callable[[], Iterator[Array]]) -> Iterator[Device]:
    """Lock `directory` and serve its control socket."""
    with _acquire_lock(directory) as is_locked:
        if not is_locked:
            raise EdgeidError(
                f"a daemon already runs on the data directory {directory}",
                hint="stop it, or set EDGEID_DATA_DIR to another directory",
                code="daemon_running",
            )
        device = Device(DataDirectory(directory), microphone)
        with rpc.serve_requests(device, directory):
            yield device


def is_daemon_running(directory: Path) -> bool:
    try:
        rpc.open_connection(directory).close()
    except (FileNotFoundError, ConnectionRefusedError):
        return False
    return True


def _open_microphone() -> Iterator[Array]:
    from edgeid.audio.microphone import capture_audio

    return capture_audio(load_settings().microphone)


@contextmanager
def _acquire_lock(directory: Path) -> Iterator[bool]:
    """Yield True with `directory` locked, or False if a daemon holds the lock."""
    directory.mkdir(0o700, parents=True, exist_ok=True)
    deadline = time.monotonic() + _LOCK_TIMEOUT_SECONDS
    while not is_daemon_running(directory):
        descriptor = os.open(directory, os.O_RDONLY)
        try:
            if _try_lock(descriptor):
                yield True
                return
        finally:
            os.close(descriptor)
        if time.monotonic() > deadline:
            raise EdgeidError(
                f"timed out after {_LOCK_TIMEOUT_SECONDS} s waiting for the lock on {directory}",
                hint="wait for the other edgeid command, or stop it",
                code="timeout",
            )
        time.sleep(_LOCK_POLL_SECONDS)
    yield False


def _try_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
