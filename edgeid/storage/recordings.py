"""A directory of recordings, as `<name>/<id>.flac`: a device's own, or an export."""

import io
import re
import shutil
from collections.abc import Container
from contextlib import suppress
from pathlib import Path

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError, ErrorDetails, get_error_details
from edgeid.serialization.atomic import make_private_directory, sync_directory, write_atomically
from edgeid.serialization.paths import list_directory, path_exists
from edgeid.speakers.names import decode_directory_name, encode_directory_name
from edgeid.storage.state import PendingFileOperation

_RECORDING_FILE_NAME = re.compile(r"[0-9a-f]{16}\.flac")


class RecordingStore:
    def __init__(self, directory: Path) -> None:
        self.directory = directory

    def get_speaker_directory(self, name: str) -> Path:
        return self.directory / encode_directory_name(name)

    def get_recording_path(self, name: str, recording_id: str) -> Path:
        return self.get_speaker_directory(name) / f"{recording_id}.flac"

    def list_recording_ids(self, excluded_names: Container[str] = ()) -> dict[str, set[str]]:
        """Return the ids by speaker name. Raise PermissionError if a directory is unreadable."""
        ids_by_name: dict[str, set[str]] = {}
        for directory in list_directory(self.directory):
            if (name := decode_directory_name(directory.name)) not in excluded_names:
                for file_path in list_directory(directory):
                    if _RECORDING_FILE_NAME.fullmatch(file_path.name):
                        ids_by_name.setdefault(name, set()).add(file_path.stem)
        return ids_by_name

    def write_recording(self, name: str, recording_id: str, flac: bytes) -> None:
        make_private_directory(self.directory)
        make_private_directory(self.get_speaker_directory(name))
        write_atomically(self.get_recording_path(name, recording_id), flac)

    def read_samples(self, name: str, recording_id: str) -> Array:
        """Return int16 samples."""
        import soundfile

        file_path = self.get_recording_path(name, recording_id)
        with (
            suppress(soundfile.LibsndfileError),
            soundfile.SoundFile(io.BytesIO(file_path.read_bytes())) as file,
        ):
            samples: Array = file.read(dtype="int16")
            if len(samples) == file.frames:
                return samples
        raise EdgeidError(
            f"{file_path} is corrupt or truncated",
            hint="restore it from a backup",
            code="invalid_file",
        )

    def check_recording(self, name: str, recording_id: str) -> ErrorDetails | None:
        """Return the error that reading the recording raises, or None."""
        try:
            self.read_samples(name, recording_id)
        except (EdgeidError, OSError) as error:
            return get_error_details(error)
        return None

    def apply_operation(self, operation: PendingFileOperation) -> None:
        """Move or delete files, idempotently. No file is read, so a corrupt one moves too."""
        speaker_directory = self.get_speaker_directory(operation.name)
        if not path_exists(speaker_directory):
            return
        if operation.recording_id is None:
            shutil.rmtree(speaker_directory)
        elif path_exists(source := self.get_recording_path(operation.name, operation.recording_id)):
            if operation.move_to:
                target = self.get_recording_path(operation.move_to, operation.recording_id)
                make_private_directory(target.parent)
                sync_directory(source.replace(target).parent)
            else:
                source.unlink()
            sync_directory(speaker_directory)
        with suppress(OSError):  # it is not empty
            speaker_directory.rmdir()
        sync_directory(self.directory)


def encode_flac(samples: Array) -> bytes:
    import soundfile

    soundfile.write(buffer := io.BytesIO(), samples, SAMPLE_RATE, "PCM_16", format="FLAC")
    return buffer.getvalue()
