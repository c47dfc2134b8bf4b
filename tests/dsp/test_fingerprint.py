import numpy as np

from edgeid.dsp.fingerprint import compute_fingerprint, find_repeated_blocks
from tests.support.corpus import RATE


def test_fingerprint_matches_duplicate_at_any_gain_and_offset(rng):
    reference, unrelated = rng.normal(size=(2, 4 * RATE)).astype("f4")
    duplicate = 0.1 * reference[RATE + 123 : 3 * RATE]
    assert (
        find_repeated_blocks(
            compute_fingerprint(duplicate), compute_fingerprint(reference)
        ).tolist()
        == [True] * 3
    )
    assert not find_repeated_blocks(
        compute_fingerprint(unrelated), compute_fingerprint(reference)
    ).any()


def test_digital_silence_matches_nothing():
    silence = compute_fingerprint(np.zeros(2 * RATE, "f4"))
    assert find_repeated_blocks(silence, silence).tolist() == [False] * 3
