"""The device's and the workstation's state machines, connected without a broker."""

import hashlib
import json
import os

import msgspec
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from msgspec.structs import replace

from edgeid.bundle import BUILT_IN_PATH
from edgeid.fleet.keys import FleetKey
from edgeid.fleet.protocol import (
    MAX_MESSAGE_BYTES,
    MAX_PUSH_BYTES,
    Command,
    Forget,
    Fragment,
    Install,
    Rollback,
    decode_progress,
)
from edgeid.fleet.receiver import Receiver
from edgeid.fleet.session import RequestSession
from edgeid.operations.access import open_device
from edgeid.serialization import codec
from tests.support.mutation import generate_mutations

FLEET_KEY = FleetKey.from_random()
DEVICE_KEY = FLEET_KEY.device_key
REQUESTS = [Install(bytes(32), 4, False, ["Ada"]), Rollback("built-in", False), Forget("Ada")]
MESSAGES = [("command", Command("id", "kitchen", "CHALLENGE", request)) for request in REQUESTS]
MESSAGES += [("piece", Fragment("id", 0, b"data"))]


@pytest.fixture
def receiver(tmp_path):
    with open_device(tmp_path / "data") as device:
        yield Receiver(device, "kitchen", DEVICE_KEY)


def run_session(receiver, request, data=b"", alter_fragment=bytes, device="kitchen"):
    """Return the result of `request`. `alter_fragment` is applied to each encrypted fragment."""
    session = RequestSession(FLEET_KEY, device, request, data, 0)
    for now in range(60):
        outbox = [session.check_timers(now, is_online=True)]
        while outbox:
            if message := outbox.pop():
                subtopic, payload = message.topic.rpartition("/")[2], message.payload
                payload = alter_fragment(payload) if subtopic == "piece" else payload
                for reply in receiver.handle_message(subtopic, payload):
                    outbox.append(session.handle_reply(msgspec.json.encode(reply), now))
        if session.succeeded is not None:
            assert session.succeeded == (session.result.code in ("ok", "speaker_not_found"))
            return session.result
    raise AssertionError("the session did not end within 60 s")


def build_install(data, size=None):
    return Install(hashlib.sha256(data).digest(), size or len(data), False, [])


def encrypt_payload(subtopic, plaintext):
    if subtopic == "command":
        return FLEET_KEY.encrypt_and_sign(plaintext)
    return DEVICE_KEY.encrypt_message(plaintext)


def generate_mutated_messages(subtopic, message):
    fields = msgspec.msgpack.decode(codec.encode(message))
    return st.tuples(st.just(subtopic), generate_mutations(fields))


def test_receiver_rejects_invalid_pushes_with_error_code(receiver):
    data = BUILT_IN_PATH.read_bytes()
    install = build_install(data)

    def flip_last_bit(payload):
        return payload[:-1] + bytes([payload[-1] ^ 1])

    def reverse_data(payload):  # as a stolen device could, since it has the shared secret
        fragment = codec.decode(DEVICE_KEY.decrypt_message(payload), Fragment)
        return encrypt_payload("piece", codec.encode(replace(fragment, data=fragment.data[::-1])))

    assert run_session(receiver, install, data, flip_last_bit).code == "decryption_failed"
    assert run_session(receiver, install, data, reverse_data).code == "checksum_mismatch"
    assert run_session(receiver, build_install(data, MAX_PUSH_BYTES + 1)).code == "limit_exceeded"
    assert "edgeid bundle" in run_session(receiver, build_install(b"data"), b"data").message
    assert run_session(receiver, Forget("Ada"), device="hall").code == "wrong_device"
    [reply] = receiver.handle_message("piece", os.urandom(MAX_MESSAGE_BYTES + 1))
    assert reply.error.code == "limit_exceeded"
    assert run_session(receiver, install, data).code == "ok"


def test_forget_of_unknown_name_reports_code(receiver):
    assert run_session(receiver, Forget("Ada")).code == "speaker_not_found"


@settings(max_examples=200, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(["command", "piece"]), st.binary(max_size=200), st.booleans())
def test_receiver_rejects_random_bytes_even_if_signed(receiver, subtopic, data, is_signed):
    payload = encrypt_payload(subtopic, data) if is_signed else data
    [reply] = receiver.handle_message(subtopic, payload)
    assert json.loads(msgspec.json.encode(reply))["refused"]


@settings(max_examples=150, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.one_of(generate_mutated_messages(*pair) for pair in MESSAGES), max_size=5))
def test_receiver_stays_usable_after_signed_mutated_messages(receiver, messages):
    def send_plaintext(subtopic, plaintext):
        return list(receiver.handle_message(subtopic, encrypt_payload(subtopic, plaintext)))

    for subtopic, plaintext in messages:
        [stale_reply] = send_plaintext("command", codec.encode(MESSAGES[0][1]))
        progress = decode_progress(DEVICE_KEY.decrypt_message(stale_reply.encrypted_progress))
        plaintext = plaintext.replace(codec.encode("CHALLENGE"), codec.encode(progress.challenge))
        assert send_plaintext(subtopic, plaintext) or subtopic == "piece"
    result = run_session(receiver, Rollback("another", False))
    assert result.message == "already uses bundle built-in"
