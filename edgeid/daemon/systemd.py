"""The sd_notify protocol. Every call is a no-op when NOTIFY_SOCKET is not set."""

import os
import socket
import time
from contextlib import suppress


def notify_systemd(state: str) -> None:
    if address := os.environ.get("NOTIFY_SOCKET"):
        if address.startswith("@"):  # the abstract namespace
            address = "\0" + address[1:]
        with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender, suppress(OSError):
            sender.sendto(state.encode(), socket.MSG_DONTWAIT, address)


def notify_reloading() -> None:
    """Announce a reload. systemd uses the timestamp to match it to its request."""
    timestamp_microseconds = time.clock_gettime_ns(time.CLOCK_MONOTONIC) // 1000
    notify_systemd(f"RELOADING=1\nMONOTONIC_USEC={timestamp_microseconds}")


class Watchdog:
    """Disabled if WATCHDOG_PID names another process, from which the variables were inherited."""

    def __init__(self) -> None:
        is_watched = os.environ.get("WATCHDOG_PID") in (None, str(os.getpid()))
        timeout_microseconds = int(os.environ.get("WATCHDOG_USEC", "0")) if is_watched else 0
        self._interval_seconds = timeout_microseconds / 1e6 / 4
        self._next_keepalive_time = 0.0

    def send_keepalive(self) -> None:
        """Send WATCHDOG=1, at most four times per WATCHDOG_USEC."""
        if self._interval_seconds and (now := time.monotonic()) >= self._next_keepalive_time:
            self._next_keepalive_time = now + self._interval_seconds
            notify_systemd("WATCHDOG=1")
