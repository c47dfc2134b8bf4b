"""Files in every format version must load, with no loss, in every later release.

Nothing in `formats/<version>/` is ever modified or regenerated. Each has a small model trained on
LibriSpeech (CC BY 4.0), the demo's synthetic speakers, and the scores that it gave when stored.
"""

import json
import shutil
from pathlib import Path

import pytest
import soundfile

from edgeid.bundle.format import BUNDLE_FORMAT
from edgeid.cli.demo import DEMO_AUDIO_DIRECTORY

CLIP_PATH = DEMO_AUDIO_DIRECTORY / "voices/John/synthetic.opus"
SPEECH_SECONDS = {"1": [19, 6], "2": [19, 6], "3": [18, 6]}  # as `voices` listed them when stored


@pytest.fixture(params=range(1, BUNDLE_FORMAT.version + 1))
def format_directory(request):
    return Path(__file__).parents[1] / "formats" / str(request.param)


def assert_scores_unchanged(edgeid, format_directory, source):
    scores_by_engine = json.loads((format_directory / "scores.json").read_text())[source]
    # The stored scores are for libsndfile's samples, and Opus decoders differ above 7 kHz.
    wav_path = edgeid.settings.with_name("clip.wav")
    soundfile.write(wav_path, *soundfile.read(CLIP_PATH, dtype="float32"), subtype="FLOAT")
    for engine, expected_scores in scores_by_engine.items():
        edgeid.write_settings(engine=engine)
        [result] = edgeid.read_json("identify", wav_path)
        assert result["scores"] == pytest.approx(expected_scores, abs=0.02)
    edgeid.write_settings()


def test_stored_bundle_keeps_its_scores(edgeid, format_directory):
    edgeid("bundle", "install", format_directory / "house.edgeid")
    assert_scores_unchanged(edgeid, format_directory, "bundle")


def test_stored_data_directory_keeps_its_state(edgeid, format_directory):
    shutil.copytree(format_directory / "data", edgeid.data)
    assert_scores_unchanged(edgeid, format_directory, "data")
    seconds = [round(speaker["seconds"]) for speaker in edgeid.read_json("voices")]
    assert seconds == SPEECH_SECONDS[format_directory.name]
    assert "muted" in edgeid.run_expecting_error("enroll", "Ada")
    result = edgeid("bundle", "install", format_directory / "house.edgeid")
    assert "forgotten here: Gone" in result.stderr

    # The previous bundle has no embeddings for the added network.
    assert "John could not" in edgeid.run_expecting_error("bundle", "rollback")
    edgeid("bundle", "install", "built-in")
    edgeid("model", "remove", "tiny")
    assert edgeid.identify_speaker(DEMO_AUDIO_DIRECTORY / "voices/Linda/synthetic.opus") == "Zoë"
