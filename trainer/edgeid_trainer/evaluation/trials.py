"""Split a corpus into enrollment and test utterances, and embed them as the daemon does."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import Chunk, merge_chunks
from edgeid.dsp.chunker import extract_chunks
from edgeid.dsp.frames import estimate_pitch_hz
from edgeid.dsp.vad import Vad
from edgeid.embedding.embedder import Embedder, get_embedding
from edgeid.scoring.backend import Projection
from edgeid.scoring.embeddings import PooledEmbedding
from edgeid.scoring.system import System
from edgeid.speakers.speaker_model import SpeakerModel
from edgeid_trainer.augment.acoustics import AcousticScene, AugmentationSources, load_acoustic_bank
from edgeid_trainer.augment.microphones import FAULT_SAMPLERS, apply_faults
from edgeid_trainer.data.corpus import Speaker, read_session
from edgeid_trainer.execution.workers import console, parallel_map

ENROLLMENT_SECONDS = 20
CLEAN_CHANNEL = 0  # the audio as recorded
ROOM_CHANNELS = range(1, 9)  # higher channel indices are faulty microphones
_CHANNEL_COUNT = 24  # small, so that each channel has enough speakers for a household
_SPEAKERS_PER_CHANNEL = 9
_SNR_RANGE_DB = (10, 25)
_MAX_SESSIONS = 4


@dataclass(frozen=True)
class EmbeddedUtterance:
    """The chunk embeddings of one utterance, from one embedder."""

    speaker: str
    session: int
    channel: int
    embeddings: Array  # (chunks, R)
    seconds: Array  # (chunks,)
    narrowband_seconds: float
    pitch_hz: float = 0

    @property
    def is_enrollment(self) -> bool:
        """Session 0 is for enrollment, and the later sessions are for tests."""
        return self.session == 0

    def pool_embeddings(self, projection: Projection) -> PooledEmbedding:
        """Return the duration-weighted sum of the embeddings after `projection`."""
        return self.pool_prefixes(projection)[-1]

    def pool_prefixes(self, projection: Projection) -> list[PooledEmbedding]:
        """Return the sum after each chunk, as a stream would have it."""
        vectors = np.cumsum(self.seconds[:, None] * projection(self.embeddings), axis=0)
        return [
            PooledEmbedding(vector, seconds, self.narrowband_seconds)
            for vector, seconds in zip(vectors, self.seconds.cumsum().tolist(), strict=True)
        ]

    def to_speaker_model(self, system: System) -> SpeakerModel:
        pooled = self.pool_embeddings(system.backend.projection)
        return SpeakerModel(
            self.speaker, pooled.seconds, {system.embedding_space_id: pooled.vector}, self.pitch_hz
        )


@dataclass(frozen=True)
class TrialConfig:
    vad: Vad
    embedders: Sequence[Embedder]
    test_seconds: tuple[float, ...]  # the durations of a session's consecutive test utterances
    augmentation_sources: AugmentationSources | None = None  # None disables the simulated channels
    channel_count: int = _CHANNEL_COUNT


def extract_embeddings(
    title: str, speakers: list[Speaker], config: TrialConfig
) -> list[list[EmbeddedUtterance]]:
    """Return one list of the same utterances for each of `config.embedders`."""
    channels = _assign_channels(len(speakers), config)
    jobs = list(zip(range(len(speakers)), speakers, channels, strict=True))
    utterances = []
    for speaker_utterances, read_errors in parallel_map(title, _embed_speaker, jobs, config):
        utterances += speaker_utterances
        for error in read_errors:
            console.print(f"Skipped: {error}")
    return [[variants[index] for variants in utterances] for index in range(len(config.embedders))]


def _assign_channels(speaker_count: int, config: TrialConfig) -> list[list[int]]:
    """Return each speaker's channels: the clean one, and a random subset of the simulated ones."""
    channels = [[CLEAN_CHANNEL] for _ in range(speaker_count)]
    if config.augmentation_sources is None:
        return channels
    rng = np.random.default_rng(0)
    for channel in range(1, _CHANNEL_COUNT + 1, _CHANNEL_COUNT // config.channel_count):
        for speaker_index in rng.permutation(speaker_count)[:_SPEAKERS_PER_CHANNEL]:
            channels[speaker_index].append(channel)
    return channels


def _embed_speaker(
    job: tuple[int, Speaker, list[int]], config: TrialConfig
) -> tuple[list[list[EmbeddedUtterance]], list[str]]:
    """Return one speaker's utterances, indexed [utterance][embedder], and any read errors."""
    seed, speaker, channels = job
    rng = np.random.default_rng(seed)
    read_errors: list[str] = []
    utterances = []
    for session, recording in enumerate(_read_sessions(speaker, config, read_errors)):
        durations = config.test_seconds if session else (ENROLLMENT_SECONDS,)
        for channel in channels if len(recording) else ():
            samples = _apply_channel(channel, recording, config.augmentation_sources, rng)
            build_utterance = partial(EmbeddedUtterance, speaker.name, session, channel)
            for segment in _split_samples(samples, durations):
                if chunks := list(extract_chunks(config.vad, [segment])):
                    outputs = (_embed_chunks(chunks, embedder) for embedder in config.embedders)
                    utterances.append([build_utterance(*output) for output in outputs])
    return utterances, read_errors


def _embed_chunks(chunks: list[Chunk], embedder: Embedder) -> tuple[Array, Array, float, float]:
    """Return the embeddings, their durations, the narrowband seconds and the median pitch."""
    merged_chunks = list(merge_chunks(chunks, embedder.max_chunk_seconds))
    return (
        np.array([get_embedding(embedder, chunk) for chunk in merged_chunks]),
        np.array([chunk.seconds for chunk in merged_chunks], np.float32),
        sum(chunk.seconds for chunk in merged_chunks if chunk.is_narrowband),
        estimate_pitch_hz(np.vstack([chunk.frames[chunk.is_speech] for chunk in chunks])),
    )


def _read_sessions(speaker: Speaker, config: TrialConfig, read_errors: list[str]) -> list[Array]:
    """Return each session's samples. A lone session is halved, which makes its trials easier."""
    max_seconds = max(ENROLLMENT_SECONDS, sum(config.test_seconds))
    if len(speaker.sessions) == 1:
        return np.array_split(read_session(speaker.sessions[0], 2 * max_seconds, read_errors), 2)
    # Short sessions, such as single commands, are concatenated until long enough to enroll.
    sessions, buffer = [], np.empty(0, np.float32)
    for files in speaker.sessions:
        buffer = np.concatenate((buffer, read_session(files, max_seconds, read_errors)))
        if len(buffer) >= ENROLLMENT_SECONDS * SAMPLE_RATE // 2:
            sessions.append(buffer)
            buffer = buffer[:0]
        if len(sessions) == _MAX_SESSIONS:
            break
    return [*sessions, buffer] if len(buffer) else sessions


def _split_samples(samples: Array, durations: tuple[float, ...]) -> list[Array]:
    """Return consecutive segments of `durations` seconds, and discard the remainder."""
    return np.split(samples, (np.cumsum(durations) * SAMPLE_RATE).astype(int))[:-1]


def _apply_channel(
    channel: int, samples: Array, sources: AugmentationSources | None, rng: Generator
) -> Array:
    """Apply a room or a microphone fault. Prefer measured RIRs, which match real devices."""
    if channel == CLEAN_CHANNEL or sources is None:
        return samples
    channel_rng = np.random.default_rng(channel)
    if channel not in ROOM_CHANNELS:
        return apply_faults([FAULT_SAMPLERS[channel % len(FAULT_SAMPLERS)](channel_rng)], samples)
    acoustics = load_acoustic_bank(sources, 0)
    rirs = acoustics.measured_rirs or acoustics.simulated_rirs
    rir, noise = rirs[channel_rng.integers(len(rirs))], acoustics.sample_noise(channel_rng)
    return AcousticScene(rir, noise, channel_rng.uniform(*_SNR_RANGE_DB)).simulate_recording(
        samples, rng
    )
