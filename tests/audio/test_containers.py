"""Joined, delayed, multi-track and damaged files are read whole, at a player's times."""

import io
import shutil
import socket
import subprocess
import sys

import numpy as np
import pytest
import soundfile

from edgeid import EdgeidError
from edgeid.audio.files import find_audio_files, find_speaker_directories, read_file
from edgeid.audio.inputs import read_blocks
from tests.support.corpus import RATE
from tests.support.processes import require_programs

GAP_FILTER = "-af asetpts='PTS+gte(T,2)*{}/TB'"
# a.wav and b.wav each last 3 s, and ab.wav joins them.
OPTIONS_BY_OUTPUT = {
    "a.mp3": "-map 0 -ar 44100",
    "b.mp3": "-map 1 -ar 44100",
    "b48.mp3": "-map 1 -ar 48000",
    "a.aac": "-map 0 -ar 44100 -aac_coder fast",
    "b48.aac": "-map 1 -ar 48000 -aac_coder fast",
    "a.ogg": "-map 0",
    "b.ogg": "-map 1",
    "b44.ogg": "-map 1 -ar 44100 -ac 2",
    "a.opus": "-map 0",
    "b.opus": "-map 1",
    "b48.wav": "-map 1 -ar 48000",
    "headerless.mp3": "-map 2 -ar 44100 -q:a 4 -write_xing 0",
    "tracks.m4a": "-map 0 -map 1 -filter:a:1 adelay=3000 -aac_coder fast",
    "late.mov": "-map 4 -map 3 -c:v mpeg4 -aac_coder fast",
    "late.mkv": "-map 4 -map 3 -c:v mpeg4 -c:a flac",
    "silent.mov": "-map 4 -c:v mpeg4",
    "picture.png": "-map 4 -frames:v 1",
    "gap.m4a": f"-map 2 {GAP_FILTER.format(5)} -aac_coder fast",
    "gap.mka": f"-map 2 {GAP_FILTER.format(5)} -c:a flac",
    "years.mka": f"-map 2 {GAP_FILTER.format(1e8)} -c:a flac",
    "ab.m4a": "-map 2 -aac_coder fast -movflags faststart",
    "ab.flac": "-map 2 -ar 48000 -frame_size 1152",
    "ab.mp3": "-map 2 -ar 44100",
    "ab.opus": "-map 2",
    "ab.webm": "-map 2 -cluster_time_limit 500",
    "ab.wma": "-map 2 -ar 44100",
    "ab.ts": "-map 2 -ar 44100",
    "flac.oga": "-map 2 -c:a flac",
    "tagged.aac": "-map 2 -aac_coder fast -write_id3v2 1 -metadata title=Zoë",
    "narrow.opus": "-map 2 -ar 8000",
}


@pytest.fixture(scope="module")
def media_directory(corpus, tmp_path_factory):
    require_programs("ffmpeg")
    directory = tmp_path_factory.mktemp("media")
    first, second = corpus.get_speech("Ada", 3), corpus.get_speech("Ben", 3)
    for name, samples in {"a": first, "b": second, "ab": np.r_[first, second]}.items():
        corpus.save_audio(directory / f"{name}.wav", samples)
    inputs = "-i a.wav -i b.wav -i ab.wav -itsoffset 5 -i ab.wav -f lavfi -i color=s=16x16:r=1:d=11"
    outputs = " ".join(f"{options} {name}" for name, options in OPTIONS_BY_OUTPUT.items())
    subprocess.run(f"ffmpeg -v error {inputs} {outputs}".split(), cwd=directory, check=True)
    return directory


def decode_bytes(data, rate=None):
    warnings = []
    return np.concatenate(list(read_blocks(data, rate, warnings.append))), warnings


def find_second_speaker(samples, media_directory):
    """Return the time at which b.wav starts in `samples`."""
    spectra = [np.fft.rfft(x, 1 << 18) for x in (samples, read_file(media_directory / "b.wav"))]
    return np.fft.irfft(spectra[0] * spectra[1].conj()).argmax() / RATE


@pytest.mark.parametrize(
    ("file_names", "expected_seconds"),
    [
        *((f"a.mp3 {name}", 3) for name in ("b.mp3", "b48.mp3")),
        *((f"a.ogg {name}", 3) for name in ("b.ogg", "b44.ogg", "b.opus")),
        *((names, 3) for names in ("a.aac b48.aac", "a.opus b.opus", "a.wav b48.wav")),
        *((name, 3) for name in ("headerless.mp3", "tracks.m4a", "ab.wma", "ab.ts")),
        *((name, 3) for name in ("flac.oga", "tagged.aac")),
        *((name, 8) for name in ("late.mov", "late.mkv", "gap.m4a", "gap.mka")),
    ],
)
def test_file_is_read_whole_at_player_times(media_directory, file_names, expected_seconds):
    data = b"".join((media_directory / name).read_bytes() for name in file_names.split())
    samples, warnings = decode_bytes(data)
    assert find_second_speaker(samples, media_directory) == pytest.approx(expected_seconds, abs=0.1)
    assert len(samples) / RATE == pytest.approx(expected_seconds + 3, abs=0.15)
    assert not warnings
    np.testing.assert_array_equal(decode_bytes(data, RATE)[0], samples)  # not taken for raw PCM


