"""Exports the recordings of a fleet's devices into one directory on the workstation."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from nacl.exceptions import CryptoError
from nacl.public import PrivateKey, SealedBox

from edgeid.bundle.schema import RecordingId
from edgeid.fleet.protocol import (
    FetchRecording,
    ListRecordings,
    ListSpeakers,
    RecordingList,
    Result,
)
from edgeid.fleet.session import RequestSession, build_response_error, decode_response
from edgeid.fleet.workstation import Workstation
from edgeid.operations.export import build_listing, require_recordings
from edgeid.operations.results import SpeakerInfo
from edgeid.storage.export_directory import (
    DeviceListing,
    ExportDirectory,
    ExportPlan,
    open_export_directory,
)
from edgeid.text import format_count

_RECORDING_LIST_SCHEMA: Any = RecordingList | dict[str, list[RecordingId]]


def export_fleet(
    workstation: Workstation, path: Path, names: Sequence[str]
) -> list[RequestSession]:
    """Make `path` mirror the speakers called `names` (default: all). Return each device's result.

    The files of a device that does not list its recordings are left as they are.
    """
    sessions, listings = _fetch_listings(workstation)
    if len(listings) == len(sessions):  # otherwise a device that failed may have them
        require_recordings(listings, names)
    with open_export_directory(path) as directory:
        plans = {listing.device_name: directory.create_plan(listing, names) for listing in listings}
        _download_recordings(workstation, directory, plans, sessions)
        for device, plan in plans.items():
            removed_count, notes = directory.prune_entries(plan)
            if removed_count:
                notes.insert(0, f"removed {format_count(removed_count, 'recording')}")
            if (session := sessions[device]).succeeded:
                session.result = Result("; ".join([session.result.message, *notes]))
    return list(sessions.values())


def _fetch_listings(
    workstation: Workstation,
) -> tuple[dict[str, RequestSession], list[DeviceListing]]:
    """Return each device's last session, and the listings of the devices that succeeded."""
    request, listings = ListRecordings(with_directory_id=True), []
    sessions = {session.device: session for session in workstation.broadcast_request(request)}
    requests = {device: ListSpeakers() for device in sessions if sessions[device].succeeded}
    for session in workstation.send_requests(requests):
        device = session.device
        if session.succeeded:
            recordings = decode_response(sessions[device], _RECORDING_LIST_SCHEMA)
            if isinstance(recordings, dict):
                recordings = RecordingList(recordings, directory_id="")
            speakers = decode_response(session, list[SpeakerInfo])
            listings.append(
                build_listing(device, recordings.directory_id, speakers, recordings.ids_by_name)
            )
        sessions[device] = session
    return sessions, listings


def _download_recordings(
    workstation: Workstation,
    directory: ExportDirectory,
    plans: dict[str, ExportPlan],
    sessions: dict[str, RequestSession],
) -> None:
    """Fetch from all devices concurrently, and store each device's result in `sessions`.

    The audio is encrypted to an ephemeral key, which exists only during this call.
    """
    private_key = PrivateKey.generate()
    queues = {device: list(directory.find_missing_entries(plan)) for device, plan in plans.items()}
    for device, queue in queues.items():
        sessions[device].result = Result(f"sent {format_count(len(queue), 'new recording')}")
    while entries := {device: queue.pop() for device, queue in queues.items() if queue}:
        requests = {
            device: FetchRecording(entry.name, entry.recording_id, bytes(private_key.public_key))
            for device, entry in entries.items()
        }
        for download in workstation.send_requests(requests):
            device = download.device
            if download.succeeded:
                flac = _decrypt_response(download, private_key)
                directory.write_entry(plans[device], entries[device], flac)
            else:
                sessions[device] = download


def _decrypt_response(session: RequestSession, private_key: PrivateKey) -> bytes:
    try:
        return SealedBox(private_key).decrypt(session.response)
    except CryptoError:
        raise build_response_error(session, "cannot be decrypted") from None
