"""The model of an enrolled speaker: a set of recordings, each with its own embeddings."""

from collections.abc import Iterable, Sequence
from typing import Self

import numpy as np
from msgspec import Struct

from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.fingerprint import find_repeated_blocks
from edgeid.dsp.frames import estimate_pitch_hz
from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.model import Model
from edgeid.scoring.system import System

_DUPLICATE_COSINE = 0.9  # different sessions of one speaker score below this


class EmbeddedRecording(Struct, frozen=True):
    id: str  # a hash of the samples
    seconds: float  # of speech
    vectors: dict[str, Array]  # by embedding space id: the (K,) vector of a pooled embedding
    pitch_hz: float = 0  # 0 if unknown
    fingerprint: bytes = b""  # empty if migrated from format 1

    @classmethod
    def from_chunks(
        cls, recording_id: str, fingerprint: bytes, chunks: Sequence[Chunk], model: Model
    ) -> Self:
        vectors = {
            system.embedding_space_id: system.pool_chunks(chunks).vector
            for system in model.select_runnable_systems().systems
        }
        speech_frames = [chunk.frames[chunk.is_speech] for chunk in chunks]
        pitch_hz = estimate_pitch_hz(np.vstack(speech_frames)) if speech_frames else 0
        seconds = sum(chunk.seconds for chunk in chunks)
        return cls(recording_id, seconds, vectors, pitch_hz, fingerprint)

    def is_compatible_with(self, model: Model) -> bool:
        return _has_all_spaces(self.vectors, model)

    def is_duplicate_of(self, others: Sequence["EmbeddedRecording"]) -> bool:
        """Return whether `others` contain more than half of this recording."""
        if any(other.id == self.id for other in others):
            return True
        if any(_is_probably_part_of(self, other) for other in others if not other.fingerprint):
            return True
        known_fingerprints = b"".join(other.fingerprint for other in others)
        is_duplicate = find_repeated_blocks(self.fingerprint, known_fingerprints)
        return 2 * int(is_duplicate.sum()) > len(is_duplicate)


class SpeakerModel(Struct, frozen=True):
    name: str
    seconds: float
    vectors: dict[str, Array]  # by embedding space id: the sum over `recordings`
    pitch_hz: float = 0
    recordings: Sequence[EmbeddedRecording] = ()

    @classmethod
    def from_recordings(cls, name: str, recordings: Iterable[EmbeddedRecording]) -> Self:
        """Sum the vectors of `recordings`, in the embedding spaces that all of them have."""
        if not (parts := list(recordings)):
            return cls(name, 0, {})
        vectors = parts[0].vectors
        for part in parts[1:]:
            vectors = {
                key: vectors[key] + part.vectors[key] for key in vectors if key in part.vectors
            }
        longest = max(parts, key=lambda part: part.seconds * bool(part.pitch_hz))
        return cls(name, sum(part.seconds for part in parts), vectors, longest.pitch_hz, parts)

    def is_compatible_with(self, model: Model) -> bool:
        return _has_all_spaces(self.vectors, model)

    def get_embedding(self, system: System) -> PooledEmbedding:
        return PooledEmbedding(self.vectors[system.embedding_space_id], self.seconds)


def merge_recordings(
    first: Sequence[EmbeddedRecording], second: Sequence[EmbeddedRecording]
) -> list[EmbeddedRecording]:
    """Return the union of `first` and `second`. Of two duplicates, keep the longer."""
    if not (first and second):
        return [*first, *second]
    first_sum = SpeakerModel.from_recordings("", first)
    second = [
        recording
        for recording in second
        if recording.fingerprint or not _is_probably_part_of(recording, first_sum)
    ]
    selected: tuple[list[EmbeddedRecording], ...] = [], []
    candidates = [(0, recording) for recording in first] + [(1, recording) for recording in second]
    for side, recording in sorted(candidates, key=lambda pair: -pair[1].seconds):
        if not recording.is_duplicate_of(selected[1 - side]):
            selected[side].append(recording)
    return [*selected[0], *selected[1]]


def _is_probably_part_of(part: EmbeddedRecording, whole: EmbeddedRecording | SpeakerModel) -> bool:
    """Compare vectors, for lack of a fingerprint. `part` must be a large fraction of `whole`."""
    return 0.25 * whole.seconds < part.seconds < 1.1 * whole.seconds and any(
        l2_normalize(part.vectors[key]) @ l2_normalize(whole.vectors[key]) > _DUPLICATE_COSINE
        for key in part.vectors.keys() & whole.vectors.keys()
    )


def _has_all_spaces(vectors: dict[str, Array], model: Model) -> bool:
    """Return whether `vectors` has an entry for each system of `model` that can run here."""
    return all(
        system.embedding_space_id in vectors or system.load_error for system in model.systems
    )
