"""The network's clean training data: pairs of crops of one voice, with the teacher's embeddings.

Each block of pairs is generated on demand from the seed and its index.
"""

import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from numpy.random import Generator
from scipy.ndimage import binary_dilation
from torch import Tensor

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.dsp.frames import FrameAnalyzer, FrontEnd
from edgeid.dsp.segmenter import CHUNK_SECONDS
from edgeid.embedding.pretrained import PretrainedEmbedder
from edgeid.serialization.codec import PackedArray
from edgeid_trainer.augment.batched.formants import warp_formants
from edgeid_trainer.augment.waveforms import change_speed, normalize_level, sample_crop
from edgeid_trainer.data.energy_vad import detect_speech_frames
from edgeid_trainer.data.examples import Shard
from edgeid_trainer.execution.cache import CacheEntry
from edgeid_trainer.recipe import Recipe

CROP_SAMPLES = round(CHUNK_SECONDS * SAMPLE_RATE)
_MIN_SPEECH_SECONDS = 1.6  # the two crops of a pair must have different words
_MIN_CLASS_SECONDS = 8
# A hard negative is another voice's audio at a different speed, so it has the same microphone.
_HARD_NEGATIVE_FRACTION = 0.2
_LOG_SPEED_JITTER = 0.04  # about half the spacing of `network.speeds`
_DITHER_STD = 3e-5  # one step of 16-bit audio; the teacher has never seen digital silence
_MAX_PAUSE_SECONDS = 0.16
_PCM_SCALE = 32767 / 1.5  # recordings are normalized to a standard deviation of 0.05


def extract_speech(shard: Shard, front_end: FrontEnd) -> Iterator[PackedArray]:
    """Yield each speaker's audio as int16, with pauses shortened to `_MAX_PAUSE_SECONDS`."""
    analyzer = FrameAnalyzer(front_end)
    margin_frames = front_end.count_frames(_MAX_PAUSE_SECONDS / 2)
    for _, recording in shard.read_recordings([], _MIN_SPEECH_SECONDS):
        mask = binary_dilation(detect_speech_frames(recording, analyzer), iterations=margin_frames)
        speech = recording[front_end.hop_samples // 2 :][
            np.flatnonzero(mask.repeat(front_end.hop_samples))
        ]
        if len(speech) >= _MIN_SPEECH_SECONDS * SAMPLE_RATE:
            yield PackedArray.from_array(
                np.rint(speech * _PCM_SCALE).clip(-32767, 32767).astype("i2")
            )


class CropPairs(NamedTuple):
    waveforms: Tensor  # (pairs, 2, CROP_SAMPLES) float16
    teacher_embeddings: Tensor  # (pairs, 2, D), where D is 0 without a teacher
    voice_ids: Tensor  # (pairs,) a speaker at one speed
    class_indices: Tensor  # (pairs,) -1 for a speaker with too little speech

    @staticmethod
    def from_blocks(blocks: Iterable["CropPairs"]) -> "CropPairs":
        return CropPairs(*map(torch.cat, zip(*blocks, strict=True)))

    def select_pairs(self, indices: Tensor) -> "CropPairs":
        return CropPairs(*(tensor[indices] for tensor in self))

    def to_device(self, device: torch.device) -> "CropPairs":
        return CropPairs(*(tensor.to(device, non_blocking=True) for tensor in self))


