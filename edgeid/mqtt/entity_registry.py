"""Records the entities that a device has published to Home Assistant, and removes stale ones."""

import logging
import threading
import time
from collections.abc import Iterable, Sequence
from contextlib import closing, suppress
from pathlib import Path

import msgspec
from msgspec.structs import replace

from edgeid.config.settings import MqttSettings, Settings
from edgeid.errors import EdgeidError, format_error, get_error_details
from edgeid.mqtt import discovery
from edgeid.mqtt.connection import Connection, generate_client_id
from edgeid.mqtt.credentials import BrokerCredentials
from edgeid.mqtt.discovery import Entities
from edgeid.mqtt.errors import RejectionError
from edgeid.mqtt.topics import Message, build_topic
from edgeid.operations.results import SpeakerInfo
from edgeid.serialization.atomic import write_atomically

log = logging.getLogger(__name__)

_MAX_REMOVALS = 1000
_LEGACY_ID_PREFIX = "heard_"  # version 0.1 derived these ids from hashes of speaker names
_REMOVAL_DELAY_SECONDS = 1  # for Home Assistant to free an entity id, so that it can be reused
_RETAINED_TIMEOUT_SECONDS = 0.5  # for a retained message to arrive after subscribing
_TAKEOVER_TIMEOUT_SECONDS = 0.5  # for a broker to disconnect a client whose id was reused

type _Platforms = dict[str, str]  # by entity id


class _RegistryFile(msgspec.Struct, frozen=True, omit_defaults=True):
    # Keyed by every device name that this data directory has used.
    devices: dict[str, _Platforms] = msgspec.field(name="devices")
    # The broker that retains the entities. None if it is unknown, and empty if there is none.
    broker_url: str | None = msgspec.field(name="broker", default=None)


class EntityRegistry:
    """Persists entity ids, since Home Assistant removes an entity only by id. Thread-safe."""

    def __init__(self, data_directory: Path, device: str) -> None:
        self._path, self._device = data_directory / discovery.REGISTRY_FILE_NAME, device
        self._lock = threading.Lock()
        self._contents = self._read_contents()

    @property
    def _devices(self) -> dict[str, _Platforms]:
        return self._contents.devices

    @property
    def is_empty(self) -> bool:
        return not self._devices

    def add_removals(self, entities: Entities) -> Entities:
        """Return `entities` plus a removal for each recorded entity that it lacks."""
        platforms = self._devices.get(self._device, {})
        removed_ids = [
            entity_id
            for entity_id in platforms
            if entity_id not in entities and not entity_id.startswith(_LEGACY_ID_PREFIX)
        ]
        return entities | _build_removals(platforms, removed_ids[:_MAX_REMOVALS])

    def record_entities(self, entities: Entities) -> None:
        platforms = {entity_id: str(entity["platform"]) for entity_id, entity in entities.items()}
        with self._lock:
            self._save_platforms(self._device, platforms | self._get_legacy_platforms())

    def record_broker(self, mqtt: MqttSettings | None) -> None:
        """Record the broker in use, and warn once if the previous one was left with names."""
        previous_url, url = self._contents.broker_url, mqtt.url if mqtt else ""
        if not self.is_empty and previous_url != url:
            if previous_url:
                _warn_about_previous_broker(previous_url, "the settings no longer name it")
            elif previous_url is None and not url:
                _warn_about_previous_broker("", "mqtt.url is not set")
        self._save_broker_url(url)

    def clear_previous_broker(self, previous: Settings, current: Settings) -> None:
        """Clear what `previous` published, with its login, unless `current` still updates it."""
        old_mqtt, new_mqtt = previous.mqtt, current.mqtt
        is_same_device = previous.device == current.device
        if old_mqtt is None or previous.device not in self._devices:
            return
        if is_same_device and new_mqtt and new_mqtt.url == old_mqtt.url:
            return
        try:
            credentials = BrokerCredentials(old_mqtt)
            if not (is_same_device and new_mqtt and _is_same_broker(credentials, new_mqtt)):
                self._clear_device(credentials, previous.device)
            if not (is_same_device and new_mqtt):
                with self._lock:
                    self._save_platforms(previous.device, None)
        except (EdgeidError, OSError) as error:
            _warn_about_previous_broker(old_mqtt.url, get_error_details(error).message)
        self._save_broker_url(new_mqtt.url if new_mqtt else "")

    def remove_stale_entities(self, credentials: BrokerCredentials) -> None:
        """Remove what was published under a previous device name or by version 0.1.

        Call it before publishing discovery. Raises BrokerError.
        """
        for previous_name in self._devices.keys() - {self._device}:
            self._remove_device(credentials, previous_name)
        self._remove_legacy_entities(credentials)

    def _remove_device(self, credentials: BrokerCredentials, device: str) -> None:
        try:
            self._clear_device(credentials, device)
        except RejectionError:
            log.warning(
                "the broker's ACL denies clearing the retained topics of the previous device "
                "name %s, which contain speaker names; delete that device in Home Assistant",
                device,
            )
        with self._lock:
            self._save_platforms(device, None)

    def _clear_device(self, credentials: BrokerCredentials, device: str) -> None:
        # If it is online, this data directory is a copy of another device's.
        if not _is_online(credentials, device):
            _deliver_messages(credentials, _build_clear_messages(device, self._devices[device]))

    def _remove_legacy_entities(self, credentials: BrokerCredentials) -> None:
        if not (legacy_platforms := self._get_legacy_platforms()):
            return
        removals = _build_removals(legacy_platforms, legacy_platforms)
        config = discovery.encode_config(self._device, removals)
        with suppress(RejectionError):  # discovery is then rejected too, which is reported
            _deliver_messages(
                credentials, [Message(discovery.get_config_topic(self._device), config)]
            )
        time.sleep(_REMOVAL_DELAY_SECONDS)
        with self._lock:
            platforms = {
                entity_id: platform
                for entity_id, platform in self._devices[self._device].items()
                if entity_id not in legacy_platforms
            }
            self._save_platforms(self._device, platforms)

    def _get_legacy_platforms(self) -> _Platforms:
        return {
            entity_id: platform
            for entity_id, platform in self._devices.get(self._device, {}).items()
            if entity_id.startswith(_LEGACY_ID_PREFIX)
        }

    def _read_contents(self) -> _RegistryFile:
        try:
            contents = msgspec.json.decode(self._path.read_bytes(), type=dict[str, object])
            if "devices" not in contents:  # version 0.1 did not store the device name
                contents = {"devices": {self._device: contents}}
            return msgspec.convert(contents, _RegistryFile)
        except (FileNotFoundError, msgspec.DecodeError):
            return _RegistryFile({})

    def _save_platforms(self, device: str, platforms: _Platforms | None) -> None:
        """Set the entry of `device`, or delete it if `platforms` is None."""
        entries = self._devices | {device: platforms}
        devices = {name: entry for name, entry in entries.items() if entry is not None}
        self._save_contents(replace(self._contents, devices=devices))

    def _save_broker_url(self, url: str) -> None:
        with self._lock:
            self._save_contents(replace(self._contents, broker_url=url))

    def _save_contents(self, contents: _RegistryFile) -> None:
        previous, self._contents = self._contents, contents
        if contents != previous and (contents.devices or previous.devices):
            try:
                write_atomically(self._path, msgspec.json.encode(contents))
            except OSError as error:
                log.warning("%s (Home Assistant may keep stale entities)", format_error(error))


