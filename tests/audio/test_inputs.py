"""Unseekable streams as input to the Python API."""

import io
import subprocess
import tracemalloc
from contextlib import contextmanager

import numpy as np
import pytest

from edgeid import EdgeidError
from edgeid.audio.files import read_file
from edgeid.audio.inputs import read_blocks
from tests.support.corpus import RATE
from tests.support.processes import require_programs


@contextmanager
def open_stdin(*command):
    """Yield the output of `command` as an unseekable file named like `sys.stdin.buffer`."""
    require_programs(command[0])
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        process.stdout.raw.name = "<stdin>"
        yield process.stdout


def read_samples(audio, rate=None):
    return np.concatenate(list(read_blocks(audio, rate)))


@pytest.mark.parametrize(
    "options",
    [
        "-f wav",
        "-f wav -c:a pcm_f32le -ar 44100 -ac 2",
        "-f flac",
        "-f ogg -c:a libvorbis",
        "-f opus",
        "-f mp3 -ar 44100 -b:a 128k",
        "-f mp3 -ar 44100 -q:a 2",
        "-f ipod -ar 44100 -movflags frag_keyframe+empty_moov",
        "-f webm",
    ],
)
def test_stream_encoded_to_pipe_is_decoded_completely(save_clip, options):
    """An encoder cannot seek in a pipe, so it never writes the length into the header."""
    command = "ffmpeg", "-v", "error", "-i", save_clip("Ada", 5), *options.split(), "-"
    with open_stdin(*command) as stdin:
        assert len(read_samples(stdin)) / RATE == pytest.approx(5, abs=0.1)


def test_piped_m4a_with_trailing_index_matches_path(recognizer, save_clip, transcode_file):
    path = transcode_file(save_clip("Ada"), "a.m4a", "-ar 44100")
    with open_stdin("cat", path) as stdin:
        identity = recognizer.identify(stdin)
    assert identity == recognizer.identify(path)
    assert identity.speaker == "Ada"


def test_piped_data_with_rate_is_raw_pcm(save_clip):
    path = save_clip("Ada")
    with open_stdin("tail", "-c", "+45", path) as stdin:
        np.testing.assert_array_equal(read_samples(stdin, RATE), read_file(path))


def test_piped_recording_is_not_held_in_memory(corpus, tmp_path):
    path = corpus.save_audio(tmp_path / "long.wav", np.zeros(300 * RATE, np.int16))
    tracemalloc.start()
    try:
        with open_stdin("cat", path) as stdin:
            sample_count = sum(map(len, read_blocks(stdin, None)))
        _, peak_bytes = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert sample_count == 300 * RATE
    assert peak_bytes < path.stat().st_size / 4


@pytest.mark.parametrize("text", ["", "not audio"])
def test_decoding_error_names_standard_input(text):
    with (
        open_stdin("printf", "%s", text) as stdin,
        pytest.raises(EdgeidError, match=r"^standard input cannot be read as audio"),
    ):
        read_samples(stdin)


def test_decoding_error_for_unnamed_bytes_suggests_rate():
    with pytest.raises(EdgeidError, match="pass `rate`"):
        read_samples(io.BytesIO(bytes(100)))


def test_raw_file_without_rate_is_rejected(tmp_path):
    (path := tmp_path / "a.RAW").write_bytes(bytes(100))
    with path.open("rb") as file:
        for audio in (path, file):
            with pytest.raises(EdgeidError, match=r"a\.RAW is raw PCM"):
                read_samples(audio)
