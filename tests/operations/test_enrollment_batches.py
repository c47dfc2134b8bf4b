from itertools import repeat

import numpy as np
import pytest

from edgeid import EdgeidError, Recognizer
from edgeid.audio.files import find_speaker_directories
from edgeid.operations import enrollment_batches
from edgeid.operations.bundle_builder import build_speaker_bundle
from edgeid.operations.enrollment_batches import enroll_in_batches, split_into_clips
from edgeid.operations.export import export_device
from edgeid.operations.results import EnrollmentResult
from edgeid.speakers.enrollment import Clip
from tests.operations.devices import get_speech_seconds, make_clips
from tests.support.corpus import RATE, generate_silence


@pytest.fixture
def short_batches(monkeypatch):
    monkeypatch.setattr(enrollment_batches, "_SPLIT_SAMPLES", 10 * RATE)
    monkeypatch.setattr(enrollment_batches, "_MIN_TAIL_SAMPLES", 4 * RATE)


@pytest.mark.parametrize("block_count", [1, 77])
def test_long_source_is_split_without_loss_or_short_tail(block_count):
    blocks = np.array_split(np.ones(901 * RATE, np.float32), block_count)
    clips = [(c.source_name, len(c.samples) / RATE) for c in split_into_clips([("a", blocks)])]
    assert clips == [("a", 300), ("a from 5:00.0", 300), ("a from 10:00.0", 301)]


@pytest.mark.parametrize(
    ("clip_seconds", "expected_seconds"),
    [([20] * 16, [320]), ([2, 299, 299, 299, 1, 40], [301, 598, 41]), ([60] * 50, [300] * 10)],
)
def test_batches_are_bounded_and_complete(clip_seconds, expected_seconds):
    def enroll_batch(batch):
        batch_seconds.append(sum(len(clip.samples) for clip in batch) / RATE)
        return EnrollmentResult("Ada", batch_seconds[-1], sum(batch_seconds), ["repeated"])

    batch_seconds = []
    clips = (Clip("a", np.empty(seconds * RATE, np.int16)) for seconds in clip_seconds)
    result = enroll_in_batches(clips, enroll_batch)
    assert batch_seconds == expected_seconds
    assert result == EnrollmentResult("Ada", sum(clip_seconds), sum(clip_seconds), ["repeated"])


def test_export_round_trip_keeps_all_recordings(device, model, corpus, tmp_path, short_batches):
    for skip_seconds in (0, 11):
        device.enroll_speaker("Ada", make_clips(corpus.get_speech("Ada", 11, skip_seconds)), True)
    [path] = (tmp_path / "data" / "recordings").iterdir()
    expected_ids = {recording_path.stem for recording_path in path.iterdir()}
    expected_seconds = pytest.approx(get_speech_seconds(device)["Ada"], rel=0.02)
    export_device(device, "kitchen", directory := tmp_path / "export")
    with pytest.MonkeyPatch.context() as patch:  # so that each recording is one clip and one batch
        patch.setattr(enrollment_batches, "_split_blocks", read_whole_source)
        result = Recognizer(tmp_path / "hall").enroll("Ada", directory / "Ada")
        files = find_speaker_directories(directory)
        [speaker] = build_speaker_bundle(model, files, lambda _: None, force=False).speakers
    assert (set(result.recording_ids), result.total_seconds) == (expected_ids, expected_seconds)
    assert {recording.id for recording in speaker.recordings} == expected_ids
    assert speaker.seconds == expected_seconds


def read_whole_source(blocks):
    return [clip.samples for clip in make_clips(np.concatenate(list(blocks)))]


def test_silent_and_enrolled_batches_do_not_hide_later_speech(corpus, tmp_path, short_batches):
    recognizer, speech = Recognizer(tmp_path), corpus.get_enrollment("Ada", 20)
    first = recognizer.enroll("Ada", np.concatenate([generate_silence(10), speech[: 10 * RATE]]))
    assert "recording 1 contains no speech" in first.warnings
    assert recognizer.enroll("Ada", speech).added_seconds > 5


def test_error_in_later_batch_reports_what_was_stored(corpus, tmp_path, short_batches):
    clips = corpus.get_enrollment("Ada", 10), corpus.get_enrollment("Ada", 5, skip=10)
    with pytest.raises(EdgeidError, match=r"missing\.wav: .* s of earlier speech .* to Ada"):
        Recognizer(tmp_path).enroll("Ada", *clips, tmp_path / "missing.wav")


def test_endless_stream_is_truncated(tmp_path):
    [clip] = Recognizer(tmp_path).read_clips(repeat(generate_silence(10)))
    assert (len(clip.samples), clip.is_truncated) == (300 * RATE, True)
