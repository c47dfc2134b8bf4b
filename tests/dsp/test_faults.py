import numpy as np
import pytest

from edgeid.dsp.faults import detect_microphone_faults
from tests.support.corpus import generate_silence
from tests.support.signals import add_mains_buzz, apply_lowpass, scale_to_dbfs


def apply_noise_gate(samples):
    return samples * (np.convolve(np.abs(samples), np.ones(800) / 800, "same") > 0.01)


@pytest.mark.parametrize(
    ("expected", "apply_channel"),
    [
        ([], np.asarray),
        ([], apply_lowpass),
        (["clips"], lambda samples: samples.clip(-0.1, 0.1)),
        (["hums"], add_mains_buzz),
        (["gates"], apply_noise_gate),
        (["quiet"], lambda samples: samples / 50),
    ],
)
def test_microphone_fault_is_detected(model, corpus, expected, apply_channel):
    samples = np.concatenate((scale_to_dbfs(corpus.get_speech("Ben", 3)), generate_silence(1)))
    assert detect_microphone_faults(apply_channel(samples), model.vad) == expected
