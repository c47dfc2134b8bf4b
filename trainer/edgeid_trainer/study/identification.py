"""Liu and Guan's protocol: each recording gives 40 enrollment segments (180 s) and 10 tests."""

import time
from collections import defaultdict
from collections.abc import Iterable
from typing import NamedTuple, Self

import numpy as np
import soundfile
from msgspec.structs import replace

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError
from edgeid_trainer.data.corpus import Recording, read_session
from edgeid_trainer.estimators.compensation import ScatterStatistics, fit_projection
from edgeid_trainer.execution.workers import console, parallel_map
from edgeid_trainer.pipeline.ivector import SpeakerFeatures
from edgeid_trainer.recipe import BackendRecipe, DecisionRecipe, Recipe
from edgeid_trainer.study.channels import Channel
from edgeid_trainer.study.classifiers import Segments, fit_classifier
from edgeid_trainer.study.intervals import Estimate, estimate_accuracy, summarize_timings
from edgeid_trainer.study.segments import extract_features, get_speaker_labels, train_extractor

RECORDING_SECONDS, ENROLLMENT_SECONDS = 210, 180
ENROLLMENT_SEGMENTS, TEST_SEGMENTS = 40, 10
MIN_SPEAKERS, MAX_SPEAKERS = 4, 100
_TIMING_ROUNDS = 3


class Experiment(NamedTuple):
    recipe: Recipe
    channel: Channel = "microphone"

    @property
    def extractor_key(self) -> Self:
        """Equal for experiments that can use the same trained extractor."""
        recipe = replace(self.recipe, backend=BackendRecipe(), decision=DecisionRecipe())
        return self._replace(recipe=recipe)


class ExperimentResult(NamedTuple):
    scores: Array  # (speakers, tests, speakers)
    cpu_milliseconds: Estimate  # per test, from its features to its scores

    def compute_accuracy(self, group_size: int = 1) -> Estimate:
        """Return the accuracy when the scores of `group_size` consecutive tests are summed."""
        speaker_count, group_count = len(self.scores), TEST_SEGMENTS // group_size
        scores = self.scores[:, : group_count * group_size]
        summed_scores = scores.reshape(speaker_count, group_count, group_size, -1).sum(axis=2)
        return estimate_accuracy(summed_scores.argmax(axis=2) == np.arange(speaker_count)[:, None])


def select_recordings(recordings: Iterable[Recording]) -> list[Recording]:
    """Return each speaker's first recording of at least `RECORDING_SECONDS`."""
    selected: dict[str, Recording] = {}
    for recording in recordings:
        if recording.speaker in selected:
            continue
        try:
            if soundfile.info(recording.path).duration >= RECORDING_SECONDS:
                selected[recording.speaker] = recording
        except soundfile.LibsndfileError:
            console.print(f"Skipped: {recording.path} is not a readable audio file")
    return list(selected.values())[:MAX_SPEAKERS]


def run_experiments(
    recordings: list[Recording], experiments: list[Experiment]
) -> dict[Experiment, ExperimentResult]:
    """Run `experiments`, whose recipes must all have the same `frames` and `features`."""
    groups: dict[Experiment, list[Experiment]] = defaultdict(list)
    for experiment in dict.fromkeys(experiments):
        groups[experiment.extractor_key].append(experiment)
    channels = list(dict.fromkeys(experiment.channel for experiment in experiments))
    feature_jobs, recipe = list(enumerate(recordings)), experiments[0].recipe
    speakers = list(parallel_map("Features", _load_features, feature_jobs, channels, recipe))
    jobs = [
        (group, [speaker[key.channel] for speaker in speakers]) for key, group in groups.items()
    ]
    return {
        experiment: result
        for results in parallel_map("Identification", _run_experiment_group, jobs)
        for experiment, result in results.items()
    }


def _load_features(
    job: tuple[int, Recording], channels: list[Channel], recipe: Recipe
) -> dict[Channel, SpeakerFeatures]:
    """Return one recording's enrollment segments, then its test segments, for each channel."""
    seed, recording = job
    samples = read_session([str(recording.path)], RECORDING_SECONDS, [])
    if len(samples) < (RECORDING_SECONDS - 1) * SAMPLE_RATE:
        raise EdgeidError(
            f"{recording.path} is truncated: expected {RECORDING_SECONDS} s, "
            f"decoded {len(samples) / SAMPLE_RATE:.1f} s",
            hint="repair the file, or remove it from the manifest",
            code="invalid_audio",
        )
    enrollment, test = np.split(samples, [ENROLLMENT_SECONDS * SAMPLE_RATE])
    segments = np.split(enrollment, ENROLLMENT_SEGMENTS) + np.array_split(test, TEST_SEGMENTS)
    rng = np.random.default_rng(seed)
    return {
        channel: SpeakerFeatures(extract_features(segments, channel, recipe, rng), recording.sex)
        for channel in channels
    }


def _run_experiment_group(
    job: tuple[list[Experiment], list[SpeakerFeatures]],
) -> dict[Experiment, ExperimentResult]:
    """Train one extractor, and run the experiments that have its `extractor_key`."""
    experiments, speakers = job
    enrollments = [SpeakerFeatures(s.segments[:ENROLLMENT_SEGMENTS], s.sex) for s in speakers]
    tests = [SpeakerFeatures(s.segments[ENROLLMENT_SEGMENTS:], s.sex) for s in speakers]
    enrollment_features = [segment for speaker in enrollments for segment in speaker.segments]
    test_features = [segment for speaker in tests for segment in speaker.segments]

    extractor = train_extractor(enrollments, experiments[0].recipe)
    enrollment_ivectors = extractor.extract_ivectors(enrollments)
    labels = get_speaker_labels(enrollments)
    scatter = ScatterStatistics.from_embeddings(enrollment_ivectors, labels)
    extraction_timings = []
    for _ in range(_TIMING_ROUNDS):
        start_time = time.process_time()
        test_ivectors = extractor.extract_ivectors(tests)
        extraction_timings.append(time.process_time() - start_time)

    def evaluate_backend(recipe: Recipe) -> ExperimentResult:
        projection = fit_projection(scatter, recipe.backend)
        enrollment = Segments(enrollment_features, projection(enrollment_ivectors))
        score_tests = fit_classifier(recipe, extractor.ubm_model.ubm, enrollment, labels)
        uses_ivectors = recipe.decision.method not in ("gmm", "supervector")
        timings = []
        for extraction_seconds in extraction_timings:
            start_time = time.process_time()
            scores = score_tests(Segments(test_features, projection(test_ivectors)))
            timings.append(time.process_time() - start_time + extraction_seconds * uses_ivectors)
        return ExperimentResult(
            scores.reshape(len(speakers), TEST_SEGMENTS, -1),
            summarize_timings([1000 * seconds / len(test_features) for seconds in timings]),
        )

    return {experiment: evaluate_backend(experiment.recipe) for experiment in experiments}
