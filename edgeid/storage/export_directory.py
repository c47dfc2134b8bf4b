"""An export: a directory of `<name>/<id>.flac` that mirrors the speakers of one or more devices.

A hidden manifest lists the files of each device, with their checksums. A file is deleted only if
the manifest lists it, it is unmodified, and no device has it under that name any longer.
"""

import fcntl
import hashlib
import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct

from edgeid.bundle.schema import RecordingId
from edgeid.errors import EdgeidError
from edgeid.serialization.atomic import write_atomically
from edgeid.serialization.file_format import FileFormat, return_unchanged
from edgeid.serialization.output_paths import validate_output_directory, validate_output_file
from edgeid.serialization.paths import is_directory, is_regular_file, list_directory, path_exists
from edgeid.speakers.names import decode_directory_name, get_name_key
from edgeid.storage.recordings import RecordingStore

_MANIFEST_FILE_NAME = ".edgeid-export"
_FLAC_SIGNATURE = b"fLaC"


class ExportEntry(Struct, frozen=True, order=True):
    name: str
    recording_id: RecordingId
    speaker_id: str  # stable across renames


class DeviceListing(Struct):
    """The recordings that a device has or, in the manifest, has exported."""

    device_name: str
    # The ids of its data directory and speakers. A reinstalled device has the same name but none of
    # these, so its first export cannot delete what may be the only copy of the earlier recordings.
    identifiers: set[str]
    entries: set[ExportEntry]

    def is_same_device(self, other: "DeviceListing") -> bool:
        return self.device_name == other.device_name and bool(self.identifiers & other.identifiers)


class ExportManifest(Struct):
    devices: list[DeviceListing] = []
    checksums: dict[RecordingId, set[str]] = {}  # SHA-256 of each file that was written


MANIFEST_FORMAT: FileFormat[ExportManifest] = FileFormat(
    b"EDGEEX",
    "an export manifest",
    "export into a new directory",
    {1: (ExportManifest, return_unchanged)},
)


class ExportPlan(NamedTuple):
    exported: DeviceListing  # the device's item in the manifest
    selected: set[ExportEntry]
    stale: set[ExportEntry]


