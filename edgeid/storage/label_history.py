"""The labels that each recording was last given, so that a label keeps meaning the same speech.

Labels depend on the model and on who is enrolled, so they cannot be computed again later. The file
`labels/<hash of the samples>` has only each label's time ranges: no audio, embedding or name.
"""

import hashlib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from edgeid.audio.excerpts import TimeRange, compute_label_ranges
from edgeid.diarization.pipeline import Labelling
from edgeid.dsp.arrays import Array
from edgeid.serialization.atomic import make_private_directory, write_atomically
from edgeid.serialization.file_format import FileFormat, return_unchanged
from edgeid.serialization.paths import list_directory, path_exists

MAX_RECORDINGS = 1000  # about 4 MB; beyond this the oldest is deleted


class StoredLabels(Struct):
    unknown: dict[str, list[TimeRange]] = {}  # by generated label
    enrolled: dict[str, list[TimeRange]] = {}  # by the hash of a speaker's name and id


LABELS_FORMAT: FileFormat[StoredLabels] = FileFormat(
    b"EDGELB",
    "a list of labels",
    "label the recording again",
    {1: (StoredLabels, return_unchanged)},
)


class AudioHasher:
    """Identifies a recording by its samples, whatever its file is called."""

    def __init__(self) -> None:
        self._hash = hashlib.sha256()

    def hash_blocks(self, blocks: Iterable[Array]) -> Iterator[Array]:
        for block in blocks:
            self._hash.update(block.tobytes())
            yield block

    @property
    def audio_id(self) -> str:
        return self._hash.hexdigest()[:32]


class LabelHistory:
    """`speaker_ids` maps each enrolled name to its id. No lock is needed: files are independent."""

    def __init__(self, data_directory: Path, speaker_ids: Mapping[str, str]) -> None:
        self._directory, self._speaker_ids = data_directory / "labels", speaker_ids

    def read_ranges(self, audio_id: str) -> dict[str, list[TimeRange]] | None:
        """Return the ranges by label, without any speaker who was renamed or forgotten since."""
        if not path_exists(path := self._directory / audio_id):
            return None
        stored = LABELS_FORMAT.deserialize(path.read_bytes(), "the stored list of labels")
        names = {self._hash_speaker(audio_id, name): name for name in self._speaker_ids}
        enrolled = {names[key]: ranges for key, ranges in stored.enrolled.items() if key in names}
        return enrolled | stored.unknown

    def write_labels(self, audio_id: str, diarization: Labelling) -> None:
        stored, ranges_by_label = StoredLabels(), compute_label_ranges(diarization)
        for speaker in diarization.speakers:
            ranges = ranges_by_label[speaker.label]
            if speaker.speaker:
                stored.enrolled[self._hash_speaker(audio_id, speaker.speaker)] = ranges
            else:
                stored.unknown[speaker.label] = ranges
        make_private_directory(self._directory)
        write_atomically(self._directory / audio_id, LABELS_FORMAT.serialize(stored))
        if len(paths := list_directory(self._directory)) > MAX_RECORDINGS:
            with suppress(FileNotFoundError):  # another process is deleting too
                for path in sorted(paths, key=lambda path: path.stat().st_mtime)[:-MAX_RECORDINGS]:
                    path.unlink()

    def _hash_speaker(self, audio_id: str, name: str) -> str:
        """The speaker's id is random, so the name cannot be guessed once `forget` erases it."""
        text = f"{audio_id}/{self._speaker_ids.get(name)}/{name}"
        return hashlib.sha256(text.encode()).hexdigest()[:16]
