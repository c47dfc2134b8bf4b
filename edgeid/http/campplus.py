"""Installs CAM++ for the page, in a background thread."""

import logging
import threading
from functools import cache
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from edgeid.config.settings import get_data_directory
from edgeid.errors import EdgeidError
from edgeid.http.errors import WebError, create_web_error
from edgeid.operations.campplus import install_campplus
from edgeid.operations.device import Device

log = logging.getLogger(__name__)

_UNEXPECTED_ERROR = WebError(
    "internal_error", "installing CAM++ failed unexpectedly", "see the daemon's log"
)


class Installation(Struct, frozen=True):
    attempt: int  # lets a page distinguish this result from that of an earlier attempt
    state: Literal["running", "succeeded", "failed"] = "running"
    downloaded_bytes: int = 0
    total_bytes: int = 0
    error: WebError | None = None


class CampplusInstaller:
    """Runs at most one installation at a time. `installation` is the most recent."""

    def __init__(self, device: Device) -> None:
        self._device, self._lock = device, threading.Lock()
        self.installation = Installation(attempt=0, state="succeeded")

    def start_installation(self) -> Installation:
        """Start an installation, or return the one that is running."""
        with self._lock:
            if self.installation.state != "running":
                self.installation = Installation(self.installation.attempt + 1)
                threading.Thread(target=self._run_installation, daemon=True).start()
            return self.installation

    def _run_installation(self) -> None:
        web_error = None
        try:
            install_campplus(self._device, get_data_directory(), self._update_progress)
        except (EdgeidError, OSError) as error:
            web_error = create_web_error(error)
        except Exception:  # otherwise the state would stay "running" and block every retry
            log.exception(_UNEXPECTED_ERROR.message)
            web_error = _UNEXPECTED_ERROR
        self.installation = replace(
            self.installation, state="failed" if web_error else "succeeded", error=web_error
        )

    def _update_progress(self, downloaded_bytes: int, total_bytes: int) -> None:
        self.installation = replace(
            self.installation, downloaded_bytes=downloaded_bytes, total_bytes=total_bytes
        )


@cache
def get_installer(device: Device) -> CampplusInstaller:
    """Return the one installer of `device`, which outlives the server's restart on a reload."""
    return CampplusInstaller(device)