class ExportDirectory:
    """For each device: `create_plan`, write what `find_missing_entries` yields, and then prune."""

    def __init__(self, path: Path, manifest: ExportManifest) -> None:
        self._files, self._manifest = RecordingStore(path), manifest
        self._spellings: dict[str, str] = {}  # by name key, so that Ada and ada share a directory
        for directory in filter(is_directory, list_directory(path)):
            with suppress(EdgeidError):  # not a valid name
                name = decode_directory_name(directory.name)
                self._spellings.setdefault(get_name_key(name), name)

    def create_plan(self, listing: DeviceListing, names: Sequence[str]) -> ExportPlan:
        """Select the speakers called `names`, or all of them if that is empty."""
        exported = next(filter(listing.is_same_device, self._manifest.devices), None)
        if exported is None:
            self._manifest.devices.append(
                exported := DeviceListing(listing.device_name, set(), set())
            )
        exported.identifiers |= listing.identifiers
        keys = set(map(get_name_key, names))

        def is_requested(entry: ExportEntry) -> bool:
            return not keys or get_name_key(entry.name) in keys

        selected = set(filter(is_requested, listing.entries))
        speaker_ids = {entry.speaker_id for entry in selected}
        stale = {
            entry
            for entry in exported.entries - selected
            if is_requested(entry) or entry.speaker_id in speaker_ids
        }
        return ExportPlan(exported, selected, stale)

    def find_missing_entries(self, plan: ExportPlan) -> Iterator[ExportEntry]:
        """Yield the entries to fetch from the device. A renamed speaker's are copied instead."""
        stale_by_id = {entry.recording_id: entry for entry in plan.stale}
        for entry in sorted(plan.selected):
            previous = stale_by_id.get(entry.recording_id)
            if previous:
                self._update_spelling(previous.name, entry.name)
            if self._read_unmodified(entry):
                plan.exported.entries.add(entry)
            elif previous and (flac := self._read_unmodified(previous)):
                self.write_entry(plan, entry, flac)
            else:
                if path_exists(path := self._get_path(entry)):
                    validate_output_file(path, _FLAC_SIGNATURE, "a FLAC recording")
                yield entry

    def write_entry(self, plan: ExportPlan, entry: ExportEntry, flac: bytes) -> None:
        name = self._get_spelling(entry.name)
        try:
            self._files.write_recording(name, entry.recording_id, flac)
        except OSError:
            with suppress(OSError):  # it has other files
                self._files.get_speaker_directory(name).rmdir()
            raise
        self._manifest.checksums.setdefault(entry.recording_id, set()).add(_compute_checksum(flac))
        plan.exported.entries.add(entry)

    def prune_entries(self, plan: ExportPlan) -> tuple[int, list[str]]:
        """Delete the stale files. Return the count of recordings that are gone, and warnings."""
        plan.exported.entries -= plan.stale
        live_keys = {
            (get_name_key(entry.name), entry.recording_id) for entry in self._get_entries()
        }
        directories, deleted_ids = {}, set()
        for entry in plan.stale:
            path, key = self._get_path(entry), get_name_key(entry.name)
            directories[key] = path.parent
            if (key, entry.recording_id) not in live_keys and self._read_unmodified(entry):
                path.unlink()
                deleted_ids.add(entry.recording_id)
        warnings = []
        for key in sorted(directories.keys() - {key for key, _ in live_keys}):
            if list_directory(directories[key]):
                warnings.append(
                    f"{directories[key]} is out of date, but has files that no export wrote; "
                    "move or delete them"
                )
            else:
                with suppress(OSError):  # it is already gone, or is a symbolic link
                    directories[key].rmdir()
        return len(deleted_ids - {entry.recording_id for entry in plan.selected}), warnings

    def save_manifest(self) -> None:
        """Write the manifest, without any trace of deleted recordings."""
        recording_ids = {entry.recording_id for entry in self._get_entries()}
        checksums = self._manifest.checksums
        manifest = ExportManifest(
            [device for device in self._manifest.devices if device.entries],
            {recording_id: checksums.get(recording_id, set()) for recording_id in recording_ids},
        )
        path = self._files.directory / _MANIFEST_FILE_NAME
        if manifest.devices:
            write_atomically(path, MANIFEST_FORMAT.serialize(manifest))
        else:
            path.unlink(missing_ok=True)

    def _get_entries(self) -> Iterable[ExportEntry]:
        return (entry for device in self._manifest.devices for entry in device.entries)

    def _get_path(self, entry: ExportEntry) -> Path:
        return self._files.get_recording_path(self._get_spelling(entry.name), entry.recording_id)

    def _get_spelling(self, name: str) -> str:
        return self._spellings.setdefault(get_name_key(name), name)

    def _read_unmodified(self, entry: ExportEntry) -> bytes | None:
        """Return the file of `entry`, if it is as an export wrote it."""
        if not is_regular_file(path := self._get_path(entry)):
            return None
        flac, checksums = path.read_bytes(), self._manifest.checksums.get(entry.recording_id, ())
        return flac if _compute_checksum(flac) in checksums else None

    def _update_spelling(self, old_name: str, new_name: str) -> None:
        """Follow a rename such as `ada` to `Ada`, whose names share one directory."""
        if self._spellings.get(key := get_name_key(new_name)) == old_name:
            old_path, new_path = map(self._files.get_speaker_directory, (old_name, new_name))
            if path_exists(old_path):
                old_path.rename(new_path)
            self._spellings[key] = new_name


@contextmanager
def open_export_directory(path: Path) -> Iterator[ExportDirectory]:
    """Create and lock `path`. Save the manifest even after an error, so that a rerun resumes."""
    validate_output_directory(path)
    is_new = not path_exists(path)
    path.mkdir(0o700, parents=True, exist_ok=True)
    descriptor = os.open(path, os.O_RDONLY)
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX)
        directory = ExportDirectory(path, _read_manifest(path / _MANIFEST_FILE_NAME))
        try:
            yield directory
        except BaseException:
            with suppress(OSError):  # report the first error, which may be a full disk
                directory.save_manifest()
            raise
        directory.save_manifest()
    finally:
        if is_new and not list_directory(path):
            path.rmdir()
        os.close(descriptor)


def _read_manifest(path: Path) -> ExportManifest:
    if not path_exists(path):
        return ExportManifest()
    return MANIFEST_FORMAT.deserialize(path.read_bytes(), str(path))


def _compute_checksum(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()
