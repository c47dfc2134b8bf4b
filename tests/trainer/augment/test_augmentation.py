import numpy as np
import pytest

from edgeid.dsp.arrays import l2_normalize
from edgeid.dsp.frames import SOURCE_COLUMNS, FrameAnalyzer, FrontEnd
from edgeid_trainer.augment.acoustics import AcousticScene
from edgeid_trainer.augment.microphones import FAULT_SAMPLERS
from edgeid_trainer.augment.spectra import shift_pitch
from edgeid_trainer.augment.waveforms import sample_crop


def test_shift_pitch_scales_estimated_pitch(corpus):
    analyzer = FrameAnalyzer(FrontEnd())
    power = analyzer.compute_spectra(corpus.get_speech("Ada", 5))
    original_log_pitch, shifted_log_pitch = (
        analyzer.compute_frames(spectra)[:, -SOURCE_COLUMNS]
        for spectra in (power, shift_pitch(power, analyzer, 1.15))
    )
    ratio = np.exp(np.median(shifted_log_pitch - original_log_pitch))
    assert ratio == pytest.approx(1.15, abs=0.03)


@pytest.mark.parametrize("sample_fault", FAULT_SAMPLERS, ids=lambda sampler: sampler.__name__)
def test_fault_distorts_speech_independently_of_gain(sample_fault, corpus, rng):
    fault, speech = sample_fault(rng), corpus.get_speech("Ada", 2)
    output, attenuated_output = fault(speech), fault(speech / 16)
    assert (output.shape, output.dtype) == (speech.shape, np.float32)
    assert l2_normalize(output) @ l2_normalize(attenuated_output) > 0.999
    assert np.abs(l2_normalize(output) - l2_normalize(speech)).max() > 1e-4


def test_scene_adds_noise_at_requested_snr(rng):
    speech, noise = 0.05 * rng.standard_normal(16_000), rng.standard_normal(32_000)
    added_noise = AcousticScene(None, noise, 12).simulate_recording(speech, rng) - speech
    assert 20 * np.log10(speech.std() / added_noise.std()) == pytest.approx(12, abs=0.2)


def test_sample_crop_loops_short_input(rng):
    assert sample_crop(np.arange(3), 7, rng).tolist() == [0, 1, 2, 0, 1, 2, 0]
