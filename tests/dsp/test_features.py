import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from edgeid.dsp.features import FeatureSettings, compute_features
from edgeid.dsp.frames import SOURCE_COLUMNS, FrameAnalyzer, FrontEnd
from tests.support.corpus import RATE, generate_silence

ANALYZER = FrameAnalyzer(FrontEnd())


def generate_harmonic_tone(hz):
    seconds = np.arange(RATE) / RATE
    harmonics = sum(np.sin(2 * np.pi * hz * n * seconds) / n for n in range(1, 15))
    return (0.1 * harmonics).astype(np.float32) + 10 * generate_silence(1)


def extract_features(samples):
    frames = ANALYZER(samples)
    return compute_features(frames, np.ones(len(frames), bool), FeatureSettings())


@given(st.floats(85, 380))
def test_analyzer_estimates_pitch(hz):
    log_pitches = ANALYZER(generate_harmonic_tone(hz))[:, -SOURCE_COLUMNS]
    assert 165 * np.exp(np.median(log_pitches)) == pytest.approx(hz, rel=0.03)


@given(gain_db=st.floats(-30, 10), offset=st.floats(-0.2, 0.2))
def test_features_are_invariant_to_gain_and_dc_offset(gain_db, offset):
    tone = generate_harmonic_tone(120)
    actual = extract_features(np.float32(10 ** (gain_db / 20)) * (tone + np.float32(offset)))
    assert actual.shape == (49, FeatureSettings().size)
    np.testing.assert_allclose(actual, extract_features(tone), atol=0.02)


def test_settings_reject_more_deltas_than_cepstra():
    with pytest.raises(ValueError, match="deltas=31, cepstra=30"):
        FeatureSettings(deltas=31)
