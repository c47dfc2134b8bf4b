"""The broker check of `doctor` and `setup`. It returns a summary, or raises."""

from collections.abc import Iterable, Iterator
from contextlib import closing

from edgeid.config.settings import MqttSettings
from edgeid.mqtt import discovery
from edgeid.mqtt.connection import Connection
from edgeid.mqtt.credentials import BrokerCredentials
from edgeid.mqtt.errors import RejectionError, build_size_error, require_usable_packet_size
from edgeid.mqtt.limits import BrokerLimits
from edgeid.mqtt.topics import Message, build_topic
from edgeid.operations.results import SpeakerInfo

_COMMAND_SUBTOPICS = "mute", "pause", "command", "piece"


def check_broker(
    settings: MqttSettings | None,
    device_name: str,
    speakers: Iterable[SpeakerInfo] = (),
    satellites: Iterable[str] = (),
) -> str:
    """`speakers` and `satellites` determine the size of Home Assistant's discovery message."""
    if settings is None:
        return "none is set, so events are only printed"
    topics = [build_topic(device_name, subtopic) for subtopic in _COMMAND_SUBTOPICS]
    with closing(Connection(BrokerCredentials(settings))) as connection:
        limits = connection.limits
        require_usable_packet_size(settings.url, limits)
        if settings.home_assistant:
            entities = discovery.build_entities(device_name, speakers, satellites)
            topic = discovery.get_config_topic(device_name)
            config = Message(topic, discovery.encode_config(device_name, entities))
            if len(config.payload) > limits.get_max_payload_bytes(topic):
                error = build_size_error(settings.url, config, limits)
                hint = f"{error.hint}, or set mqtt.home_assistant to false"
                raise RejectionError(error.message, hint, error.code)
            topics.append(discovery.BIRTH_TOPIC)
        # Neither `online` nor `offline`, and not retained, so subscribers have nothing to act on.
        connection.deliver_messages(Message(build_topic(device_name, "availability"), b""))
        connection.subscribe_to_topics(*topics)
    return f"{settings.url} accepts this login, {'; '.join(_describe_limits(limits))}"


def _describe_limits(limits: BrokerLimits) -> Iterator[str]:
    if limits.reports_rejections:
        yield "and lets it publish and subscribe"
    elif limits.has_mqtt_5:
        yield "but allows only QoS 0, at which it does not say what its ACL allows"
    else:
        yield "but lacks MQTT 5 to say what its ACL allows"
    if not limits.can_retain:
        yield "it has no retained messages (retain_available), which the fleet's commands need"
