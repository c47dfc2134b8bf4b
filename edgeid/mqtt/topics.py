"""MQTT messages and a device's topic names."""

from typing import NamedTuple


class Message(NamedTuple):
    topic: str
    payload: bytes
    retain: bool = False


def build_topic(device: str, subtopic: str) -> str:
    return f"edgeid/{device}/{subtopic}"


def build_availability_message(device: str, *, is_online: bool) -> Message:
    payload = b"online" if is_online else b"offline"
    return Message(build_topic(device, "availability"), payload, retain=True)
