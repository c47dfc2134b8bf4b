"""Prepare the papers' fixed-length segments for the training pipeline."""

from itertools import batched

import numpy as np
from msgspec.structs import replace
from numpy.random import Generator

from edgeid.dsp.arrays import Array
from edgeid.dsp.features import compute_features
from edgeid.dsp.frames import FrameAnalyzer
from edgeid_trainer.data.energy_vad import detect_speech_frames
from edgeid_trainer.pipeline.ivector import IvectorExtractor, SpeakerFeatures, fit_ivector_extractor
from edgeid_trainer.recipe import Recipe
from edgeid_trainer.study.channels import Channel, apply_channel

_MAX_UBM_FRAMES = 300_000  # ample for the papers' small UBMs
_MIN_SPEECH_FRAMES = 20


def extract_features(
    segments: list[Array], channel: Channel, recipe: Recipe, rng: Generator
) -> list[Array]:
    """Return each segment's features after `channel`, with an energy VAD as in the papers."""
    analyzer, segment_features = FrameAnalyzer(recipe.frames), []
    for segment in segments:
        samples = apply_channel(channel, segment, rng) if segment.any() else segment
        is_speech = detect_speech_frames(samples, analyzer)
        if is_speech.sum() < _MIN_SPEECH_FRAMES:
            is_speech[:] = True  # the protocols score every segment, even a silent one
        segment_features.append(compute_features(analyzer(samples), is_speech, recipe.features))
    return segment_features


def get_speaker_labels(speakers: list[SpeakerFeatures]) -> Array:
    """Return (segments,) indices into `speakers`."""
    return np.repeat(np.arange(len(speakers)), [len(speaker.segments) for speaker in speakers])


def train_extractor(speakers: list[SpeakerFeatures], recipe: Recipe) -> IvectorExtractor:
    """Run the training pipeline on groups of exactly `recipe.variability.joined` segments.

    The pipeline reduces the group size on a small corpus, so the segments are concatenated here.
    """
    group_size = recipe.variability.joined
    grouped_speakers = [
        SpeakerFeatures(list(map(np.vstack, batched(segments, group_size, strict=False))), sex)
        for segments, sex in speakers
    ]
    recipe = replace(recipe, variability=replace(recipe.variability, joined=1))
    return fit_ivector_extractor(grouped_speakers, recipe, _MAX_UBM_FRAMES)
