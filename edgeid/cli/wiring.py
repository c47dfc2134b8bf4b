"""The daemon's composition root. Each interface is imported only if the settings enable it."""

import logging
from dataclasses import dataclass
from functools import cached_property, partial
from typing import TYPE_CHECKING

import msgspec

from edgeid.config.settings import MqttSettings, SatelliteSettings, Settings, get_data_directory
from edgeid.daemon.session import DaemonSession
from edgeid.daemon.status import Status, StatusMeter
from edgeid.dsp.arrays import Array
from edgeid.mqtt.missed_events import MissedEvents
from edgeid.operations.changes import SpeakerNameMap
from edgeid.scoring.decision import Decision
from edgeid.streaming.events import Event

if TYPE_CHECKING:
    from edgeid.http.monitor import Monitor
    from edgeid.mqtt.entity_registry import EntityRegistry
    from edgeid.mqtt.home_assistant import HomeAssistant
    from edgeid.mqtt.publisher import Publisher

log = logging.getLogger(__name__)

_DELIVERY_TIMEOUT_SECONDS = 0.25  # a transcript waits this long for its event to be acknowledged
_STREAM_CONNECT_TIMEOUT_SECONDS = 1


class LiveConnector:
    """Connects every enabled interface. Its missed events survive a reload."""

    def __init__(self) -> None:
        self.missed_events = MissedEvents()
        self._previous_settings: Settings | None = None

    def __call__(self, session: DaemonSession) -> None:
        _Wiring(session, self.missed_events, self._previous_settings).connect_interfaces()
        self._previous_settings = session.settings


def connect_file_publisher(session: DaemonSession) -> None:
    """Publish only events. A file does not wait for a broker, so any failure raises."""
    from edgeid.mqtt.file_publisher import open_file_publisher

    if mqtt := session.settings.mqtt:
        publish_event = session.exit_stack.enter_context(
            open_file_publisher(mqtt, session.settings.device)
        )
        session.sinks.append(lambda event, _: publish_event(event))


