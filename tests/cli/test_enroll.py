import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edgeid import EdgeidError, Recognizer
from tests.support.corpus import encode_pcm, generate_silence


def test_enroll_adds_new_speech_and_skips_duplicate(enrolled_device, save_clip):
    before = enrolled_device.read_json("voices")[0]["seconds"]
    enrolled_device("enroll", "ADA", save_clip("Ada", 4))
    assert "already" in enrolled_device("enroll", "Ada", save_clip("Ada", 4)).stderr
    ada, _ = enrolled_device.read_json("voices")
    assert ada["name"] == "Ada"
    assert 3 < ada["seconds"] - before <= 4


def test_enroll_rejects_insufficient_speech(edgeid, save_clip, corpus, tmp_path):
    assert "too little" in edgeid.run_expecting_error("enroll", "Ada", save_clip("Ada", 3))
    assert "no speech" in edgeid.run_expecting_error(
        "enroll", "Ada", corpus.save_audio(tmp_path / "q.wav", generate_silence(20))
    )
    assert edgeid.list_names() == []
    assert not list(edgeid.data.rglob("*.flac"))


def test_enroll_warns_of_clipping_and_similar_speaker(enrolled_device, save_clip, corpus, tmp_path):
    loud = corpus.save_audio(
        tmp_path / "loud.wav", np.clip(30 * corpus.get_enrollment("Cat"), -1, 1)
    )
    assert "clipped" in enrolled_device("enroll", "Cat", loud).stderr
    assert "close to Ben" in enrolled_device("enroll", "Twin", save_clip("Ben", 20)).stderr
    assert enrolled_device("enroll", "Sam", save_clip("stranger", 20)).stderr == ""


def test_enroll_directory_continues_after_failed_speaker(edgeid, voices_directory, tmp_path):
    directory = shutil.copytree(voices_directory, tmp_path / "voices")
    (directory / "Abe").mkdir()
    for filename in (".DS_Store", "Ada/._enrol.wav", "Ada/transcript.txt"):
        (directory / filename).write_text("litter")
    assert "Abe" in edgeid.run_expecting_error("enroll", "--folder", directory)
    assert edgeid.list_names() == ["Ada", "Ben"]


def test_stored_files_are_private_and_forget_deletes_them(enrolled_device):
    assert not any(
        path.stat().st_mode & 0o077
        for path in (enrolled_device.data, *enrolled_device.data.rglob("*"))
    )
    assert len(list(enrolled_device.data.rglob("*.flac"))) == 2
    enrolled_device("forget", "Ada")
    assert enrolled_device.list_names() == ["Ben"]
    assert [path.parent.name for path in enrolled_device.data.rglob("*.flac")] == ["Ben"]
    assert b"\xa3Ada" not in (enrolled_device.data / "state").read_bytes()
    assert "did you mean Ben" in enrolled_device.run_expecting_error("forget", "Benn")


@pytest.mark.parametrize("name", ["Zoë", "李雷", "a/b#", "..", "../../x", "007", "100%2F", "[red]"])
def test_special_characters_in_name_round_trip(edgeid, voices_directory, tmp_path, name):
    edgeid("enroll", name, voices_directory / "Ada")
    [recording] = tmp_path.rglob("*.flac")
    assert recording.parent.parent == edgeid.data / "recordings"
    edgeid("bundle", "build", "--voices", edgeid.data / "recordings", "--out", "again")
    assert edgeid.list_names() == edgeid.read_json("info", "again")[0]["voices"] == [name]


def test_missing_state_file_preserves_recordings(enrolled_device):
    (enrolled_device.data / "state").unlink()
    assert "edgeid recover" in enrolled_device.run_expecting_error("voices")
    assert len(list(enrolled_device.data.rglob("*.flac"))) == 2


def test_concurrent_enrollments_are_all_stored(edgeid, voices_directory):
    with ThreadPoolExecutor() as pool:
        list(pool.map(lambda name: edgeid("enroll", name, voices_directory / "Ada"), "ABCD"))
    assert edgeid.list_names() == list("ABCD")


def test_daemon_applies_enroll_and_forget_without_restart(
    edgeid, voices_directory, corpus, save_clip
):
    daemon, ada = edgeid.start("--input", "-"), encode_pcm(corpus.get_speech("Ada", 6))
    assert (edgeid.data / "control.sock").stat().st_mode & 0o007 == 0
    assert daemon.send_audio_and_get_turns(ada)[-1]["reason"] == "no_voices"
    edgeid("enroll", "Ada", voices_directory / "Ada")
    assert daemon.send_audio_and_get_turns(ada)[-1]["speaker"] == "Ada"
    assert list(edgeid.read_json("identify", save_clip("Ada"))[0]["scores"]) == ["Ada"]
    assert "too little" in edgeid.run_expecting_error("enroll", "Ben", save_clip("Ben", 2))
    assert "already runs" in edgeid.run_expecting_error("run", "--input", "-")
    edgeid("forget", "Ada")
    assert daemon.send_audio_and_get_turns(ada)[-1]["reason"] == "no_voices"
    assert daemon.stop() == 0


def test_control_socket_works_in_long_data_directory_path(edgeid, voices_directory):
    edgeid.data = edgeid.data / ("deep" * 40)
    edgeid.environment["EDGEID_DATA_DIR"] = str(edgeid.data)
    edgeid.start("--input", "-")
    edgeid("enroll", "--folder", voices_directory)
    assert edgeid.list_names() == ["Ada", "Ben"]


def test_api_and_command_share_speakers_and_scores(enrolled_device, save_clip, corpus):
    recognizer = Recognizer(enrolled_device.data)
    assert (
        recognizer.identify(save_clip("Ada")).scores
        == enrolled_device.read_json("identify", save_clip("Ada"))[0]["scores"]
    )
    assert recognizer.identify((corpus.get_speech("Ben", 5) * 32767).astype("i2")).speaker == "Ben"
    enrolled_device("forget", "Ben")
    assert recognizer.identify(corpus.get_speech("Ben", 5)).speaker is None
    with pytest.raises(EdgeidError, match="NaN"):
        recognizer.identify(np.full(16_000, np.nan))
    with pytest.raises(EdgeidError, match="channels"):
        recognizer.identify(np.zeros((2, 16_000)))
