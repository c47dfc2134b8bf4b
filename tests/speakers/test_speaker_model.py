import numpy as np

from edgeid.speakers.speaker_model import EmbeddedRecording, SpeakerModel, merge_recordings

BYTES_PER_SECOND = 124  # of a fingerprint: 31 rows of 4 bytes


def make_recording(recording_id, fingerprint):
    return EmbeddedRecording(recording_id, len(fingerprint) / BYTES_PER_SECOND, {}, 0, fingerprint)


def merge_ids(first, second):
    return [recording.id for recording in merge_recordings(first, second)]


def test_speaker_sums_vectors_only_in_shared_spaces():
    first = EmbeddedRecording("first", 2, {"a": np.ones(2), "b": np.ones(2)}, 100)
    second = EmbeddedRecording("second", 3, {"a": np.arange(2)}, 120)
    speaker = SpeakerModel.from_recordings("Ada", [first, second])
    assert {key: vector.tolist() for key, vector in speaker.vectors.items()} == {"a": [1, 2]}
    assert (speaker.seconds, speaker.pitch_hz) == (5, 120)


def test_merge_keeps_distinct_recordings_and_deduplicates_ids(rng):
    first, second = (make_recording(name, rng.bytes(5 * BYTES_PER_SECOND)) for name in "ab")
    assert merge_ids([first], [first, second]) == ["a", "b"]


def test_merge_keeps_longer_of_overlapping_recordings(rng):
    whole = make_recording("whole", rng.bytes(10 * BYTES_PER_SECOND))
    excerpt = make_recording("excerpt", whole.fingerprint[BYTES_PER_SECOND : 5 * BYTES_PER_SECOND])
    assert merge_ids([excerpt], [whole]) == merge_ids([whole], [excerpt]) == ["whole"]


def test_merge_drops_format1_sum_of_same_recordings(rng):
    recordings = [
        EmbeddedRecording(name, 5, {"a": rng.normal(size=50)}, 0, rng.bytes(5 * BYTES_PER_SECOND))
        for name in "ab"
    ]
    summed = EmbeddedRecording("sum", 10, SpeakerModel.from_recordings("Ada", recordings).vectors)
    assert merge_ids(recordings, [summed]) == ["a", "b"]
