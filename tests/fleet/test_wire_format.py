"""Pins the names that other versions read: in fleet messages, the status and stored files."""

import json

import msgspec
import pytest

from edgeid.daemon.status import Status
from edgeid.fleet import protocol
from edgeid.fleet.keys import DEVICE_KEY_FORMAT, FLEET_KEY_FORMAT, DeviceKey, FleetKey
from edgeid.fleet.protocol import Command, Forget, Fragment, Progress, Reply, Result
from edgeid.fleet.workstation_state import (
    WORKSTATION_STATE_FORMAT,
    RollbackRecord,
    WorkstationState,
)
from edgeid.operations.results import ForgetResult, SpeakerInfo
from edgeid.serialization import codec
from edgeid.storage.export_directory import (
    MANIFEST_FORMAT,
    DeviceListing,
    ExportEntry,
    ExportManifest,
)
from edgeid.storage.label_history import LABELS_FORMAT, StoredLabels
from edgeid.storage.tombstones import Tombstones

FORGET, FORGET_FIELDS = Forget("Ada", "7"), {"type": "Forget", "name": "Ada", "id": "7"}
RESULT, RESULT_FIELDS = Result("m", "h", "c"), {"message": "m", "hint": "h", "code": "c"}
DEVICE_KEY, DEVICE_KEY_FIELDS = DeviceKey(b"s", b"v"), {"secret": b"s", "verifier": b"v"}
FILE_HEADER_BYTES = 40

MESSAGES = [
    (
        protocol.Install(b"x", 1, True, ["Ada"]),
        {"type": "Install", "sha256": b"x", "size": 1, "force": True, "restore": ["Ada"]},
    ),
    (protocol.Rollback("b", True), {"type": "Rollback", "away_from": "b", "force": True}),
    (protocol.CatchUp([FORGET]), {"type": "CatchUp", "forgets": [FORGET_FIELDS]}),
    (protocol.Rename("a", "b"), {"type": "Rename", "old": "a", "new": "b"}),
    (protocol.ListSpeakers(), {"type": "ListPeople"}),
    (protocol.ListRecordings(True), {"type": "ListRecordings", "with_directory_id": True}),
    (protocol.RecordingList({"Ada": [16 * "a"]}, "d"), [{"Ada": [16 * "a"]}, "d"]),
    (
        protocol.FetchRecording("Ada", "r", bytes(32)),
        {"type": "Collect", "name": "Ada", "recording": "r", "public_key": bytes(32)},
    ),
    (
        Command("i", "d", "c", FORGET, 3),
        {"id": "i", "device": "d", "challenge": "c", "order": FORGET_FIELDS, "answered": 3},
    ),
    (Fragment("i", 3, b"x"), {"command": "i", "offset": 3, "data": b"x"}),
    (
        Progress("i", "done", "c", 3, "t", b"x", 4, RESULT),
        {"command": "i", "state": "done", "challenge": "c", "received": 3, "text": "t"}
        | {"answer": b"x", "answer_size": 4, "result": RESULT_FIELDS},
    ),
    (
        Reply(b"x", "t", "d", RESULT),
        {"progress": b"x", "refused": "t", "about": "d", "error": RESULT_FIELDS},
    ),
    (
        Status("v", "b", "e", 2, "ok", True, False, "p", -3.0, 0.5, "q"),
        {"version": "v", "bundle": "b", "engine": "e", "voices": 2, "microphone": "ok"}
        | {"muted": True, "paused": False, "engine_problem": "p", "level_dbfs": -3.0, "load": 0.5}
        | {"bundle_problem": "q"},
    ),
    (
        SpeakerInfo("Ada", 2.0, "device", True, "i", False),
        {"name": "Ada", "seconds": 2.0, "source": "device", "usable": True, "id": "i"}
        | {"in_bundle": False},
    ),
    (
        ForgetResult(True, ["Ada"], ["r"]),
        {"was_known": True, "names": ["Ada"], "recordings": ["r"]},
    ),
]
FILES = [
    (
        MANIFEST_FORMAT,
        b"EDGEEX",
        ExportManifest(
            [DeviceListing("hall", {"i"}, {ExportEntry("Ada", 16 * "a", "s")})], {16 * "a": {"c"}}
        ),
        {
            "devices": [
                {
                    "device_name": "hall",
                    "identifiers": ["i"],
                    "entries": [{"name": "Ada", "recording_id": 16 * "a", "speaker_id": "s"}],
                }
            ],
            "checksums": {16 * "a": ["c"]},
        },
    ),
    (
        LABELS_FORMAT,
        b"EDGELB",
        StoredLabels({"stranger-1": [(1.0, 2.0)]}, {"h": []}),
        {"unknown": {"stranger-1": [[1.0, 2.0]]}, "enrolled": {"h": []}},
    ),
    (DEVICE_KEY_FORMAT, b"EDGEDK", DEVICE_KEY, DEVICE_KEY_FIELDS),
    (
        FLEET_KEY_FORMAT,
        b"EDGEFK",
        FleetKey(b"k", DEVICE_KEY),
        {"signer": b"k", "device": DEVICE_KEY_FIELDS},
    ),
    (
        WORKSTATION_STATE_FORMAT,
        b"EDGEFL",
        WorkstationState(
            Tombstones(b"s", frozenset("m")),
            {"hall": [FORGET]},
            {"hall": RollbackRecord("b", True, "a")},
        ),
        {"forgotten": {"salt": b"s", "marks": ["m"]}, "owed": {"hall": [FORGET_FIELDS]}}
        | {"rollbacks": {"hall": {"away_from": "b", "done": True, "to": "a"}}},
    ),
]


@pytest.mark.parametrize(
    ("message", "fields"), MESSAGES, ids=[type(message).__name__ for message, _ in MESSAGES]
)
def test_message_wire_names_are_stable(message, fields):
    assert msgspec.msgpack.decode(codec.encode(message)) == fields
    assert codec.decode(codec.encode(fields), type(message)) == message


@pytest.mark.parametrize(("file_format", "magic", "value", "fields"), FILES)
def test_file_field_names_are_stable(file_format, magic, value, fields):
    data = file_format.serialize(value)
    assert data.startswith(magic + b"\0\1")
    assert msgspec.msgpack.decode(data[FILE_HEADER_BYTES:]) == fields
    assert file_format.deserialize(data, "file") == value


def test_unknown_name_result_keeps_legacy_text():
    assert str(Result.from_unknown_name("Ada")) == "Ada was not enrolled"


@pytest.mark.parametrize(
    ("state", "text", "expected_code"),
    [
        ("done", "forgot Ada", "ok"),
        ("done", "Ada was not enrolled", "speaker_not_found"),
        ("failed", "No space left on device; free some space", "remote_error"),
    ],
)
def test_decode_progress_derives_result_from_legacy_text(state, text, expected_code):
    fields = {"command": "i", "state": state, "challenge": "c", "text": text}
    result = protocol.decode_progress(codec.encode(fields)).result
    assert (result.code, str(result)) == (expected_code, text)


def test_decode_reply_derives_error_from_legacy_text():
    reply = protocol.decode_reply(json.dumps({"refused": "cause; fix", "about": "d"}).encode())
    assert (reply.error.code, str(reply.error)) == ("remote_error", "cause; fix")
