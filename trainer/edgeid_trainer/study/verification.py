"""Lei and Yang's protocol: one verification system per sex, trained on telephone speech."""

from collections.abc import Iterable
from itertools import product
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array, l2_normalize
from edgeid_trainer.data.corpus import Sex, Speaker, read_session
from edgeid_trainer.estimators.compensation import (
    ScatterStatistics,
    compute_group_means,
    fit_projection,
)
from edgeid_trainer.execution.workers import console, parallel_map
from edgeid_trainer.pipeline.ivector import SpeakerFeatures
from edgeid_trainer.recipe import Recipe
from edgeid_trainer.study.channels import Channel
from edgeid_trainer.study.intervals import Estimate, estimate_error_rates
from edgeid_trainer.study.segments import extract_features, get_speaker_labels, train_extractor

SEGMENT_SECONDS = 5
ENROLLMENT_SEGMENTS = 6
SYSTEMS = ("PCA", "PPCA", "Feature fusion", "Score fusion")
CHANNELS: tuple[Channel, ...] = ("telephone", "microphone")
MIN_TRAINING_SPEAKERS, MIN_TEST_SPEAKERS = 20, 4
_MAX_TRAINING_SPEAKERS, _MAX_TEST_SPEAKERS = 1000, 100
_SECONDS_PER_SPEAKER = 45
_CALLS_PER_SEGMENT = 3  # in training, so that WCCN can estimate the channel variability

type ErrorRates = dict[tuple[str, str], tuple[Estimate, Estimate]]  # (system, condition): EER, DCF
type _SpeakersByChannel = dict[Channel, list[SpeakerFeatures]]


class Population(NamedTuple):
    sex: Sex
    training_speakers: list[Speaker]
    test_speakers: list[Speaker]  # each has at least two sessions


def select_populations(
    training_speakers: list[Speaker], test_speakers: list[Speaker]
) -> list[Population]:
    """Return a population for each sex with enough speakers. No test speaker is trained on."""
    test_names = {speaker.name for speaker in test_speakers}
    sexes: tuple[Sex, ...] = ("f", "m")
    populations = []
    for sex in sexes:
        training = [s for s in training_speakers if s.sex == sex and s.name not in test_names]
        test = [s for s in test_speakers if s.sex == sex and len(s.sessions) > 1]
        if len(training) >= MIN_TRAINING_SPEAKERS and len(test) >= MIN_TEST_SPEAKERS:
            populations.append(
                Population(sex, training[:_MAX_TRAINING_SPEAKERS], test[:_MAX_TEST_SPEAKERS])
            )
    return populations


def evaluate_populations(populations: list[Population], recipe: Recipe) -> list[ErrorRates]:
    results = []
    for rates, errors in parallel_map("Verification", _evaluate_population, populations, recipe):
        results.append(rates)
        for error in errors:
            console.print(f"Skipped: {error}")
    return results


def _evaluate_population(population: Population, recipe: Recipe) -> tuple[ErrorRates, list[str]]:
    """Return the error rates, and any read errors."""
    rng, read_errors = np.random.default_rng(recipe.seed), list[str]()

    def build_speaker(segments: list[Array], channel: Channel) -> SpeakerFeatures:
        return SpeakerFeatures(extract_features(segments, channel, recipe, rng), population.sex)

    training = [
        build_speaker(segments * _CALLS_PER_SEGMENT, "telephone")
        for speaker in population.training_speakers
        if (segments := _read_segments(speaker.sessions, read_errors))
    ]
    enrollments: _SpeakersByChannel = {channel: [] for channel in CHANNELS}
    tests: _SpeakersByChannel = {channel: [] for channel in CHANNELS}
    for speaker in population.test_speakers:
        enrollment_segments = _read_segments(speaker.sessions[:1], read_errors)
        test_segments = _read_segments(speaker.sessions[1:], read_errors)
        if not (enrollment_segments and test_segments):
            continue
        for channel, speakers in enrollments.items():
            speakers.append(build_speaker(enrollment_segments[:ENROLLMENT_SEGMENTS], channel))
        for channel, speakers in tests.items():
            speakers.append(build_speaker(test_segments, channel))
    return _compare_systems(training, enrollments, tests, recipe), read_errors


def _read_segments(sessions: Iterable[list[str]], read_errors: list[str]) -> list[Array]:
    """Return whole segments from `sessions`, up to `_SECONDS_PER_SPEAKER` in total."""
    segment_size, segments = SEGMENT_SECONDS * SAMPLE_RATE, list[Array]()
    for files in sessions:
        if (remaining_seconds := _SECONDS_PER_SPEAKER - SEGMENT_SECONDS * len(segments)) > 0:
            samples = read_session(files, remaining_seconds, read_errors)
            sample_count = len(samples) // segment_size * segment_size
            segments += list(samples[:sample_count].reshape(-1, segment_size))
    return segments


def _compare_systems(
    training: list[SpeakerFeatures],
    enrollments: _SpeakersByChannel,
    tests: _SpeakersByChannel,
    recipe: Recipe,
) -> ErrorRates:
    """Train both subspaces, and score each of `SYSTEMS` on every pair of channels."""
    extractor = train_extractor(training, recipe)
    training_ivectors = extractor.extract_ivectors(training)
    enrollment_ivectors = {c: extractor.extract_ivectors(enrollments[c]) for c in CHANNELS}
    test_ivectors = {c: extractor.extract_ivectors(tests[c]) for c in CHANNELS}
    training_labels, enrollment_labels, test_labels = map(
        get_speaker_labels, (training, enrollments["telephone"], tests["telephone"])
    )

    rates: ErrorRates = {}
    rank = extractor.subspaces[0].variability.shape[2]
    column_slices = slice(rank), slice(rank, None), slice(None), slice(None)
    for system, columns in zip(SYSTEMS, column_slices, strict=True):
        fusion = "scores" if system == "Score fusion" else "features"
        scatter = ScatterStatistics.from_embeddings(training_ivectors[:, columns], training_labels)
        projection = fit_projection(scatter, replace(recipe.backend, fusion=fusion))
        scores_by_condition = {}
        for enrollment_channel, test_channel in product(CHANNELS, CHANNELS):
            enrollment_vectors = projection(enrollment_ivectors[enrollment_channel][:, columns])
            speaker_means = l2_normalize(
                compute_group_means(enrollment_vectors, enrollment_labels)[0]
            )
            scores = projection(test_ivectors[test_channel][:, columns]) @ speaker_means.T
            scores_by_condition[f"{enrollment_channel} / {test_channel}"] = scores
        scores_by_condition["all"] = np.vstack(list(scores_by_condition.values()))
        for condition, scores in scores_by_condition.items():
            labels = np.resize(test_labels, len(scores))
            rates[system, condition] = estimate_error_rates(scores, labels)
    return rates
