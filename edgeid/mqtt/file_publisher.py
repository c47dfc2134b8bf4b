"""Publishes the events of a file. It never reconnects: any undelivered event is an error."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress

import msgspec

from edgeid.config.settings import MqttSettings
from edgeid.mqtt.connection import TIMEOUT_SECONDS, Connection
from edgeid.mqtt.credentials import BrokerCredentials
from edgeid.mqtt.errors import RejectionError
from edgeid.mqtt.topics import Message, build_availability_message, build_topic
from edgeid.streaming.events import Event
from edgeid.text import format_count


@contextmanager
def open_file_publisher(settings: MqttSettings, device: str) -> Iterator[Callable[[Event], None]]:
    """Yield a function that publishes an event, and raises BrokerError if it is not accepted."""
    topic, offline = (
        build_topic(device, "event"),
        build_availability_message(device, is_online=False),
    )
    unconfirmed: set[bytes] = set()  # payloads that the broker may have dropped silently
    connection = Connection(
        BrokerCredentials(settings),
        f"edgeid-{device}",
        offline,
        lambda message: unconfirmed.discard(message.payload),
    )

    def publish_event(event: Event) -> None:
        payload = msgspec.json.encode(event)
        if not connection.limits.reports_rejections:
            unconfirmed.add(payload)
        connection.deliver_messages(Message(topic, payload))

    with closing(connection):
        if not connection.limits.reports_rejections:
            with suppress(RejectionError):  # reported below, once the events have been sent
                connection.subscribe_to_topics(topic)
        connection.deliver_messages(build_availability_message(device, is_online=True))
        try:
            yield publish_event
            connection.wait_until(lambda: not unconfirmed, TIMEOUT_SECONDS)
        finally:
            connection.wait_until(connection.publish_message(offline), TIMEOUT_SECONDS)
    if unconfirmed:
        cause = "allows only QoS 0" if connection.limits.has_mqtt_5 else "lacks MQTT 5"
        raise RejectionError(
            f"the broker at {settings.url} may have dropped "
            f"{format_count(len(unconfirmed), 'event')}: it {cause}, so it reports no denials, "
            "and it did not echo them",
            hint=f"allow both publishing and subscribing to {topic} in its ACL",
            code="broker_denied",
        )