@pytest.mark.parametrize("file_format", ["WAV", "FLAC"])
def test_lossless_file_decodes_exactly(file_format, rng):
    expected = rng.integers(-32768, 32768, 2 * RATE + 7, np.int16)
    soundfile.write(file := io.BytesIO(), expected, RATE, format=file_format)
    np.testing.assert_array_equal(decode_bytes(file)[0] * 32768, expected)


@pytest.mark.parametrize("suffix", ["m4a", "flac", "mp3", "opus", "webm"])
def test_damaged_file_gives_remaining_audio_and_one_warning(media_directory, suffix):
    data = bytearray((media_directory / f"ab.{suffix}").read_bytes())
    for offset in (len(data) // 4, len(data) // 3):
        data[offset : offset + 400] = bytes(400)
    samples, warnings = decode_bytes(data)
    assert find_second_speaker(samples, media_directory) == pytest.approx(3, abs=0.2)
    assert len(warnings) == 1


@pytest.mark.parametrize("suffix", ["wav", "m4a", "flac", "mp3", "webm"])
def test_truncated_file_gives_its_start_and_one_warning(media_directory, suffix):
    data = (media_directory / f"ab.{suffix}").read_bytes()
    samples, warnings = decode_bytes(data[: len(data) * 2 // 3])
    assert len(samples) / RATE == pytest.approx(4, abs=0.6)
    assert len(warnings) == 1


def test_non_finite_samples_become_silence_with_warning():
    soundfile.write(file := io.BytesIO(), [0.5, np.nan, np.inf], RATE, "FLOAT", format="WAV")
    samples, warnings = decode_bytes(file)
    assert (samples.tolist(), len(warnings)) == ([0.5, 0, 0], 1)


def test_huge_timestamp_gap_is_closed_with_warning(media_directory):
    samples, warnings = decode_bytes((media_directory / "years.mka").read_bytes())
    assert (len(samples), len(warnings)) == (6 * RATE, 1)


def test_narrowband_opus_is_reported_as_narrowband(recognizer, media_directory):
    assert recognizer.identify(media_directory / "narrow.opus").reason == "narrowband"


def test_playlist_opens_no_other_file_or_connection(media_directory, tmp_path, monkeypatch):
    monkeypatch.chdir(media_directory)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/ab.ts"
        playlist = "#EXTM3U\n#EXT-X-TARGETDURATION:6\n#EXTINF:6,\n{}\n#EXT-X-ENDLIST\n"
        for name, text in {
            "concat.wav": "ffconcat version 1.0\nfile a.wav\n",
            "local.m3u8": playlist.format(media_directory / "ab.ts"),
            "remote.m3u8": playlist.format(url),
        }.items():
            (tmp_path / name).write_text(text)
            with pytest.raises(EdgeidError, match="cannot be read as audio"):
                read_file(tmp_path / name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


def test_directory_lists_files_by_content(media_directory, tmp_path, rng):
    for name in ("late.mov", "late.mkv", "ab.ts", "silent.mov", "picture.png"):
        shutil.copy(media_directory / name, tmp_path)
    shutil.copy(media_directory / "ab.m4a", tmp_path / "no suffix")
    (tmp_path / "notes.ts").write_text("const speaker = 'Ada';\n")
    (tmp_path / "Thumbs.db").write_bytes(rng.bytes(5000))
    (tmp_path / "broken.mov").write_text("listed, so that reading it reports the error")
    expected_names = ["ab.ts", "broken.mov", "late.mkv", "late.mov", "no suffix"]
    assert [path.name for path in find_audio_files(tmp_path)] == expected_names


def test_symlink_cycles_add_no_speaker_or_recording(tmp_path):
    directory = tmp_path / "voices"
    for path in (directory / "Ada/a.wav", directory / "Ben/b.wav", tmp_path / "more/c.wav"):
        path.parent.mkdir(parents=True)
        path.touch()
    links = {"all": ".", "self": "self", "Ada/up": "..", "Ada/here": ".", "Ben/more": "../../more"}
    for name, target in links.items():
        (directory / name).symlink_to(target)
    (tmp_path / "more/back").symlink_to(directory)
    assert find_speaker_directories(directory) == {
        "Ada": [directory / "Ada/a.wav"],
        "Ben": [directory / "Ben/b.wav", directory / "Ben/more/c.wav"],
    }


def test_missing_pyav_is_reported(media_directory, monkeypatch):
    monkeypatch.setitem(sys.modules, "av", None)
    with pytest.raises(EdgeidError, match="requires PyAV"):
        read_file(media_directory / "a.wav")
