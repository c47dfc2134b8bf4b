"""The daemon's main loop, which serves a device until its audio ends or a signal stops it.

One thread owns the engine. Sources and sinks only enqueue.
"""

import logging
import signal
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import ExitStack, closing

from edgeid.audio.broadcaster import AudioBroadcaster
from edgeid.audio.pipe import PipeSource
from edgeid.audio.reconnect import ReconnectingMicrophone
from edgeid.config.settings import Settings, get_data_directory, load_settings
from edgeid.daemon.listener import Listener, Sink
from edgeid.daemon.mute_state import MuteState
from edgeid.daemon.reload import ActiveSettings, serve_reload_requests
from edgeid.daemon.session import Connector, DaemonSession
from edgeid.daemon.silence import SilenceDetector
from edgeid.daemon.status import Status
from edgeid.daemon.systemd import Watchdog, notify_reloading, notify_systemd
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError, format_error
from edgeid.operations.access import serve_device
from edgeid.operations.changes import SpeakerNameMap
from edgeid.version import __version__

log = logging.getLogger(__name__)

type AudioSource = Iterable[Array | None]  # None marks a gap in the audio


class Daemon:
    """Reads `stream`, or the microphone if it is None.

    `connect_interfaces` is called at startup and on each reload (SIGHUP or `edgeid reload`).
    """

    def __init__(
        self,
        printers: Sequence[Sink],
        stream: PipeSource | Iterator[Array] | None,
        connect_interfaces: Connector,
        *,
        is_live: bool,
    ) -> None:
        self._printers, self._stream, self._is_live = printers, stream, is_live
        self._connect_interfaces = connect_interfaces
        self._sinks: list[Sink] = []
        self._speaker_changes = SpeakerNameMap([], {})
        self._microphone, self._silence_detector = ReconnectingMicrophone(), SilenceDetector()
        self._broadcaster = AudioBroadcaster(lambda: self._microphone.error)
        self._watchdog = Watchdog()
        self._pending_signals: set[int] = set()
        self._had_terminal = sys.stderr.isatty()
        for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            signal.signal(signal_number, self._handle_signal)

    def run(self, settings: Settings) -> None:
        with (
            serve_device(get_data_directory(), self._broadcaster.receive_blocks) as self._device,
            serve_reload_requests(get_data_directory()) as self._reload_server,
        ):
            if not self._device.get_active_bundle().speakers:
                log.info("nobody is enrolled yet; run `edgeid enroll NAME` (no restart is needed)")
            self._mute_state = MuteState(self._device)
            self._listener = Listener(
                self._device.get_active_bundle, settings, self._sinks, is_live=self._is_live
            )
            session = self._open_session(settings)
            while self._run_session(session):
                session = self._reload_settings()

    def _handle_signal(self, signal_number: int, _: object) -> None:
        # Closing a terminal also sends SIGHUP, and must not leave the microphone open.
        is_terminal_closed = self._had_terminal and not sys.stderr.isatty()
        self._pending_signals.add(signal.SIGTERM if is_terminal_closed else signal_number)

    def _reload_settings(self) -> DaemonSession:
        try:
            settings = load_settings()
            self._listener.apply_settings(settings)
            return self._open_session(settings)
        except (EdgeidError, OSError) as error:
            reload_error, previous_settings = format_error(error), self._active_settings.settings
        log.error("%s (keeping the previous settings)", reload_error)
        self._listener.apply_settings(previous_settings)
        return self._open_session(previous_settings, reload_error)

    def _open_session(self, settings: Settings, reload_error: str | None = None) -> DaemonSession:
        self._sinks[:] = self._printers
        session = DaemonSession(
            settings, self._device, self._listener, self._mute_state, self._sinks
        )
        with ExitStack() as on_failure:
            on_failure.push(session.exit_stack)
            self._connect_interfaces(session)
            on_failure.pop_all()
        self._active_settings = ActiveSettings(settings, reload_error)
        return session

    def _run_session(self, session: DaemonSession) -> bool:
        """Return whether a reload ended the session."""
        # The generator opens the microphone only if it is iterated.
        blocks = self._microphone.read_blocks(session.settings.microphone, self._device.is_muted)
        with session.exit_stack, self._listener, closing(blocks):
            if self._stream:
                for callback in session.stream_start_callbacks:
                    callback()
            notify_systemd("READY=1")
            self._reload_server.complete_reload_requests(self._active_settings)
            self._process_audio(session, self._stream or blocks)
            # Notify before the session closes, which may wait for the broker.
            if should_reload := self._pending_signals == {signal.SIGHUP}:
                self._pending_signals.discard(signal.SIGHUP)
                notify_reloading()
            else:
                notify_systemd("STOPPING=1")
        return should_reload

    def _process_audio(self, session: DaemonSession, source: AudioSource) -> None:
        """Process blocks until `source` ends, a signal arrives or a client requests a reload."""
        device, listener, previous_bundle, was_muted = self._device, self._listener, None, False
        for block in source:
            is_muted = self._is_live and self._mute_state.is_muted()
            is_paused = self._mute_state.is_paused
            if is_muted != was_muted:
                log.info("muted; run `edgeid unmute` to resume" if is_muted else "unmuted")
                was_muted = is_muted
            bundle = device.get_active_bundle()
            if self._is_live:
                self._silence_detector.add_block(None if is_muted else block)
            if block is None:
                listener.flush()
            elif is_muted or is_paused:
                listener.skip_samples(len(block))
            else:
                for audio_callback in (self._broadcaster.publish_block, *session.audio_callbacks):
                    audio_callback(block)
                listener.process_block(block)
            self._watchdog.send_keepalive()

            if bundle is not previous_bundle:
                previous_bundle = bundle
                self._speaker_changes = self._speaker_changes.track_changes(device.list_speakers())
                for speaker_callback in session.speaker_callbacks:
                    speaker_callback(self._speaker_changes)
            fallback_error = device.get_fallback_error()
            status = Status(
                version=__version__,
                bundle_id=device.get_bundle_id(),
                engine=listener.engine_name,
                speaker_count=len(bundle.speakers),
                microphone=self._get_microphone_state(session.settings),
                muted=is_muted,
                paused=is_paused,
                engine_error=listener.engine_error,
                bundle_error=str(fallback_error) if fallback_error else None,
            )
            for status_callback in session.status_callbacks:
                status_callback(status)
            if self._reload_server.poll_requests(self._active_settings):
                self._pending_signals.add(signal.SIGHUP)
            if self._pending_signals:
                return

    def _get_microphone_state(self, settings: Settings) -> str:
        pipe_error = self._stream.error_message if isinstance(self._stream, PipeSource) else None
        if error := pipe_error or self._microphone.error:
            return str(error)
        if not settings.microphone.enabled:
            return "none"
        return self._silence_detector.error_message or "ok"
