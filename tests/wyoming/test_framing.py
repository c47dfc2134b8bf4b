import json
import socket

import pytest

from edgeid.errors import EdgeidError
from edgeid.wyoming.framing import MAX_MESSAGE_BYTES, read_messages


def parse_messages(data):
    reader, writer = socket.socketpair()
    with reader, writer:
        writer.sendall(data)
        writer.shutdown(socket.SHUT_WR)
        return list(read_messages(reader))


def encode_header(**fields):
    return json.dumps({"type": "audio-chunk"} | fields).encode() + b"\n"


def test_read_messages_preserves_raw_bytes():
    frames = [encode_header(payload_length=3) + b"abc", encode_header(data=None)]
    messages = parse_messages(b"".join(frames))
    assert [message.raw for message in messages] == frames
    assert [(event.data, event.payload) for event, _ in messages] == [({}, b"abc"), ({}, None)]


@pytest.mark.parametrize("length_field", ["data_length", "payload_length"])
@pytest.mark.parametrize(
    ("length", "expected_code"), [(100, "invalid_message"), (MAX_MESSAGE_BYTES, "limit_exceeded")]
)
def test_read_messages_rejects_truncated_or_oversized_body(length_field, length, expected_code):
    with pytest.raises(EdgeidError) as exception_info:
        parse_messages(encode_header(**{length_field: length}) + b"abc")
    assert exception_info.value.code == expected_code
