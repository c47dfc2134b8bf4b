import numpy as np
import pytest

from edgeid.audio.samples import convert_blocks
from edgeid.dsp.mixdown import downmix_blocks
from tests.support.corpus import RATE


def test_downmix_is_independent_of_block_boundaries(corpus, rng):
    speech = corpus.get_speech("Ada", 6)
    gain_ramp = np.linspace(0.3, 3, len(speech), dtype="f4")
    stereo = np.column_stack((speech, np.roll(speech, 5) * gain_ramp))
    expected = np.concatenate(list(convert_blocks([stereo], RATE, "")))
    blocks = np.split(stereo, np.sort(rng.integers(len(stereo), size=300)))
    np.testing.assert_array_equal(np.concatenate(list(convert_blocks(blocks, RATE, ""))), expected)
    assert len(expected) == len(speech)


def test_downmix_does_not_cancel_inverted_channel(rng):
    samples = rng.normal(size=RATE + 7).astype("f4")
    blocks = downmix_blocks([np.column_stack((samples, -samples))], RATE)
    np.testing.assert_array_equal(np.concatenate(list(blocks)), samples)


def get_selected_fraction(speech, channels, expected_channel):
    """Return the fraction of the 50 ms windows with `speech` that come from `expected_channel`."""
    output = np.concatenate(list(downmix_blocks([np.column_stack(channels).astype("f4")], RATE)))
    is_selected = (output == channels[expected_channel].astype("f4")).reshape(-1, 800).all(axis=1)
    return is_selected[speech.reshape(-1, 800).std(axis=1) > 0.3 * speech.std()].mean()


@pytest.mark.parametrize("noise_name", ["hum", "buzz", "hiss"])
@pytest.mark.parametrize("speech_channel", [0, 1])
def test_downmix_prefers_speech_to_louder_noise(corpus, rng, noise_name, speech_channel):
    speech = corpus.get_speech("Ada", 6)
    times = np.arange(len(speech)) / RATE
    noise = {
        "hum": np.sin(2 * np.pi * 50 * times),
        "buzz": times * 60 % 1 - 0.5,
        "hiss": rng.normal(size=len(speech)),
    }[noise_name]
    channels = [10 * speech.std() * noise / noise.std()]
    channels.insert(speech_channel, speech)
    assert get_selected_fraction(speech, channels, speech_channel) > 0.95


@pytest.mark.parametrize("crosstalk_gain", [0, 0.1])
def test_downmix_follows_speaker_on_each_channel(corpus, rng, crosstalk_gain):
    silence = np.zeros(4 * RATE)
    left = np.r_[corpus.get_speech("Ada", 4), silence]
    right = np.r_[silence, corpus.get_speech("Ben", 4)]
    channels = [
        near + crosstalk_gain * far + rng.normal(0, 3e-4, len(near))
        for near, far in ((left, right), (right, left))
    ]
    assert get_selected_fraction(left, channels, 0) > 0.95
    assert get_selected_fraction(right, channels, 1) > 0.95
