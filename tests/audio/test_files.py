"""Audio files in every supported format, corrupt files, and speaker directories."""

import os
import shutil
import unicodedata

import numpy as np
import pytest
import soundfile
import soxr

from edgeid import EdgeidError, Recognizer
from edgeid.audio.files import find_audio_files, read_file
from tests.support.corpus import RATE, encode_pcm

FFMPEG_OPTIONS_BY_FILE_NAME = {
    "8.wav": "-af volume=4 -c:a pcm_u8",
    "24.wav": "-c:a pcm_s24le -ar 96000",
    "32.wav": "-c:a pcm_s32le -ar 88200",
    "float.wav": "-c:a pcm_f32le -ar 22050",
    "double.wav": "-c:a pcm_f64le -ar 32000",
    "rf64.wav": "-rf64 always",
    "LOUD.WAV": "-ar 44100 -ac 2",
    "dead-left.wav": "-af pan=stereo|c1=c0",
    "dead-right.m4a": "-af pan=stereo|c0=c0 -ar 48000",
    "inverted.wav": "-af pan=stereo|c0=c0|c1=-1*c0",
    "offset.wav": "-af dcshift=0.3 -ar 48000",
    "headset-wideband.wav": None,  # through the mSBC codec
    "a.flac": "-ar 48000",
    "a.aiff": "",
    "a.ogg": "-c:a libvorbis -ar 44100",
    "a.opus": "-b:a 24k",
    "a.MP3": "-ar 44100 -b:a 128k -metadata title=Zoë",
    "phone.M4A": "-c:a aac -ar 44100 -b:a 64k",
    "lossless.m4a": "-c:a alac",
    "safari.mp4": "-c:a aac -ar 48000 -movflags frag_keyframe+empty_moov",
    "bare.aac": "-ar 44100",
    "browser.webm": "-c:a libopus -live 1",
    "misnamed.wav": "-f webm",
}


@pytest.mark.parametrize("file_name", FFMPEG_OPTIONS_BY_FILE_NAME)
def test_every_format_scores_like_original(recognizer, save_clip, transcode_file, file_name):
    input_path = original_path = save_clip("Ada")
    if (options := FFMPEG_OPTIONS_BY_FILE_NAME[file_name]) is None:
        input_path = transcode_file(original_path, "headset.sbc", "-msbc 1")
    identity = recognizer.identify(transcode_file(input_path, file_name, options or ""))
    assert identity.speaker == "Ada"
    assert identity.scores == pytest.approx(recognizer.identify(original_path).scores, abs=1.5)


@pytest.mark.parametrize(
    "declared_sizes",
    [
        (0, 0),
        (8, 0),
        (36, 0),
        (2036, 2000),
        (2**32 - 1,) * 2,  # ffmpeg
        (2**31 + 36, 2**31),  # arecord
        (0x7FFF_F024, 0x7FFF_F000),  # sox
        (2**31 - 1,) * 2,
    ],
)
def test_wav_with_unfinalized_header_is_read_completely(
    recognizer, save_clip, tmp_path, declared_sizes
):
    data = bytearray(save_clip("Ada").read_bytes())
    data[4:8], data[40:44] = (size.to_bytes(4, "little") for size in declared_sizes)
    (path := tmp_path / "unfinalized.wav").write_bytes(data + b"\0")
    expected_scores = recognizer.identify(save_clip("Ada")).scores
    assert recognizer.identify(path).scores == pytest.approx(expected_scores, abs=0.01)


def test_low_bitrate_mp3_decodes_exactly_without_stderr_output(save_clip, transcode_file, capfd):
    path = transcode_file(save_clip("Ben", 12), "default.mp3")
    np.testing.assert_allclose(read_file(path), soundfile.read(path)[0], atol=1e-5)
    assert capfd.readouterr().err == ""


def test_low_bitrate_mp3_enrolls_with_warning_and_is_rejected_as_narrowband(
    corpus, save_clip, transcode_file, tmp_path
):
    recognizer = Recognizer(tmp_path / "data")
    wav_path = corpus.save_audio(tmp_path / "enrollment.wav", corpus.get_enrollment("Ben"))
    result = recognizer.enroll("Ben", transcode_file(wav_path, "enrollment.mp3"))
    assert any("bit rate" in warning for warning in result.warnings)
    identity = recognizer.identify(transcode_file(save_clip("stranger"), "visitor.mp3"))
    assert identity.reason == "narrowband"


def generate_narrowband_variants(samples):
    downsampled = soxr.resample(samples, RATE, 8000)
    upsampled = soxr.resample(downsampled, 8000, RATE)
    interpolated = np.interp(np.arange(len(samples)) / 2, np.arange(len(downsampled)), downsampled)
    yield downsampled, 8000
    yield soxr.resample(samples, RATE, 11_025), 11_025
    for gain in (0.1, 4):  # through a sound server, attenuated and clipped
        yield np.frombuffer(encode_pcm((gain * upsampled).clip(-1, 1)), "<i2"), RATE
    yield interpolated, RATE
    yield np.repeat(downsampled, 6), 48_000


