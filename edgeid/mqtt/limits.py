"""The limits that a broker announces in its MQTT 5 CONNACK."""

from typing import NamedTuple

# The fixed header, the topic's length, the packet id and the length of the properties.
_PUBLISH_OVERHEAD_BYTES = 5 + 2 + 2 + 1


class BrokerLimits(NamedTuple):
    has_mqtt_5: bool = True  # if not, it announces no limits, and has the defaults
    can_retain: bool = True
    qos: int = 1  # the highest that both sides use
    max_packet_bytes: int = 2**28  # the protocol's own limit
    max_in_flight: int = 20  # unacknowledged messages

    @property
    def reports_rejections(self) -> bool:
        """Only an MQTT 5 PUBACK has a reason code. Otherwise, the broker drops silently."""
        return self.has_mqtt_5 and self.qos > 0

    def get_max_payload_bytes(self, topic: str) -> int:
        return self.max_packet_bytes - compute_packet_bytes(topic, b"")


def compute_packet_bytes(topic: str, payload: bytes) -> int:
    """Return an upper bound on the size of a PUBLISH packet."""
    return _PUBLISH_OVERHEAD_BYTES + len(topic.encode()) + len(payload)
