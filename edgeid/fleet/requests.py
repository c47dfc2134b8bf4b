"""Executes a workstation's requests on a device."""

import hashlib
from typing import NamedTuple

from nacl.public import PublicKey, SealedBox

from edgeid.errors import EdgeidError
from edgeid.fleet import protocol
from edgeid.fleet.protocol import Result
from edgeid.operations.device import Device
from edgeid.operations.results import InstallResult
from edgeid.serialization import codec
from edgeid.speakers.names import get_name_key
from edgeid.text import format_count


class Response(NamedTuple):
    result: Result
    body: bytes = b""


def dispatch_request(
    request: protocol.Request, data: bytes, device: Device, *, share_recordings: bool
) -> Response:
    """Execute `request`. `data` is the bundle for `Install`, and is otherwise empty."""
    match request:
        case protocol.Install(sha256, _, force, restored_names):
            if hashlib.sha256(data).digest() != sha256:
                raise EdgeidError(
                    "the SHA-256 of the received bundle does not match the signed checksum",
                    hint="push it again",
                    code="checksum_mismatch",
                )
            installation = device.install_bundle(data, "the bundle", force, restored_names)
            return Response(_summarize_install(installation))
        case protocol.Rollback(from_bundle_id, force):
            result = Result(f"already uses bundle {device.get_bundle_id()}")
            if device.get_bundle_id() == from_bundle_id:
                result = _summarize_install(device.roll_back_bundle(force))
            return Response(result, device.get_bundle_id().encode())
        case protocol.Forget(name, request_id):
            deletion = device.apply_forget_request(name, request_id)
            if deletion.was_known:
                return Response(Result(f"forgot {name}"), codec.encode(deletion))
            return Response(Result.from_unknown_name(name), codec.encode(deletion))
        case protocol.CatchUp(forget_requests):
            for forget_request in forget_requests:
                device.apply_forget_request(forget_request.name, forget_request.request_id)
            return Response(Result("applied the pending deletions"))
        case protocol.Rename(old_name, new_name):
            return Response(_rename_speaker(device, old_name, new_name))
        case protocol.ListSpeakers():
            return Response(Result(), codec.encode(device.list_speakers()))
        case protocol.ListRecordings() | protocol.FetchRecording() if not share_recordings:
            raise EdgeidError(
                "share_recordings is false on the device, so it does not export audio",
                hint="set `share_recordings: true` in its settings",
                code="permission_denied",
            )
        case protocol.ListRecordings(with_directory_id):
            ids_by_name = device.list_local_recordings()
            recordings = protocol.RecordingList(ids_by_name, device.get_directory_id())
            body = codec.encode(recordings if with_directory_id else ids_by_name)
            return Response(Result(), body)
        case protocol.FetchRecording(name, recording_id, public_key):
            box = SealedBox(PublicKey(public_key))
            return Response(Result(), box.encrypt(device.export_recording(name, recording_id)))


def _rename_speaker(device: Device, old_name: str, new_name: str) -> Result:
    enrolled_keys = {get_name_key(speaker.name) for speaker in device.list_speakers()}
    if get_name_key(old_name) in enrolled_keys:
        device.rename_speaker(old_name, new_name)
        return Result(f"{old_name} is now {new_name}")
    if get_name_key(new_name) in enrolled_keys:
        return Result(f"has {new_name} already")
    return Result.from_unknown_name(old_name)


def _summarize_install(installation: InstallResult) -> Result:
    voices = format_count(installation.people, "voice")
    summary = f"uses bundle {installation.bundle}, with {voices}"
    return Result("; ".join([summary, *installation.changes, *installation.warnings]))
