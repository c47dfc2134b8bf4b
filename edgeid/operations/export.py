"""Exports a device's recordings. `edgeid.fleet` does the same for remote devices."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from edgeid.errors import EdgeidError
from edgeid.operations.device import Device
from edgeid.operations.results import SpeakerInfo
from edgeid.speakers.names import clean_name, get_name_key
from edgeid.storage.export_directory import DeviceListing, ExportEntry, open_export_directory


class ExportResult(NamedTuple):
    speaker_count: int
    removed_count: int  # of recordings that the device no longer has
    warnings: list[str]
    errors: list[Exception]  # one for each recording that the device could not read


def export_device(
    device: Device, device_name: str, path: Path, names: Sequence[str] = ()
) -> ExportResult:
    """Make the directory `path` mirror the speakers called `names` (default: all)."""
    listing = build_listing(
        device_name,
        device.get_directory_id(),
        device.list_speakers(),
        device.list_local_recordings(),
    )
    require_recordings([listing], names)
    errors: list[Exception] = []
    with open_export_directory(path) as directory:
        plan = directory.create_plan(listing, names)
        if not plan.selected and not plan.stale:
            raise EdgeidError(
                "this device has no recordings, because nobody was enrolled on it",
                hint="export from the device where they enrolled",
                code="no_recordings",
            )
        for entry in directory.find_missing_entries(plan):
            try:
                flac = device.export_recording(entry.name, entry.recording_id)
            except (EdgeidError, OSError) as error:
                errors.append(error)
            else:
                directory.write_entry(plan, entry, flac)
        removed_count, warnings = directory.prune_entries(plan)
    speaker_count = len({entry.speaker_id for entry in plan.selected})
    return ExportResult(speaker_count, removed_count, warnings, errors)


def build_listing(
    device_name: str,
    directory_id: str,
    speakers: Iterable[SpeakerInfo],
    recording_ids_by_name: Mapping[str, list[str]],
) -> DeviceListing:
    """`directory_id` is empty if the device's version does not report one."""
    speaker_ids = {speaker.name: speaker.id for speaker in speakers}
    if recording_ids_by_name.keys() - speaker_ids.keys():
        raise EdgeidError(
            f"the speakers of device {device_name} changed during the export",
            hint="run it again",
            code="conflict",
        )
    entries = {
        ExportEntry(clean_name(name), recording_id, speaker_ids[name])
        for name, recording_ids in recording_ids_by_name.items()
        for recording_id in recording_ids
    }
    return DeviceListing(device_name, {directory_id, *speaker_ids.values()} - {""}, entries)


def require_recordings(listings: Sequence[DeviceListing], names: Sequence[str]) -> None:
    """Raise unless each of `names` has a recording in one of `listings`."""
    keys = {get_name_key(entry.name) for listing in listings for entry in listing.entries}
    if missing_names := [clean_name(name) for name in names if get_name_key(name) not in keys]:
        devices = ", ".join(listing.device_name for listing in listings)
        raise EdgeidError(
            f"there are no recordings of {', '.join(missing_names)} on {devices}",
            hint="check the spelling with `edgeid voices`; a voice from a bundle has no recordings",
            code="no_recordings",
        )
