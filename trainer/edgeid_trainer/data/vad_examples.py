"""Generates the VAD's training examples. Labels come from frame energy, before augmentation."""

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.random import Generator
from scipy.ndimage import uniform_filter1d

from edgeid.dsp.arrays import Array
from edgeid.dsp.frames import FrameAnalyzer, FrontEnd
from edgeid_trainer.augment.acoustics import AcousticBank
from edgeid_trainer.augment.channels import sample_channel
from edgeid_trainer.augment.noises import generate_nonspeech
from edgeid_trainer.augment.waveforms import change_speed, normalize_level, sample_crop
from edgeid_trainer.data.energy_vad import detect_speech_frames
from edgeid_trainer.data.examples import EXAMPLE_SAMPLES, Shard

_MIN_RECORDING_SECONDS = 1.6
_PAUSE_PROBABILITY, _SINGLE_WORD_PROBABILITY = 0.35, 0.2
_SYNTHETIC_NONSPEECH_PROBABILITY = 0.35
_PITCH_SHIFT_STD = 0.22  # far above the between-session variation: a shout can be an octave up


class LabeledFrames(Struct, frozen=True):
    frames: Array  # (examples, frames, columns) float16
    is_speech: Array  # (examples, frames) bool


def generate_vad_examples(shard: Shard, front_end: FrontEnd, example_count: int) -> LabeledFrames:
    """Generate `example_count` speech examples, followed by as many non-speech examples."""
    rng = np.random.default_rng([shard.seed, shard.index, 1])
    analyzer, bank = FrameAnalyzer(front_end), shard.load_bank()
    recipe = replace(shard.augmentation, pitch_shift=_PITCH_SHIFT_STD)
    recordings = [recording for _, recording in shard.read_recordings([], _MIN_RECORDING_SECONDS)]
    lengths = np.array([len(recording) for recording in recordings], float)
    indices = (
        rng.choice(len(lengths), example_count, p=lengths / lengths.sum()) if recordings else ()
    )
    speech_examples = [_sample_speech(recordings[index], analyzer, rng) for index in indices]
    segments = [samples for samples, _ in speech_examples]
    segments += [_sample_nonspeech(bank, rng) for _ in range(example_count)]
    frames = np.array(
        [
            sample_channel(bank, analyzer, recipe, rng).compute_frames(segment, rng)
            for segment in segments
        ],
        np.float16,
    )
    is_speech = np.zeros(frames.shape[:2], bool)
    for row, (_, labels) in zip(is_speech, speech_examples, strict=False):
        row[:] = labels[: len(row)]
    return LabeledFrames(frames, is_speech)


def _sample_speech(
    recording: Array, analyzer: FrameAnalyzer, rng: Generator
) -> tuple[Array, Array]:
    """Return a random segment of `recording`, and its per-frame speech labels."""
    hop = analyzer.settings.hop_samples
    frame_count = EXAMPLE_SAMPLES // hop
    samples = change_speed(sample_crop(recording, 2 * EXAMPLE_SAMPLES, rng), rng.uniform(0.9, 1.25))
    labels = detect_speech_frames(samples, analyzer)[:frame_count]
    is_unmuted = _sample_activity_mask(frame_count, rng)
    gains = uniform_filter1d(np.roll(is_unmuted.repeat(hop), hop // 2).astype(np.float32), hop)
    return samples[: len(gains)] * gains, labels & is_unmuted


def _sample_activity_mask(frame_count: int, rng: Generator) -> Array:
    """Sample a mask that inserts a pause or keeps one word. Corpora are trimmed and lack both."""
    start, mask = rng.integers(frame_count // 2), np.ones(frame_count, bool)
    if (draw := rng.random()) < _PAUSE_PROBABILITY:
        mask[start : start + rng.integers(frame_count // 8, frame_count // 2)] = False
    elif draw < _PAUSE_PROBABILITY + _SINGLE_WORD_PROBABILITY:
        mask[:start] = mask[start + rng.integers(frame_count // 10, frame_count // 4) :] = False
    return mask


def _sample_nonspeech(bank: AcousticBank, rng: Generator) -> Array:
    if rng.random() < _SYNTHETIC_NONSPEECH_PROBABILITY:
        return normalize_level(generate_nonspeech(EXAMPLE_SAMPLES, rng))
    speed = float(np.exp(rng.uniform(-0.3, 0.3)))
    crop = sample_crop(bank.sample_noise(rng), int(EXAMPLE_SAMPLES * speed) + 8, rng)
    return normalize_level(change_speed(crop, speed)[:EXAMPLE_SAMPLES])