@dataclass
class CropPairDataset:
    """Maps a block index to `network.voices` pairs."""

    speech_entries: list[CacheEntry[PackedArray]]
    recipe: Recipe
    teacher: PretrainedEmbedder | None = None

    def __reduce__(self) -> tuple[object, ...]:
        """Omit the cached properties, so that a worker maps the speech rather than copies it."""
        return CropPairDataset, (self.speech_entries, self.recipe, self.teacher)

    @cached_property
    def _speech(self) -> list[Array]:
        return [speech.to_array() for entry in self.speech_entries for speech in entry.map_values()]

    @cached_property
    def speech_seconds(self) -> Array:
        """(speakers,) durations."""
        return np.array([len(speech) / SAMPLE_RATE for speech in self._speech])

    @cached_property
    def _class_indices(self) -> Array:
        has_class = self.speech_seconds >= _MIN_CLASS_SECONDS
        return np.where(has_class, has_class.cumsum() - 1, -1)

    @property
    def _speeds(self) -> tuple[float, ...]:
        return 1.0, *self.recipe.network.speeds

    @property
    def class_count(self) -> int:
        return int(self._class_indices.max() + 1) * len(self._speeds)

    def __getitem__(self, block_index: int) -> CropPairs:
        rng = np.random.default_rng([self.recipe.seed, block_index])
        speaker_indices, speed_indices = self._sample_voices(rng)
        speeds = np.take(self._speeds, speed_indices)
        if self.teacher:  # it labels any voice, so each pair can be a new one
            speeds *= np.exp(rng.uniform(-_LOG_SPEED_JITTER, _LOG_SPEED_JITTER, len(speeds)))
        crops = [
            self._sample_crop_pair(self._speech[speaker_index], speed, rng)
            for speaker_index, speed in zip(speaker_indices, speeds, strict=True)
        ]
        waveforms, embeddings = torch.from_numpy(np.array(crops)), torch.empty(len(crops), 2, 0)
        if self.teacher:
            waveforms[::2] = warp_formants(waveforms[::2], rng)
            embeddings = _embed_pairs(self.teacher, waveforms.numpy(), rng)
        classes, speed_count = self._class_indices[speaker_indices], len(self._speeds)
        return CropPairs(
            waveforms.half(),
            embeddings,
            torch.from_numpy(speaker_indices * speed_count + speed_indices),
            torch.from_numpy(np.where(classes < 0, -1, classes * speed_count + speed_indices)),
        )

    def _sample_voices(self, rng: Generator) -> tuple[Array, Array]:
        """Sample distinct pairs of a speaker index and a speed index, weighted by duration."""
        requested_count, speed_count = self.recipe.network.voices, len(self._speeds)
        repeat_count = int(_HARD_NEGATIVE_FRACTION * requested_count) if speed_count > 1 else 0
        speaker_count = min(requested_count - repeat_count, len(self._speech))
        weights = self.speech_seconds**0.8
        speakers = rng.choice(len(weights), speaker_count, replace=False, p=weights / weights.sum())
        speeds = rng.integers(speed_count, size=speaker_count)
        repeated = slice(repeat_count)
        shifts = rng.integers(1, max(2, speed_count), len(speeds[repeated]))
        other_speeds = (speeds[repeated] + shifts) % speed_count
        return np.append(speakers, speakers[repeated]), np.append(speeds, other_speeds)

    def _sample_crop_pair(self, speech: Array, speed: float, rng: Generator) -> Sequence[Array]:
        """Return two crops of `speech` at `speed`. Speech that is too short is looped."""
        source_samples = math.ceil(CROP_SAMPLES * speed) + 8
        if self.teacher:
            starts = rng.integers(len(speech), size=(2, 1))
            crops = list(speech[(starts + np.arange(source_samples)) % len(speech)])
        else:  # the contrastive loss would match overlapping crops by their words
            min_part_samples = min(source_samples, len(speech) // 2)
            boundary = rng.integers(min_part_samples, len(speech) - min_part_samples + 1)
            crops = [
                sample_crop(part, source_samples, rng) for part in np.split(speech, [boundary])
            ]
        return [
            normalize_level(change_speed(crop.astype(np.float32), speed)[:CROP_SAMPLES])
            for crop in crops
        ]


def _embed_pairs(teacher: PretrainedEmbedder, waveforms: Array, rng: Generator) -> Tensor:
    dither = _DITHER_STD * rng.standard_normal(CROP_SAMPLES, np.float32)
    embeddings = [[teacher.embed_samples(crop + dither) for crop in pair] for pair in waveforms]
    return torch.from_numpy(np.array(embeddings))
