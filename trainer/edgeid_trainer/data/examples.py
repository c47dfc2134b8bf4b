"""Splits a corpus into shards of speakers, and cuts each shard into augmented training examples.

A shard is the unit of parallel work and of caching.
"""

from collections.abc import Iterator

import numpy as np
from msgspec import Struct

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.features import FeatureSettings, compute_features
from edgeid.dsp.frames import FrameAnalyzer
from edgeid.dsp.vad import Vad, pad_context
from edgeid_trainer.augment.acoustics import AcousticBank, AugmentationSources, load_acoustic_bank
from edgeid_trainer.augment.channels import add_interfering_speech, sample_channel
from edgeid_trainer.augment.waveforms import change_speed, normalize_level
from edgeid_trainer.data.corpus import Sex, Speaker, read_session
from edgeid_trainer.execution.cache import fingerprint_files, hash_value
from edgeid_trainer.recipe import AugmentationRecipe, Recipe

EXAMPLE_SAMPLES = 3 * SAMPLE_RATE  # about one chunk of speech, including its pauses
_MIN_SPEECH_SECONDS = 0.9
_MIN_SPEAKER_SECONDS = 6  # with less, every example has the same words
_MIN_EXAMPLES_PER_SPEAKER = 8  # fewer cannot estimate within-speaker variability
_MAX_SHARD_SECONDS = 2400  # of recordings, so that a lost task is cheap to retry
_MIN_SESSION_SECONDS = 6
_CHANNELS_PER_SHARD = 200  # few enough that several speakers share each channel


class Shard(Struct, frozen=True):
    """A subset of the speakers, with everything that a worker needs to generate their examples."""

    index: int
    speakers: list[Speaker]
    max_seconds_per_speaker: int
    augmentation: AugmentationRecipe
    sources: AugmentationSources
    seed: int

    def compute_fingerprint(self) -> str:
        """Hash the shard's fields, and the size and modification time of each file it reads."""
        files = [file for s in self.speakers for session in s.sessions for file in session]
        files += [*self.sources.rirs, *self.sources.noises]
        return hash_value((self, fingerprint_files(files)))

    def load_bank(self) -> AcousticBank:
        return load_acoustic_bank(self.sources, self.seed)

    def read_recordings(
        self, errors: list[str], min_seconds: float = 3
    ) -> Iterator[tuple[Speaker, Array]]:
        """Yield up to `max_seconds_per_speaker` of each speaker, from as many sessions as possible.

        Skip speakers with less than `min_seconds`, and append read errors to `errors`.
        """
        for speaker in self.speakers:
            sessions, remaining_seconds = [], float(self.max_seconds_per_speaker)
            for session_index, files in enumerate(speaker.sessions):
                if remaining_seconds < 1:
                    break
                quota_seconds = remaining_seconds / (len(speaker.sessions) - session_index)
                max_seconds = min(remaining_seconds, max(quota_seconds, _MIN_SESSION_SECONDS))
                samples = read_session(files, max_seconds, errors)
                if samples.any():
                    sessions.append(normalize_level(samples))
                    remaining_seconds -= len(samples) / SAMPLE_RATE
            if sum(map(len, sessions)) >= min_seconds * SAMPLE_RATE:
                yield speaker, np.concatenate(sessions)


def make_shards(
    speakers: list[Speaker], recipe: Recipe, sources: AugmentationSources
) -> list[Shard]:
    """Shuffle `speakers` into shards, so that any subset of the shards is an unbiased sample."""
    permutation = np.random.default_rng(recipe.seed).permutation(len(speakers))
    speakers_per_shard = max(1, _MAX_SHARD_SECONDS // recipe.max_seconds_per_speaker)
    shard_count = -(-len(speakers) // speakers_per_shard)
    return [
        Shard(
            shard_index,
            [speakers[index] for index in speaker_indices],
            recipe.max_seconds_per_speaker,
            recipe.augmentation,
            sources,
            recipe.seed,
        )
        for shard_index, speaker_indices in enumerate(np.array_split(permutation, shard_count))
    ]


class SpeakerExamples(Struct, frozen=True):
    """The examples of one speaker at one speed. Training treats each speed as another speaker."""

    frames: list[Array]  # each (frames, columns), float16
    is_speech: list[Array]  # each (frames,) bool
    is_original_speed: bool
    sex: Sex

    def extract_chunks(self, stride: int) -> Iterator[Chunk]:
        """Yield every `stride`-th example as a chunk with frames, but no samples or times."""
        for frames, is_speech in self._select_examples(stride):
            speech_indices = np.flatnonzero(is_speech)
            span = slice(speech_indices[0], speech_indices[-1] + 1)
            yield Chunk(np.empty(0), frames[span].astype(np.float32), is_speech[span], 0, 0, 0)

    def extract_features(self, settings: FeatureSettings, stride: int = 1) -> Iterator[Array]:
        """Yield the (frames, D) features of every `stride`-th example."""
        for frames, is_speech in self._select_examples(stride):
            yield compute_features(frames.astype(np.float32), is_speech, settings)

    def _select_examples(self, stride: int) -> Iterator[tuple[Array, Array]]:
        return zip(self.frames[::stride], self.is_speech[::stride], strict=True)


class ShardSummary(Struct):
    speaker_count: int = 0  # at their original speed
    recording_seconds: float = 0
    example_count: int = 0
    speech_frame_count: int = 0
    errors: list[str] = []


def generate_examples(shard: Shard, vad: Vad, summary: ShardSummary) -> Iterator[SpeakerExamples]:
    """Yield the examples of each speaker at each speed, and count them in `summary`."""
    rng = np.random.default_rng([shard.seed, shard.index])
    analyzer, recipe, bank = FrameAnalyzer(vad.front_end), shard.augmentation, shard.load_bank()
    channels = [sample_channel(bank, analyzer, recipe, rng) for _ in range(_CHANNELS_PER_SHARD)]
    min_speech_frames = vad.front_end.count_frames(_MIN_SPEECH_SECONDS)
    previous_recording = None
    for speaker, recording in shard.read_recordings(summary.errors, _MIN_SPEAKER_SECONDS):
        summary.recording_seconds += len(recording) / SAMPLE_RATE
        for speed in (1.0, *recipe.speeds):
            examples = SpeakerExamples([], [], speed == 1, speaker.sex)
            for segment in _cut_segments(change_speed(recording, speed), recipe.copies):
                channel = channels[rng.integers(_CHANNELS_PER_SHARD)]
                if previous_recording is not None and rng.random() < recipe.talk_share:
                    segment = add_interfering_speech(segment, previous_recording, rng)
                frames = channel.compute_frames(segment, rng)
                is_speech = vad.compute_log_odds(pad_context(frames)) > 0
                if is_speech.sum() >= min_speech_frames:
                    examples.frames.append(frames.astype(np.float16))
                    examples.is_speech.append(is_speech)
                    summary.speech_frame_count += int(is_speech.sum())
            if examples.frames:
                summary.speaker_count += examples.is_original_speed
                summary.example_count += len(examples.frames)
                yield examples
        previous_recording = recording


def _cut_segments(samples: Array, copies: float) -> Iterator[Array]:
    """Yield evenly spaced segments that cover each sample about `copies` times."""
    segment_count = max(_MIN_EXAMPLES_PER_SPEAKER, round(copies * len(samples) / EXAMPLE_SAMPLES))
    for start in np.linspace(0, max(0, len(samples) - EXAMPLE_SAMPLES), segment_count, dtype=int):
        yield samples[start : start + EXAMPLE_SAMPLES]
