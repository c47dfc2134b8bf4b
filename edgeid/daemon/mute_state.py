"""The daemon's mute flag, which is persistent, and its pause, which times out."""

import logging
import time
from contextlib import suppress

from edgeid.errors import EdgeidError, format_error
from edgeid.operations.device import Device

log = logging.getLogger(__name__)

MAX_PAUSE_SECONDS = 300
_PAUSE_SECONDS_BY_PAYLOAD = {b"ON": 30, b"OFF": 0}
_MUTED_BY_PAYLOAD = {b"ON": True, b"OFF": False}
_MAX_PAYLOAD_BYTES = 32


class MuteState:
    """The `handle_` methods take MQTT payloads, and run in the connection's thread."""

    def __init__(self, device: Device) -> None:
        self._device = device
        # Holds only the latest request, so that a flood of messages cannot wear out an SD card.
        self._pending_mute: list[bool] = []
        self._pause_deadline = 0.0
        self._logged_warnings: set[str] = set()

    @property
    def is_paused(self) -> bool:
        return time.monotonic() < self._pause_deadline

    def is_muted(self) -> bool:
        """Apply any pending request first. That writes to disk, so call it from the main loop."""
        if self._pending_mute:
            try:
                self._device.set_muted(self._pending_mute.pop())
            except (EdgeidError, OSError) as error:
                self._warn_once(f"{format_error(error)} (the mute state will be lost on restart)")
        return self._device.is_muted()

    def handle_mute_message(self, payload: bytes) -> None:
        if (value := _normalize_payload(payload)) in _MUTED_BY_PAYLOAD:
            self._pending_mute[:] = [_MUTED_BY_PAYLOAD[value]]
        else:
            self._warn_once("invalid payload on the mute topic; send ON or OFF")

    def handle_pause_message(self, payload: bytes) -> None:
        value = _normalize_payload(payload)
        with suppress(ValueError):
            if (seconds := float(_PAUSE_SECONDS_BY_PAYLOAD.get(value, value))) >= 0:
                self._pause_deadline = time.monotonic() + min(seconds, MAX_PAUSE_SECONDS)
                return
        self._warn_once("invalid payload on the pause topic; send a number of seconds, ON or OFF")

    def _warn_once(self, warning: str) -> None:
        if warning not in self._logged_warnings:
            self._logged_warnings.add(warning)
            log.warning("%s", warning)


def _normalize_payload(payload: bytes) -> bytes:
    return payload.strip().upper() if len(payload) <= _MAX_PAYLOAD_BYTES else b""
