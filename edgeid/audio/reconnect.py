"""A microphone source that reopens after a failure, and is closed while the device is muted."""

import logging
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import closing

from edgeid.audio.microphone import EMPTY_BLOCK, POLL_SECONDS, create_unavailable_error, poll_audio
from edgeid.audio.pipe import STALL_TIMEOUT_SECONDS
from edgeid.audio.portaudio import PortAudioProcess
from edgeid.config.settings import MicrophoneSettings
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError

log = logging.getLogger(__name__)

_RETRY_SECONDS = 2
# Once a failure is reported, wait longer for a first block. A suspended source resumes an open
# stream immediately, and each timeout costs a new process.
_REOPEN_TIMEOUT_SECONDS = 10
_SLOW_START_SECONDS = 4  # reported without a restart, since a small board may only be slow


class ReconnectingMicrophone:
    """`error` is the latest failure. Only audio clears it, so a reload cannot hide a stall."""

    def __init__(self) -> None:
        self._portaudio = PortAudioProcess()
        self._is_first_session = True
        self.error: EdgeidError | None = None

    def read_blocks(
        self, settings: MicrophoneSettings, is_muted: Callable[[], bool]
    ) -> Generator[Array | None]:
        """Yield blocks, which are empty while no audio arrives. None marks a discontinuity.

        Each step waits for about `POLL_SECONDS` at most, so that the caller stays responsive.
        """
        is_first_session, self._is_first_session = self._is_first_session, False
        if not settings.enabled:
            self.error = None
        retry_time = 0.0
        with closing(self._portaudio):
            while True:
                if is_muted() or not settings.enabled:
                    self._portaudio.close()
                elif time.monotonic() >= retry_time:
                    retry_time = time.monotonic() + _RETRY_SECONDS
                    try:
                        yield from self._capture_until_muted(settings, is_muted)
                        retry_time = 0
                    except EdgeidError as error:
                        # Fail at startup, but never exit because of a reload.
                        if error.code == "missing_dependency" and is_first_session:
                            raise
                        self._report_error(error)
                        yield None
                    continue
                yield EMPTY_BLOCK
                time.sleep(POLL_SECONDS)

    def _capture_until_muted(
        self, settings: MicrophoneSettings, is_muted: Callable[[], bool]
    ) -> Iterator[Array]:
        timeout_seconds = _REOPEN_TIMEOUT_SECONDS if self.error else STALL_TIMEOUT_SECONDS
        is_listening, report_time = False, time.monotonic() + _SLOW_START_SECONDS
        for block in poll_audio(self._portaudio, settings, timeout_seconds):
            if is_muted():
                self._portaudio.close()
                return
            if len(block) and not is_listening:
                is_listening, self.error = True, None
                log.info("listening")
            elif not is_listening and not self.error and time.monotonic() > report_time:
                message = f"the microphone has not opened within {_SLOW_START_SECONDS} s"
                self._report_error(create_unavailable_error(message, "check the sound server"))
            yield block

    def _report_error(self, error: EdgeidError) -> None:
        if str(error) != str(self.error):
            log.warning("%s (trying again until it works)", error)
        self.error = EdgeidError(error.message, error.hint, error.code)  # without the traceback
