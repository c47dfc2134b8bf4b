"""Live PCM on standard input."""

import io
import os
import sys

import numpy as np
import pytest
import soundfile
import soxr

from edgeid import EdgeidError
from edgeid.audio.pipe import PipeSource
from edgeid.audio.samples import convert_blocks
from tests.support.corpus import encode_pcm
from tests.support.processes import wait_until


def encode_file(samples, rate, file_format, subtype=None):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, subtype, format=file_format)
    return file.getvalue()


def read_through_pipe(data, write_size):
    """Return channel 1 of `data`, written to the pipe `write_size` bytes at a time."""
    read_descriptor, write_descriptor = os.pipe()
    with open(read_descriptor), open(write_descriptor, "wb", buffering=0) as writer:
        source, blocks = iter(PipeSource(read_descriptor, 16_000, 1, 1)), []
        for offset in range(0, len(data), write_size):
            writer.write(data[offset : offset + write_size])
            blocks.append(next(source))
        writer.close()
        return np.concatenate([*blocks, *source])


@pytest.mark.parametrize("file_format", ["WAV", "WAVEX", "RF64"])
@pytest.mark.parametrize("write_size", [7, 10_000])
def test_wav_header_sets_rate_and_channel_count(file_format, write_size, rng):
    stereo = rng.integers(-9000, 9000, (1500, 2), np.int16)
    expected = np.concatenate(list(convert_blocks([stereo[:, 1]], 48_000, "")))
    actual = read_through_pipe(encode_file(stereo, 48_000, file_format), write_size)
    np.testing.assert_allclose(actual, expected, atol=1e-6)


def test_unsupported_format_is_rejected(rng):
    silence, noise = np.zeros(100), rng.normal(0, 0.1, 16_000)
    wav = encode_file(silence, 16_000, "WAV")
    for data, expected_message in {
        encode_file(silence, 8000, "WAV", "PCM_U8"): "8-bit",  # the default of `arecord`
        encode_file(silence, 16_000, "WAV", "FLOAT"): "32-bit",
        encode_file(silence, 16_000, "FLAC"): "encoded file",
        encode_file(silence, 16_000, "OGG"): "encoded file",
        encode_file(noise, 16_000, "MP3"): "encoded file",  # without a tag
        encode_file(silence, 16_000, "AIFF"): "encoded file",
        bytes(600) + encode_file(noise, 16_000, "MP3"): "encoded file",
        encode_file(np.zeros((10, 65)), 16_000, "WAV"): "65 channels",
        wav[:30]: "ends within",
        wav.replace(b"fmt ", b"junk"): "corrupt",
    }.items():
        with pytest.raises(EdgeidError, match=expected_message):
            read_through_pipe(data, 10_000)
    with pytest.raises(EdgeidError, match="got 5 Hz"):
        PipeSource(0, 5, 1, 0)


def test_raw_pcm_is_not_mistaken_for_container(rng):
    noise = rng.integers(-32768, 32768, 12_000, np.int16)
    frame_sync = np.frombuffer(b"\xff\xfb\x90\x64", "<i2")
    for samples in (noise, noise[:300], np.r_[frame_sync, noise // 100], np.full(9000, -1, "<i2")):
        np.testing.assert_array_equal(read_through_pipe(samples.tobytes(), 10_000) * 32768, samples)


def test_pcm_and_wav_do_not_load_pyav(corpus, monkeypatch):
    for module_name in ("av", "edgeid.audio.containers"):
        monkeypatch.setitem(sys.modules, module_name, None)
    speech = corpus.get_speech("Ada", 1)
    for data in (encode_pcm(speech), encode_file(speech, 16_000, "WAV")):
        assert len(read_through_pipe(data, 10_000)) == len(speech)


def test_raw_pcm_uses_rate_flag_and_configured_channel(enrolled_device, corpus):
    enrolled_device.write_settings(microphone={"channel": 1})
    stereo = np.column_stack(
        [soxr.resample(corpus.get_speech(name, 4), 16_000, 48_000) for name in ("Ada", "Ben")]
    )
    daemon = enrolled_device.start("--input", "-", "--rate", "48000", "--channels", "2")
    daemon.process.stdin.write(encode_pcm(stereo) + b"\0")
    daemon.process.stdin.close()
    assert daemon.process.wait(20) == 0
    assert [event["speaker"] for event in wait_until(lambda: daemon.final_events)] == ["Ben"]


def test_stall_ends_turn_and_appears_in_status(enrolled_device, broker, corpus):
    broker.start()
    enrolled_device.write_settings(mqtt={"url": broker.url})
    subscriber, daemon = broker.subscribe(), enrolled_device.start("--input", "-")
    daemon.process.stdin.write(encode_pcm(corpus.get_speech("Ada", 4)))
    assert wait_until(lambda: daemon.final_events)[0]["speaker"] == "Ada"
    wait_until(lambda: "no audio is arriving" in subscriber.read_json("status")[-1]["microphone"])
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ben", 4))) == "Ben"
    subscriber.wait_for_status(microphone="ok")
