import numpy as np
import pytest
from scipy.signal import welch

from edgeid_trainer.pipeline.ivector import SpeakerFeatures
from edgeid_trainer.study.channels import apply_channel
from edgeid_trainer.study.liu_guan import build_experiment
from edgeid_trainer.study.segments import train_extractor


@pytest.mark.parametrize(("channel", "is_high_pass"), [("microphone", False), ("telephone", True)])
def test_channel_limits_bandwidth(rng, channel, is_high_pass):
    noise = rng.normal(0, 0.1, 64_000).astype(np.float32)
    _, power = welch(apply_channel(channel, noise, rng), nperseg=320)  # 50 Hz per bin
    passband_power = power[10:60].mean()
    assert power[100:].mean() < 1e-4 * passband_power
    assert (power[2] < 0.02 * passband_power) == is_high_pass


def test_train_extractor_keeps_group_size_on_small_corpus(rng):
    recipe = build_experiment(joined=4, gaussians=2).recipe
    features = rng.normal(size=(5, 4, 50, recipe.features.size)).astype(np.float32)
    extractor = train_extractor([SpeakerFeatures(list(x), "") for x in features], recipe)
    rank = extractor.subspaces[0].variability.shape[2]
    assert rank == 5  # one group per speaker; single segments would give 20