@dataclass
class _Wiring:
    session: DaemonSession
    missed_events: MissedEvents
    previous_settings: Settings | None  # before a reload
    publisher: "Publisher | None" = None
    home_assistant: "HomeAssistant | None" = None
    monitor: "Monitor | None" = None

    def connect_interfaces(self) -> None:
        settings = self.session.settings
        if settings.mqtt:
            self._connect_broker(settings.mqtt)
        else:  # a later reload may enable MQTT again, and publish them
            self.session.speaker_callbacks.append(self.missed_events.apply_speaker_changes)
        if settings.page.enabled:
            self._connect_page()
        if settings.satellites:
            self._connect_satellites(settings.satellites)
        # Last, because a reload that fails returns to the previous broker.
        if self.previous_settings and self.previous_settings.mqtt:
            self._registry.clear_previous_broker(self.previous_settings, settings)
        if self.publisher:
            self._registry.record_broker(settings.mqtt)
            self.session.exit_stack.enter_context(self.publisher)

    @cached_property
    def _registry(self) -> "EntityRegistry":
        from edgeid.mqtt.entity_registry import EntityRegistry

        return EntityRegistry(get_data_directory(), self.session.settings.device)

    def _connect_broker(self, mqtt: MqttSettings) -> None:
        from edgeid.fleet.worker import serve_remote_commands
        from edgeid.mqtt.publisher import Publisher

        session, meter = self.session, StatusMeter()
        self.publisher = publisher = Publisher(mqtt, session.settings.device, self.missed_events)
        session.sinks.append(lambda event, _: publisher.publish_event(event))
        session.speaker_callbacks.append(publisher.apply_speaker_changes)
        session.stream_start_callbacks.append(
            partial(publisher.wait_for_first_attempt, _STREAM_CONNECT_TIMEOUT_SECONDS)
        )
        session.exit_stack.enter_context(
            serve_remote_commands(session.device, session.settings, publisher)
        )
        publisher.add_handler(publisher.get_topic("mute"), session.mute_state.handle_mute_message)
        publisher.add_handler(publisher.get_topic("pause"), session.mute_state.handle_pause_message)

        def publish_status(status: Status) -> None:
            if report := meter.poll_report(status):
                payload = msgspec.json.encode(report)
                publisher.publish_message(publisher.get_topic("status"), payload, retain=True)

        session.audio_callbacks.append(meter.add_block)
        session.status_callbacks.append(publish_status)
        self._connect_home_assistant(mqtt, publisher)

    def _connect_home_assistant(self, mqtt: MqttSettings, publisher: "Publisher") -> None:
        from edgeid.mqtt.home_assistant import HomeAssistant, clear_discovery

        session, settings, registry = self.session, self.session.settings, self._registry
        publisher.before_connect = registry.remove_stale_entities
        if not mqtt.home_assistant:
            clear_discovery(publisher, registry)
            return
        satellites = list(settings.satellites.ports) if settings.satellites else []
        self.home_assistant = home_assistant = HomeAssistant(publisher, satellites, registry)
        session.sinks.append(lambda event, _: home_assistant.handle_event(event))
        session.status_callbacks.append(home_assistant.handle_status)
        session.speaker_callbacks.append(
            lambda changes: home_assistant.update_speakers(changes.speakers)
        )

    def _connect_page(self) -> None:
        from edgeid.http.corrections import Corrections
        from edgeid.http.monitor import Monitor
        from edgeid.http.server import serve_page

        session, listener = self.session, self.session.listener
        self.monitor = monitor = Monitor(self._get_broker_state)
        corrections = Corrections(listener.known_impostors)
        session.exit_stack.enter_context(
            serve_page(session.device, monitor, corrections, session.settings)
        )
        session.sinks.append(monitor.record_event)
        session.audio_callbacks.append(lambda block: monitor.record_audio(block, listener.position))
        session.status_callbacks.append(monitor.update_status)
        session.speaker_callbacks.extend(
            [corrections.apply_speaker_changes, monitor.apply_speaker_changes]
        )

    def _get_broker_state(self) -> str:
        if not (publisher := self.publisher):
            return "none is set"
        return publisher.connection_error or publisher.rejection_error or "connected"

    def _connect_satellites(self, settings: SatelliteSettings) -> None:
        from edgeid.wyoming.proxy import serve_proxy
        from edgeid.wyoming.utterance import Host

        session = self.session
        session.speaker_callbacks.append(partial(_warn_about_unenrolled_names, settings))
        host = Host(
            get_engine=session.listener.get_engine,
            is_muted=session.device.is_muted,
            emit_event=self._emit_satellite_event,
            end_command=self._end_satellite_command,
            recommends_campplus=session.listener.should_recommend_campplus,
        )
        session.exit_stack.enter_context(serve_proxy(settings, host, session.settings.device))

    def _emit_satellite_event(self, event: Event, decision: Decision, blocks: list[Array]) -> None:
        for sink in self.session.sinks:
            sink(event, decision)
        if self.monitor:
            self.monitor.attach_satellite_audio(event, blocks)

    def _end_satellite_command(self, event: Event, is_transcribed: bool) -> None:
        if self.home_assistant:
            self.home_assistant.handle_command_end(event, is_transcribed)
        if self.publisher and is_transcribed:
            self.publisher.wait_until_delivered(_DELIVERY_TIMEOUT_SECONDS)


def _warn_about_unenrolled_names(settings: SatelliteSettings, changes: SpeakerNameMap) -> None:
    from edgeid.wyoming.rules import has_unenrolled_name

    enrolled_names = [speaker.name for speaker in changes.speakers]
    for satellite, rules in settings.by_name.items():
        if has_unenrolled_name(rules, enrolled_names):
            log.warning(
                "satellite %s: `allow` lists a name that is not enrolled; see `edgeid voices`",
                satellite,
            )
