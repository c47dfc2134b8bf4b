import numpy as np
import pytest

from edgeid.audio.samples import convert_blocks
from edgeid.daemon.silence import MIN_SILENCE_SECONDS, SilenceDetector
from edgeid.dsp import SAMPLE_RATE

ZEROS = np.zeros(SAMPLE_RATE, np.float32)


def add_blocks(detector, blocks):
    for block in blocks:
        detector.add_block(block)
    return detector.error_message


@pytest.mark.parametrize("level", [0, -1, 300])
def test_constant_input_is_reported_once_and_cleared_by_first_sound(level, rng, caplog):
    native_blocks = [np.full(48_000, level, np.int16)] * (MIN_SILENCE_SECONDS + 2)
    blocks = list(convert_blocks(native_blocks, 48_000, "test"))[:-1]  # the last is a fade-out
    faintest_noise = rng.integers(2, size=160) / 2**15
    detector = SilenceDetector()
    for _ in range(2):
        assert "digital silence" in add_blocks(detector, blocks)
        assert add_blocks(detector, [ZEROS[:0]])
        assert add_blocks(detector, [faintest_noise]) is None
    assert len(caplog.records) == 1


def test_noise_gate_and_gaps_are_not_reported(rng):
    detector, pause = SilenceDetector(), [ZEROS] * (MIN_SILENCE_SECONDS - 1)
    for block in [*pause, rng.normal(0, 0.1, 160), *pause, None, *pause]:
        assert add_blocks(detector, [block]) is None
