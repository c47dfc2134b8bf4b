"""The network's batched augmentation."""

import numpy as np
import pytest
import torch

from edgeid.dsp.frames import FrameAnalyzer, FrontEnd
from edgeid_trainer.augment.acoustics import AcousticBank
from edgeid_trainer.augment.batched.faults import SPECTRUM_FAULTS, WAVEFORM_FAULTS
from edgeid_trainer.augment.batched.formants import warp_formants
from edgeid_trainer.augment.batched.front_end import BatchAnalyzer
from edgeid_trainer.augment.batched.pipeline import BatchAugmenter
from edgeid_trainer.augment.batched.sampling import normalize_power
from edgeid_trainer.recipe import AugmentationRecipe, Recipe
from tests.support.corpus import RATE

CPU = torch.device("cpu")
BANDS = slice(FrontEnd().bands)
DISABLED = dict.fromkeys(
    ("room_share", "noise_share", "equalisation_db", "fault_share", "talk_share", "pitch_shift"), 0
)


@pytest.fixture
def crops(corpus):
    """Twenty copies of one second of speech."""
    torch.manual_seed(0)
    return normalize_power(torch.tensor(corpus.get_speech("Ada", 2)[:RATE])).repeat(20, 1)


def augment_crops(crops, **options):
    rng = np.random.default_rng(0)
    rir = rng.standard_normal(4000, np.float32) * np.geomspace(1, 0.01, 4000)
    bank = AcousticBank([rir], [], [rng.standard_normal(RATE, np.float32)])
    recipe = Recipe(augmentation=AugmentationRecipe(**options))
    return BatchAugmenter(bank, recipe, CPU)(crops)


def count_changed_rows(crops, frames):
    """Count the rows in which a band with speech has moved by more than 2 dB."""
    clean = torch.tensor(FrameAnalyzer(FrontEnd())(crops[0].numpy()))[:, BANDS]
    differences = (frames[..., BANDS] - clean)[:, clean > clean.max() - 10]
    return int((differences.abs().amax(1) > 0.5).sum())


@pytest.mark.parametrize("front_end", [FrontEnd(), FrontEnd(25, 10, 40, high_hz=3800)])
def test_batch_analyzer_matches_the_runtime(crops, front_end):
    analyzer = BatchAnalyzer(front_end, CPU)
    actual = analyzer.compute_frames(analyzer.compute_spectra(crops[:1]))[0]
    np.testing.assert_allclose(actual, FrameAnalyzer(front_end)(crops[0].numpy()), atol=0.01)


@pytest.mark.parametrize(
    ("options", "expected_count"),
    [
        ({}, 0),
        ({"room_share": 0.25}, 5),
        ({"noise_share": 0.5, "snr_db": (-5, 0)}, 10),
        ({"room_share": 0.5, "noise_share": 0.5, "snr_db": (-5, 0)}, 15),
    ],
)
def test_recipe_sets_the_fraction_of_degraded_rows(crops, options, expected_count):
    assert count_changed_rows(crops, augment_crops(crops, **DISABLED | options)) == expected_count


@pytest.mark.parametrize("fault", WAVEFORM_FAULTS + SPECTRUM_FAULTS)
def test_fault_differs_between_rows_and_stays_finite(crops, fault):
    inputs = (
        BatchAnalyzer(FrontEnd(), CPU).compute_spectra(crops) if fault in SPECTRUM_FAULTS else crops
    )
    outputs = fault(inputs)
    assert outputs.shape == inputs.shape and outputs.isfinite().all()
    assert len(outputs.unique(dim=0)) > len(inputs) // 2


def test_digital_silence_gives_finite_frames(crops):
    crops[::2], crops[1::2, RATE // 2 :] = 0, 0
    assert augment_crops(crops, fault_share=0.99).isfinite().all()


def test_formant_warp_changes_the_envelope_and_keeps_the_pitch(crops, rng):
    analyze_samples, warped = FrameAnalyzer(FrontEnd()), warp_formants(crops[:, None], rng)[:, 0]
    frames = np.array([analyze_samples(row.numpy()) for row in warped])
    assert count_changed_rows(crops, torch.tensor(frames)) > 15
    clean = analyze_samples(crops[0].numpy())
    is_voiced = clean[:, BANDS.stop + 1] > np.quantile(clean[:, BANDS.stop + 1], 0.7)
    log_pitch_changes = (frames - clean)[:, is_voiced, BANDS.stop]
    assert np.mean(log_pitch_changes == 0) > 0.8
