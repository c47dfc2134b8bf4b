"""Adapt a system to one site, by interpolation that weights the site by its amount of data."""

import numpy as np
from msgspec.structs import replace

from edgeid.bundle.embedding_space import compute_embedding_space_id
from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.errors import EdgeidError
from edgeid.scoring.features import Weights
from edgeid.scoring.system import System
from edgeid_trainer.calibration.decision_trials import DecisionTrials
from edgeid_trainer.estimators.compensation import compute_group_means
from edgeid_trainer.evaluation.households import simulate_households
from edgeid_trainer.evaluation.trials import EmbeddedUtterance
from edgeid_trainer.recipe import CalibrationRecipe

MIN_SPEAKERS = 4
# The weights of the existing model as a prior, as counts of speakers or chunks.
_MEAN_PRIOR_SPEAKERS, _CALIBRATION_PRIOR_SPEAKERS, _COVARIANCE_PRIOR_CHUNKS = 2, 10, 1500


def adapt_system(system: System, utterances: list[EmbeddedUtterance]) -> System:
    """Return `system` with its back end, calibration and threshold adapted to `utterances`."""
    speaker_count = len({u.speaker for u in utterances if not u.is_enrollment})
    if speaker_count < MIN_SPEAKERS:
        raise EdgeidError(
            f"adaptation requires at least {MIN_SPEAKERS} speakers with speech, "
            f"got {speaker_count}",
            hint="with fewer, enroll them through the device's own microphone instead",
            code="insufficient_data",
        )
    system = _adapt_backend(system, utterances, speaker_count)
    trials = DecisionTrials.from_households(system, list(simulate_households("site", utterances)))
    prior = system.calibration
    weights = _interpolate_weights(prior.weights, trials.fit_weights(prior.weights), speaker_count)
    fitted = trials.fit_threshold(replace(prior, weights=weights), CalibrationRecipe())
    # A few speakers can show that the threshold is too low, but not that it is too high.
    min_confidence = max(prior.min_confidence, fitted.min_confidence)
    return replace(system, calibration=replace(fitted, min_confidence=min_confidence))


def _adapt_backend(
    system: System, utterances: list[EmbeddedUtterance], speaker_count: int
) -> System:
    """Shift the projection's mean and whiten its output, which gives a new embedding space."""
    embeddings = np.vstack([utterance.embeddings for utterance in utterances])
    labels = np.concatenate([[u.speaker] * len(u.embeddings) for u in utterances])
    speaker_means, speaker_indices = compute_group_means(embeddings, labels)
    prior = system.backend.projection

    # The mean over the site's speakers estimates its room and its microphone.
    site_mean = speaker_means.mean(axis=0)
    mean = _interpolate_arrays(prior.mean, site_mean, speaker_count, _MEAN_PRIOR_SPEAKERS)
    deviations = (embeddings - speaker_means[speaker_indices]) @ prior.matrix
    whitener = _fit_whitener(deviations, prior.fused[0] if prior.fused else 0)
    matrix = (prior.matrix @ whitener).astype(np.float16)
    projection = replace(prior, mean=mean.astype(np.float32), matrix=matrix)
    cohort = l2_normalize(system.backend.cohort @ whitener).astype(np.float16)
    backend = replace(system.backend, projection=projection, cohort=cohort)
    return replace(
        system,
        embedding_space_id=compute_embedding_space_id(system.embedder, projection),
        backend=backend,
    )


def _fit_whitener(deviations: Array, split_index: int) -> Array:
    """Fit a second WCCN, for within-speaker variation that the training data did not have.

    Dimensions before and after `split_index` belong to two fused scores, and are not mixed.
    """
    covariance = deviations.T @ deviations
    covariance[:split_index, split_index:] = covariance[split_index:, :split_index] = 0
    covariance *= len(covariance) / np.trace(covariance)
    smoothed_covariance = _interpolate_arrays(
        np.eye(len(covariance)), covariance, len(deviations), _COVARIANCE_PRIOR_CHUNKS
    )
    eigenvalues, eigenvectors = np.linalg.eigh(smoothed_covariance)
    whitener: Array = eigenvectors / np.sqrt(eigenvalues) @ eigenvectors.T
    return whitener


def _interpolate_arrays(prior: Array, estimate: Array, count: int, prior_count: int) -> Array:
    mean: Array = (prior_count * prior + count * estimate) / (prior_count + count)
    return mean


def _interpolate_weights(prior: Weights, fitted: Weights, speaker_count: int) -> Weights:
    prior_values = np.array([prior[name] for name in fitted])
    values = _interpolate_arrays(
        prior_values, np.array(list(fitted.values())), speaker_count, _CALIBRATION_PRIOR_SPEAKERS
    )
    return dict(zip(fitted, values.tolist(), strict=True))
