from edgeid.bundle.format import Bundle
from edgeid.serialization import codec
from edgeid.speakers.speaker_model import EmbeddedRecording, SpeakerModel
from edgeid.storage.tombstones import Tombstones

TOMBSTONES = Tombstones().add_entries(["Adaeze"], ["first-id"])


def make_bundle(**ids_by_name):
    speakers = [
        SpeakerModel.from_recordings(
            name, [EmbeddedRecording(recording_id, 5, {}) for recording_id in ids]
        )
        for name, ids in ids_by_name.items()
    ]
    return Bundle(None, speakers)


def get_ids_by_name(bundle):
    return {
        speaker.name: [recording.id for recording in speaker.recordings]
        for speaker in bundle.speakers
    }


def test_tombstones_match_name_keys_and_store_no_plain_text():
    assert TOMBSTONES.has_name("ADAEZE")
    assert not TOMBSTONES.has_name("first-id")
    assert not TOMBSTONES.has_recording("adaeze")
    assert b"adaeze" not in codec.encode(TOMBSTONES).lower()


def test_filter_removes_speakers_by_name_or_by_recording():
    bundle = make_bundle(Adaeze=["other-id"], Eve=["first-id", "second-id"], Ben=["third-id"])
    assert get_ids_by_name(TOMBSTONES.filter_bundle(bundle)) == {"Ben": ["third-id"]}


def test_filter_keeps_new_recordings_of_reenrolled_speaker():
    bundle = make_bundle(Eve=["first-id", "second-id"])
    assert get_ids_by_name(TOMBSTONES.filter_bundle(bundle, ["eve"])) == {"Eve": ["second-id"]}


def test_restored_speaker_passes_filter_unchanged():
    bundle = make_bundle(Adaeze=["first-id"])
    assert TOMBSTONES.restore_speakers(["adaeze"], bundle).filter_bundle(bundle) is bundle