def refresh_discovery(
    settings: Settings, speakers: Sequence[SpeakerInfo], data_directory: Path
) -> None:
    """Publish discovery for `speakers` on behalf of a stopped daemon. Raises BrokerError."""
    device, mqtt = settings.device, settings.mqtt
    registry = EntityRegistry(data_directory, device)
    registry.record_broker(mqtt)
    if registry.is_empty or mqtt is None:
        return
    satellites = settings.satellites.ports if settings.satellites else ()
    entities = registry.add_removals(discovery.build_entities(device, speakers, satellites))
    config = discovery.encode_config(device, entities) if mqtt.home_assistant else b""
    messages = [
        Message(discovery.get_config_topic(device), config, retain=True),
        Message(build_topic(device, "heard"), b"{}", retain=True),
    ]
    credentials = BrokerCredentials(mqtt)
    registry.remove_stale_entities(credentials)
    _deliver_messages(credentials, messages)
    registry.record_entities(entities)


def _warn_about_previous_broker(url: str, cause: str) -> None:
    log.warning(
        "the previous broker%s may still retain people's names (%s); delete the device in its "
        "Home Assistant, or clear homeassistant/device/+/edgeid/config there",
        url and f" at {url}",
        cause,
    )


def _build_removals(platforms: _Platforms, entity_ids: Iterable[str]) -> Entities:
    return {entity_id: {"platform": platforms[entity_id]} for entity_id in entity_ids}


def _build_clear_messages(device: str, entity_ids: Iterable[str]) -> list[Message]:
    """Return an empty retained message for each retained topic of `device`."""
    subtopics = ["heard", "status", "availability"]
    subtopics += [key.replace("_", "/", 1) for key in entity_ids if key.startswith("speaker")]
    topics = [
        discovery.get_config_topic(device),
        *(build_topic(device, name) for name in subtopics),
    ]
    return [Message(name, b"", retain=True) for name in topics]


def _is_online(credentials: BrokerCredentials, device: str) -> bool:
    messages: list[Message] = []
    with (
        closing(Connection(credentials, on_message=messages.append)) as connection,
        suppress(RejectionError),
    ):
        connection.subscribe_to_topics(build_topic(device, "availability"))
        connection.wait_until(lambda: bool(messages), _RETAINED_TIMEOUT_SECONDS)
    return any(message.payload == b"online" for message in messages)


def _is_same_broker(credentials: BrokerCredentials, other: MqttSettings) -> bool:
    """Return whether two URLs reach one broker, which allows a client id only once.

    Clearing such a broker would make Home Assistant delete the entities, with their settings.
    """
    client_id = generate_client_id()
    with closing(Connection(credentials, client_id)) as connection:
        try:
            Connection(BrokerCredentials(other), client_id).close()
        except (EdgeidError, OSError):
            return False
        return connection.disconnected.wait(_TAKEOVER_TIMEOUT_SECONDS)


def _deliver_messages(credentials: BrokerCredentials, messages: Sequence[Message]) -> None:
    with closing(Connection(credentials)) as connection:
        connection.deliver_messages(*messages)
