from dataclasses import replace

import numpy as np
import pytest

from edgeid.errors import EdgeidError
from edgeid_trainer.calibration.adaptation import adapt_system
from tests.trainer.evaluation.synthetic import generate_utterances


def test_adaptation_shifts_mean_and_never_lowers_threshold(model):
    system = model.systems[0]
    utterances = [replace(u, embeddings=u.embeddings + 1) for u in generate_utterances(system, 4)]
    adapted = adapt_system(system, utterances)
    prior_mean = system.backend.projection.mean
    site_mean = np.vstack([utterance.embeddings for utterance in utterances]).mean(axis=0)
    expected_mean = (2 * prior_mean + 4 * site_mean) / 6
    np.testing.assert_allclose(adapted.backend.projection.mean, expected_mean, atol=1e-3)
    assert adapted.embedding_space_id != system.embedding_space_id
    assert adapted.calibration.min_confidence >= system.calibration.min_confidence


def test_adaptation_rejects_too_few_speakers(model):
    system = model.systems[0]
    with pytest.raises(EdgeidError, match="at least 4 speakers with speech, got 3"):
        adapt_system(system, generate_utterances(system, 3))
