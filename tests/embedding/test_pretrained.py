"""Pretrained networks: CAM++, and tiny networks in the two export styles."""

import kaldi_native_fbank
import numpy as np
import onnx
import pytest
import sherpa_onnx
from msgspec.structs import replace
from onnx import numpy_helper

from edgeid.dsp.arrays import l2_normalize
from edgeid.dsp.filterbank import compute_fbank
from edgeid.embedding.onnx_import import import_pretrained_embedder
from edgeid.embedding.pretrained import (
    TRAINING_FBANKS,
    FbankConvention,
    Metadata,
    PretrainedEmbedder,
)
from tests.support.corpus import RATE
from tests.support.networks import THREE_D_SPEAKER_METADATA, WESPEAKER_METADATA, save_tiny_network


def embed_with_sherpa_onnx(path, samples):
    config = sherpa_onnx.SpeakerEmbeddingExtractorConfig(str(path))
    extractor = sherpa_onnx.SpeakerEmbeddingExtractor(config)
    stream = extractor.create_stream()
    stream.accept_waveform(RATE, samples)
    stream.input_finished()
    return l2_normalize(np.array(extractor.compute(stream)))


def test_campplus_matches_sherpa_onnx_given_its_filter_banks(corpus, campplus_file, campplus_model):
    samples = corpus.get_speech("Ada", 4)
    fbanks = {"3d-speaker": FbankConvention("povey", 400, snip_edges=False)}
    actual = replace(campplus_model.get_system("neural").embedder, fbanks=fbanks).embed_samples(
        samples
    )
    assert actual @ embed_with_sherpa_onnx(campplus_file, samples) > 0.9999


@pytest.mark.parametrize("seconds", [0.5, 1.3, 2.5])
def test_partial_segment_is_averaged_without_padding(corpus, tmp_path, seconds):
    path = save_tiny_network(tmp_path / "tiny", THREE_D_SPEAKER_METADATA)
    samples = corpus.get_speech("Ada", seconds)
    options = TRAINING_FBANKS["3d-speaker"].resolve_options(
        Metadata("3d-speaker", RATE, True, "global-mean")
    )
    weights = numpy_helper.to_array(onnx.load(path).graph.initializer[0])
    hidden = np.tanh(compute_fbank(samples, options) @ weights)
    segments = [hidden[start : start + 100].mean(axis=0) for start in range(0, len(hidden), 100)]
    actual = import_pretrained_embedder("tiny", path.read_bytes()).embed_samples(samples)
    assert actual @ l2_normalize(np.mean(segments, axis=0)) > 0.9999


def test_fingerprint_depends_on_partial_segment_pooling(campplus_file, campplus_model):
    padded = PretrainedEmbedder(
        "", campplus_file.read_bytes(), {}, TRAINING_FBANKS, pads_pooling=True
    )
    assert (
        padded.compute_fingerprint()
        @ campplus_model.get_system("neural").embedder.compute_fingerprint()
        < 0.995
    )


@pytest.mark.parametrize(
    ("metadata", "window", "scale"),
    [
        (Metadata("wespeaker", RATE, False), "hamming", 32768),
        (Metadata("3d-speaker", RATE, True, "global-mean"), "povey", 1),
    ],
)
def test_training_fbank_matches_kaldi_defaults_with_mean_removal(corpus, metadata, window, scale):
    samples, options = corpus.get_speech("Ada", 2.3), kaldi_native_fbank.FbankOptions()
    options.frame_opts.window_type, options.frame_opts.dither = window, 0
    options.mel_opts.num_bins = 80
    kaldi = kaldi_native_fbank.OnlineFbank(options)
    kaldi.accept_waveform(RATE, (scale * samples).tolist())
    expected = np.array([kaldi.get_frame(index) for index in range(kaldi.num_frames_ready)])
    actual = compute_fbank(samples, TRAINING_FBANKS[metadata.framework].resolve_options(metadata))
    np.testing.assert_allclose(actual, expected - expected.mean(axis=0), atol=0.01)


def test_model_add_rejects_uncalibrated_or_invalid_network(enrolled_device, tmp_path):
    for path, expected in (
        (save_tiny_network(tmp_path / "a", WESPEAKER_METADATA), "edgeid-train calibrate"),
        (save_tiny_network(tmp_path / "b", {"framework": "nemo"}), "WeSpeaker"),
        (enrolled_device.settings, "is not an ONNX file"),
    ):
        assert expected in enrolled_device.run_expecting_error("model", "add", path)
    enrolled_device.write_settings(engine="neural")
    assert "model add" in enrolled_device.run_expecting_error("identify", "any.wav")


def test_calibrated_network_is_added_bundled_and_removed(
    enrolled_device, corpus, voices_directory, save_clip, tmp_path
):
    network = save_tiny_network(tmp_path / "tiny.onnx", WESPEAKER_METADATA)
    (speakers := tmp_path / "speakers").mkdir()
    for speaker in sorted((corpus.path / "train").glob("ls-*"))[:55]:
        (speakers / speaker.name).symlink_to(speaker)
    (tmp_path / "recipe").write_text("calibration: {channels: 3}")
    enrolled_device.run_trainer(
        "calibrate", network, speakers, "--out", "fitted", "--recipe", tmp_path / "recipe"
    )
    other_network = save_tiny_network(tmp_path / "other.onnx", WESPEAKER_METADATA, seed=1)
    assert "no calibration" in enrolled_device.run_expecting_error(
        "model", "add", other_network, "--calibration", "fitted"
    )

    def get_scores():
        return enrolled_device.read_json("identify", save_clip("Ada"))[0]["scores"]

    built_in_scores = get_scores()
    enrolled_device("bundle", "build", "--voices", voices_directory, "--out", "without-network")
    enrolled_device("model", "add", network, "--calibration", "fitted")
    network_scores = get_scores()
    assert network_scores != built_in_scores
    assert "in use" in enrolled_device("model", "list").stdout.splitlines()[3]
    enrolled_device.write_settings(engine="fused")
    assert get_scores() == built_in_scores
    enrolled_device.write_settings()

    enrolled_device("bundle", "build", "--voices", voices_directory, "--out", "with-network")
    enrolled_device("forget", "Ben")
    assert "Ben could not" in enrolled_device.run_expecting_error(
        "bundle", "install", "without-network", "--restore", "Ben"
    )
    enrolled_device("model", "remove", "tiny")
    assert get_scores() == {"Ada": built_in_scores["Ada"]}
    assert not list(enrolled_device.data.rglob("*.network"))
    enrolled_device("bundle", "install", "with-network", "--restore", "Ben")
    assert get_scores() == network_scores
