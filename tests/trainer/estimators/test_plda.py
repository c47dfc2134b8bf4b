import numpy as np
import pytest
from scipy.special import expit

from edgeid.scoring.comparison import TYPICAL_PLDA, Trials
from edgeid_trainer.estimators.plda import fit_plda, fit_plda_projection


@pytest.mark.parametrize("log_odds", [0, -2])
def test_fit_recovers_the_llrs_that_generated_the_labels(rng, log_odds):
    count, zero = 60_000, np.zeros(1)
    trials = Trials(
        rng.uniform(0, 0.7, count),
        *rng.uniform(0.5, 6, (2, count)),
        *(zero, zero, zero),
        rng.integers(10, size=count),
        rng.random(count) < 0.5,
    )
    expected = TYPICAL_PLDA._replace(channel=0.3, noise=1.2, scale=13).compute_llrs(trials)
    is_target = rng.random(count) < expit(expected + log_odds)
    plda = fit_plda(trials, is_target, np.full(count, 1 / count), np.full(count, log_odds))
    assert np.abs(plda.compute_llrs(trials) - expected).mean() < 0.15
    assert np.abs(TYPICAL_PLDA.compute_llrs(trials) - expected).mean() > 0.5


def test_projection_favors_speaker_axes_over_channel_axes_and_keeps_parts_separate(rng):
    speaker_scales, channel_scales = np.array([[1, 0, 1, 0], [0, 3, 0, 3]])
    speakers = [
        speaker_scales * rng.normal(size=4)
        + channel_scales * rng.normal(size=(2, 4))
        + 0.3 * rng.normal(size=(3, 2, 4))
        for _ in range(500)
    ]
    projection = fit_plda_projection(speakers, [slice(2), slice(2, None)])
    gains = np.linalg.norm(projection.matrix.astype("f4"), axis=1) * (
        speaker_scales + channel_scales
    )
    assert gains[[0, 2]].min() > 1.5 * gains[[1, 3]].max()
    assert projection.fused == (2, pytest.approx(0.5, abs=0.05))
    assert not projection.matrix[:2, 2:].any() and not projection.matrix[2:, :2].any()
