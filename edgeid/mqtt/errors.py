"""Errors that name the broker's limit or refusal, from its reason code's name."""

import ssl
from collections.abc import Sequence

from edgeid.errors import EdgeidError
from edgeid.mqtt.limits import BrokerLimits, compute_packet_bytes
from edgeid.mqtt.topics import Message

# By OpenSSL's X509_V_ERR code. The other codes mean that the CA is unknown or invalid.
_CERTIFICATE_HINTS = {
    9: "set this device's clock",
    10: "renew the broker's certificate, or set this device's clock",
    **dict.fromkeys((62, 64), "in mqtt.url, use the host name in the broker's certificate"),
}
_LOGIN_REASONS = "Not authorized", "Bad user name or password"
_MIN_USABLE_PACKET_BYTES = 1024  # holds any CONNECT, SUBSCRIBE or event with ordinary names


class BrokerError(EdgeidError):
    """The broker is unreachable or rejects this client. A retry may succeed."""


class RejectionError(BrokerError):
    """The broker refuses one message or subscription. The connection is still usable."""


def require_usable_packet_size(url: str, limits: BrokerLimits) -> None:
    if limits.max_packet_bytes < _MIN_USABLE_PACKET_BYTES:
        raise RejectionError(
            f"the broker at {url} limits packets to {limits.max_packet_bytes} bytes, "
            f"and an event or a command may need {_MIN_USABLE_PACKET_BYTES}",
            hint="raise its max_packet_size",
            code="broker_limit",
        )


def build_socket_error(url: str, error: Exception) -> BrokerError:
    if isinstance(error, ssl.SSLCertVerificationError):
        return BrokerError(
            f"the TLS certificate of the broker at {url} is not trusted ({error.verify_message})",
            hint=_CERTIFICATE_HINTS.get(
                error.verify_code, "set mqtt.ca_file to the broker's CA certificate"
            ),
            code="broker_untrusted",
        )
    if isinstance(error, ssl.SSLError):
        return BrokerError(
            f"the broker at {url} did not complete the TLS handshake ({error.reason})",
            hint="check that the port in mqtt.url uses TLS, and whether it needs mqtt.cert_file",
            code="broker_unreachable",
        )
    return BrokerError(
        f"the broker at {url} cannot be reached ({getattr(error, 'strerror', None) or error})",
        hint="start it, or correct mqtt.url",
        code="broker_unreachable",
    )


def build_handshake_error(url: str, reason: str | None, limits: BrokerLimits) -> BrokerError:
    """`reason` is None if no CONNACK arrived."""
    if reason in _LOGIN_REASONS:
        return BrokerError(
            f"the broker at {url} refused the login ({reason})",
            hint="check mqtt.username and its password",
            code="broker_denied",
        )
    if reason:
        return BrokerError(
            f"the broker at {url} refused the connection ({reason})",
            hint="check the broker's log",
            code="broker_refused",
        )
    if limits.max_packet_bytes < _MIN_USABLE_PACKET_BYTES:
        return build_disconnect_error(url, None, limits)
    return BrokerError(
        f"the broker at {url} did not complete the MQTT handshake",
        hint="check the port in mqtt.url, and its scheme (mqtt:// or mqtts://)",
        code="broker_unreachable",
    )


def build_disconnect_error(url: str, reason: str | None, limits: BrokerLimits) -> BrokerError:
    """`reason` is None if the broker sent no DISCONNECT."""
    message = f"the connection to the broker at {url} was lost"
    if limits.max_packet_bytes < _MIN_USABLE_PACKET_BYTES:
        return BrokerError(
            f"{message}: it limits packets to {limits.max_packet_bytes} bytes",
            hint=f"raise its max_packet_size to at least {_MIN_USABLE_PACKET_BYTES}",
            code="broker_limit",
        )
    if reason == "Session taken over":
        hint = "give each device its own name, with `edgeid setup`"
    else:
        hint = "check the network and the broker's log"
    return BrokerError(f"{message} ({reason})" if reason else message, hint, "broker_disconnected")


def build_size_error(url: str, message: Message, limits: BrokerLimits) -> RejectionError:
    packet_bytes = compute_packet_bytes(message.topic, message.payload)
    return RejectionError(
        f"the broker at {url} limits packets to {limits.max_packet_bytes} bytes, "
        f"and a message to {message.topic} needs {packet_bytes}",
        hint="raise its max_packet_size",
        code="broker_limit",
    )


def build_publish_error(url: str, topic: str, reason: str) -> RejectionError:
    if reason in _LOGIN_REASONS:
        return RejectionError(
            f"the broker at {url} denies publishing to {topic}",
            hint="allow that topic in its ACL, which may expect the device's name as mqtt.username",
            code="broker_denied",
        )
    return RejectionError(
        f"the broker at {url} rejected a message to {topic} ({reason})",
        hint="check its message_size_limit, its quotas and its log",
        code="broker_limit",
    )


def build_subscribe_error(url: str, topics: Sequence[str], reason: str) -> RejectionError:
    return RejectionError(
        f"the broker at {url} refused the subscription to {', '.join(topics)} ({reason})",
        hint="allow subscribing in its ACL",
        code="broker_denied",
    )
