"""Converts enrollment audio to the recordings that are stored, each with its speech chunks."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, Self

import numpy as np
from msgspec import Struct

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.chunker import Chunker, extract_chunks, select_speech_chunks
from edgeid.dsp.fingerprint import BLOCK_SAMPLES, compute_fingerprint, find_repeated_blocks
from edgeid.dsp.vad import Vad
from edgeid.errors import EdgeidError
from edgeid.scoring.model import Model
from edgeid.speakers.names import decode_directory_name, get_name_key
from edgeid.speakers.speaker_model import EmbeddedRecording, SpeakerModel

MIN_ENROLLMENT_SECONDS = 5  # of speech for a new speaker, over all clips
RECOMMENDED_SECONDS = 12  # the speech in 20 s of slow talking
TARGET_SECONDS = 20  # of speech, when recording from the microphone
MAX_AUDIO_SECONDS = 300  # of one stored recording, and of a live stream
ENROLLMENT_TEXT = """\
Good morning. Please turn on the kitchen lights, and play something cheerful while I make the
coffee. What does the weather look like for Thursday? Add eggs, rice, oranges and a jar of honey to
the shopping list. Set a timer for fourteen minutes. If anyone rings while I am out, say that I
should be home by six. The garage door has been squeaking again, so remind me to oil it. Which
books did we choose for the journey? Thank you, that is everything for now."""
_FULL_SCALE = 32767
_MARGIN_SAMPLES = SAMPLE_RATE  # stored on each side of the speech, for a later model's VAD
_EXPORTED_PATH = re.compile(r"([^/]+)/([0-9a-f]{16})\.flac\Z")
_MIN_REMAINDER_SECONDS = 1  # of speech, after duplicates are removed from a recording
_MAX_CLIPPED_FRACTION = 0.001
_SILENCE_TIMEOUT_SECONDS = 12


class Clip(Struct, frozen=True):
    """Audio that is submitted for enrollment."""

    source_name: str
    samples: Array  # int16
    is_truncated: bool = False

    @property
    def exported_path(self) -> re.Match[str] | None:
        """The directory name and the recording id, if the source is an exported recording."""
        return _EXPORTED_PATH.search(self.source_name)


class Recording(NamedTuple):
    id: str  # a hash of the submitted samples, so that it is independent of the model
    samples: Array  # int16
    chunks: list[Chunk]
    exported_name_key: str | None = None  # of the speaker under whom edgeid exported it

    @classmethod
    def from_samples(cls, samples: Array, vad: Vad, recording_id: str | None = None) -> Self:
        """Detect the speech in `samples`. Equal samples always give equal chunks."""
        chunks = list(extract_chunks(vad, [samples / np.float32(_FULL_SCALE)]))
        return cls(recording_id or _hash_samples(samples), samples, chunks)

    @property
    def speech_seconds(self) -> float:
        return sum(chunk.seconds for chunk in self.chunks)

    def embed_speech(self, model: Model) -> EmbeddedRecording:
        return EmbeddedRecording.from_chunks(
            self.id, compute_fingerprint(self.samples), self.chunks, model
        )


class EnrollmentRecorder:
    """Records from the microphone until there is enough speech, or until a silence timeout."""

    def __init__(self, vad: Vad) -> None:
        self.vad, self.seconds = vad, 0.0  # of speech
        self._chunker = Chunker(vad, conversation=False)
        self._blocks: list[Array] = [np.empty(0, np.float32)]
        self._chunks: list[Chunk] = []

    def record_blocks(self, microphone: Iterable[Array]) -> Iterator[Array]:
        """Yield each block after it is counted in `seconds`, so that callers can show progress."""
        for block in microphone:
            self._blocks.append(block)
            self._chunks += select_speech_chunks(self._chunker.feed_samples(block))
            self.seconds = sum(chunk.seconds for chunk in self._chunks)
            yield block
            speech_end = self._chunks[-1].end if self._chunks else 0
            is_timed_out = (
                self._chunker.position - speech_end > _SILENCE_TIMEOUT_SECONDS * SAMPLE_RATE
            )
            is_full = self._chunker.position > MAX_AUDIO_SECONDS * SAMPLE_RATE
            if is_full or is_timed_out or self.seconds >= TARGET_SECONDS:
                return

    def finish_recording(self) -> Recording:
        chunks = self._chunks + select_speech_chunks(self._chunker.finish_stream())
        samples = quantize_samples(np.concatenate(self._blocks))
        return Recording(_hash_samples(samples), samples, chunks)


def _hash_samples(samples: Array) -> str:
    return hashlib.sha256(samples.tobytes()).hexdigest()[:16]


def quantize_samples(samples: Array) -> Array:
    """Quantize `samples` with their peak at full scale, which minimizes the rounding error."""
    scale = _FULL_SCALE / max(np.abs(samples).max(initial=0), np.float32(1e-9))
    scaled: Array = np.rint(samples * scale).astype(np.int16)
    return scaled


def read_clips(sources: Iterable[tuple[str, Iterable[Array]]]) -> list[Clip]:
    """Read (source name, blocks) pairs, which may be endless, up to `MAX_AUDIO_SECONDS` in all."""
    clips, remaining_samples = [], MAX_AUDIO_SECONDS * SAMPLE_RATE
    for source_name, blocks in sources:
        parts = [np.empty(0, np.float32)]
        for block in blocks:
            parts.append(block[:remaining_samples])
            if (remaining_samples := remaining_samples - len(block)) < 0:
                break
        is_truncated = remaining_samples < 0
        clips.append(Clip(source_name, quantize_samples(np.concatenate(parts)), is_truncated))
        if is_truncated:
            break
    return clips


def is_mostly_narrowband(chunks: list[Chunk]) -> bool:
    """Return whether most of `chunks` are narrowband. A single chunk may be misclassified."""
    return sum(chunk.band == "narrow" for chunk in chunks) > len(chunks) / 2


def validate_recordings(
    sources: Sequence[tuple[str, Recording]],
) -> tuple[list[Recording], list[str]]:
    """Return the usable recordings among (source name, recording) pairs, trimmed, and warnings."""
    recordings, warnings = [], []
    all_chunks = [chunk for _, recording in sources for chunk in recording.chunks]
    for source_name, recording in sources:
        samples, chunks = recording.samples, recording.chunks
        if not chunks:
            warnings.append(f"{source_name} contains no speech")
            continue
        if is_mostly_narrowband(chunks):
            if recording.speech_seconds >= MIN_ENROLLMENT_SECONDS or is_mostly_narrowband(
                all_chunks
            ):
                raise EdgeidError(
                    f"{source_name} is narrowband (telephone quality), "
                    "which makes speakers sound alike",
                    hint="record it again, without Bluetooth or heavy compression",
                    code="invalid_audio",
                )
            # One word can be misclassified, which must not reject the clips that came with it.
            warnings.append(f"{source_name} was skipped, because it appears to be narrowband")
            continue
        if sum(chunk.band == "reduced" for chunk in chunks) > len(chunks) / 2:
            warnings.append(
                f"{source_name} has no signal above about 6 kHz, so this speaker will be "
                "identified less often, and never from such audio; "
                "use the original, or a higher bit rate or sample rate"
            )
        start, end = chunks[0].start - _MARGIN_SAMPLES, chunks[-1].end + _MARGIN_SAMPLES
        trimmed = samples[max(0, start) : end]
        if np.mean(np.abs(trimmed) > 0.98 * _FULL_SCALE) > _MAX_CLIPPED_FRACTION:
            warnings.append(f"{source_name} is clipped; lower the microphone's gain or step back")
        recordings.append(recording._replace(samples=trimmed))
    return recordings, warnings


def prepare_recordings(clips: Sequence[Clip], vad: Vad) -> tuple[list[Recording], list[str]]:
    """Detect the speech in `clips`. Return the usable recordings, and warnings."""
    sources = [(clip.source_name, _analyze_clip(clip, vad)) for clip in clips]
    recordings, warnings = validate_recordings(sources)
    if any(clip.is_truncated for clip in clips):
        warnings.append(f"only the first {MAX_AUDIO_SECONDS // 60} minutes were used")
    return recordings, warnings


def _analyze_clip(clip: Clip, vad: Vad) -> Recording:
    """A recording that edgeid exported, as `<name>/<id>.flac`, keeps its id."""
    if not (path_match := clip.exported_path):
        return Recording.from_samples(clip.samples, vad)
    directory_name, recording_id = path_match.groups()
    recording = Recording.from_samples(clip.samples, vad, recording_id)
    with suppress(EdgeidError):  # the directory's name is not a valid speaker name
        recording = recording._replace(
            exported_name_key=get_name_key(decode_directory_name(directory_name))
        )
    return recording


def embed_new_speech(
    recordings: Iterable[Recording], enrolled: Iterable[EmbeddedRecording], model: Model
) -> list[tuple[Recording, EmbeddedRecording]]:
    """Embed `recordings`, except speech that duplicates `enrolled` or an earlier recording."""
    fingerprints = {recording.id: recording.fingerprint for recording in enrolled}
    additions = []
    for recording in recordings:
        if recording.id in fingerprints:
            continue
        unique, unique_fingerprint = _remove_duplicate_speech(
            recording, b"".join(fingerprints.values()), model.vad
        )
        if unique.chunks:
            embedded = EmbeddedRecording.from_chunks(
                unique.id, unique_fingerprint, unique.chunks, model
            )
            additions.append((unique, embedded))
            fingerprints[unique.id] = unique_fingerprint
    return additions


def _remove_duplicate_speech(
    recording: Recording, known_fingerprints: bytes, vad: Vad
) -> tuple[Recording, bytes]:
    """Remove the blocks that match `known_fingerprints`. Return the rest, and its fingerprint."""
    full_fingerprint = compute_fingerprint(recording.samples)
    if not (is_duplicate := find_repeated_blocks(full_fingerprint, known_fingerprints)).any():
        return recording, full_fingerprint
    # A block next to a duplicate may contain its end.
    is_duplicate = np.convolve(is_duplicate, np.ones(3))[1:-1] > 0
    blocks = np.split(recording.samples, BLOCK_SAMPLES * np.arange(1, len(is_duplicate)))
    unique_blocks = [blocks[index] for index in np.flatnonzero(~is_duplicate)]
    samples = np.concatenate([recording.samples[:0], *unique_blocks])
    remainder = Recording.from_samples(samples, vad, recording.id)
    chunks = remainder.chunks if remainder.speech_seconds >= _MIN_REMAINDER_SECONDS else []
    return recording._replace(samples=samples, chunks=chunks), compute_fingerprint(samples)


def build_speaker_model(model: Model, name: str, recordings: Iterable[Recording]) -> SpeakerModel:
    embedded = (recording.embed_speech(model) for recording in recordings if recording.chunks)
    return SpeakerModel.from_recordings(name, embedded)


def require_speech(speaker: SpeakerModel, *, is_new: bool) -> None:
    if not speaker.vectors:
        raise EdgeidError(
            f"no speech was detected in the audio for {speaker.name}",
            hint=f"check the microphone or the file, and give about {TARGET_SECONDS} s of speech",
            code="no_speech",
        )
    if is_new and speaker.seconds < MIN_ENROLLMENT_SECONDS:
        raise EdgeidError(
            f"too little speech to enroll {speaker.name}: "
            f"expected at least {MIN_ENROLLMENT_SECONDS} s, got {speaker.seconds:.1f} s",
            hint=f"give about {TARGET_SECONDS} s, in one recording or in several at once",
            code="insufficient_speech",
        )