@pytest.mark.parametrize("name", ["Ada", "Ben", "stranger"])
def test_narrowband_speech_is_rejected_with_reason(recognizer, corpus, name):
    for samples, rate in generate_narrowband_variants(corpus.get_speech(name, 8)):
        identity = recognizer.identify(samples, rate)
        assert (identity.speaker, identity.reason, len(identity.scores)) == (None, "narrowband", 2)
        assert {event.reason for event in recognizer.listen(samples, rate)} == {"narrowband"}
        with pytest.raises(EdgeidError, match="Bluetooth"):
            recognizer.enroll("Cat", samples, rate=rate)


def truncate_file(path, fraction):
    truncated_path = path.with_stem(f"{path.stem}-{fraction}")
    truncated_path.write_bytes(path.read_bytes()[: int(fraction * path.stat().st_size)])
    return truncated_path


def test_invalid_audio_prints_one_line_and_leaves_state_unchanged(
    enrolled_device, save_clip, transcode_file, corpus, tmp_path
):
    speech, valid_path = corpus.get_speech("Ada", 12), save_clip("Ada", 12)
    os.mkfifo(tmp_path / "pipe.wav")
    expected_messages = {
        truncate_file(valid_path, 0): "cannot be read",
        truncate_file(valid_path, 0.00006): "cannot be read",
        truncate_file(transcode_file(valid_path, "a.m4a"), 0.7): "cannot be read",
        corpus.save_audio(tmp_path / "none.wav", speech[:0]): "no audio",
        corpus.save_audio(tmp_path / "wide.wav", np.zeros((100, 65))): "has 65 channels",
        corpus.save_audio(tmp_path / "slow.wav", speech, 100): "100 Hz",
        tmp_path / "pipe.wav": "is a stream",
        tmp_path / "missing.wav": "check the path",
    }
    initial_state = (enrolled_device.data / "state").read_bytes()
    lines = enrolled_device("identify", *expected_messages, succeeds=False).stderr.splitlines()
    for (path, expected_message), line in zip(expected_messages.items(), lines, strict=True):
        assert path.name in line and expected_message in line
    assert "100 Hz" in enrolled_device.run_expecting_error(
        "enroll", "Ada", valid_path, tmp_path / "slow.wav"
    )
    assert "it is empty" in enrolled_device.run_expecting_error(
        "run", "--input", truncate_file(valid_path, 0)
    )
    assert (enrolled_device.data / "state").read_bytes() == initial_state


@pytest.mark.parametrize("suffix", ["wav", "flac", "ogg", "opus", "mp3", "m4a", "webm"])
def test_corrupted_audio_is_rejected_or_not_misidentified(
    recognizer, save_clip, transcode_file, suffix, rng
):
    path = transcode_file(save_clip("Ada", 3), f"a.{suffix}")
    original_bytes = np.fromfile(path, np.uint8)
    for max_offset in rng.choice([48, 400, len(original_bytes)], 30):
        corrupted_bytes = original_bytes.copy()
        corrupted_bytes[rng.integers(max_offset, size=3)] = rng.integers(256, size=3)
        corrupted_bytes.tofile(path)
        try:
            assert recognizer.identify(path).speaker != "Ben"
        except EdgeidError as error:
            assert path.name in str(error)


def test_speaker_directories_normalize_names_and_ignore_system_files(
    edgeid, corpus, voices_directory, save_clip, tmp_path
):
    directory, decomposed_name = tmp_path / "our voices", unicodedata.normalize("NFD", "Zoë Müller")
    for name, speaker in {decomposed_name: "Ada", "007/day one": "Ben"}.items():
        shutil.copytree(voices_directory / speaker, directory / name)
    corpus.save_audio(directory / "no/TAKE 1.WAV", corpus.get_enrollment("Cat"))
    for ignored_path in (
        *(".DS_Store", "no/._TAKE 1.WAV", "no/TAKE 1.txt", "no/Thumbs.db", "README.md"),
        *("__MACOSX/no/._a.wav", "System Volume Information/a", ".Trashes/a.wav"),
    ):
        (directory / ignored_path).parent.mkdir(parents=True, exist_ok=True)
        (directory / ignored_path).write_text("not audio")
    edgeid("enroll", "--folder", directory)
    edgeid("enroll", "ZOË  MÜLLER", save_clip("Ada"))
    edgeid("bundle", "build", "--voices", directory, "--out", "all")
    assert (
        edgeid.list_names()
        == edgeid.read_json("info", "all")[0]["voices"]
        == ["007", "no", "Zoë Müller"]
    )


def test_unreadable_subdirectory_raises_permission_error(tmp_path, monkeypatch):
    (unreadable_directory := tmp_path / "day one").mkdir()
    original_scandir = os.scandir

    def scan_directory(path):  # root ignores mode bits, so simulate the denial
        if str(path) == str(unreadable_directory):
            raise PermissionError(path)
        return original_scandir(path)

    monkeypatch.setattr(os, "scandir", scan_directory)
    with pytest.raises(PermissionError):
        list(find_audio_files(tmp_path))


def test_file_results_print_as_text_unless_quiet(enrolled_device, save_clip):
    assert "Ada (" in enrolled_device("run", "--input", save_clip("Ada")).stdout
    assert "no close match" in enrolled_device("identify", save_clip("stranger")).stdout
    assert enrolled_device("run", "--quiet", "--input", save_clip("Ada")).stdout == ""
