"""Capture through PortAudio, from a private PulseAudio server or an ALSA file plugin."""

import os
import re
import subprocess
import sys

import numpy as np
import pytest

from edgeid import EdgeidError
from edgeid.audio.microphone import Microphone, capture_audio, select_microphone
from edgeid.config.settings import MicrophoneSettings
from tests.support.processes import wait_until


def test_devices_lists_sound_server(edgeid, sound_server):
    assert "pulse" in edgeid("devices").stdout


def test_microphone_enrollment_works_with_and_without_daemon(
    edgeid, sound_server, corpus, save_clip, tmp_path
):
    def play_speech(file_name, samples):
        return sound_server.play(corpus.save_audio(tmp_path / file_name, np.tile(samples, 2)))

    edgeid.write_settings(microphone={"name": "pulse"})
    # The first 5 s of this session are held out for the identification below.
    player = play_speech("first.wav", corpus.get_speech("Ben", 30, skip=5))
    assert "Enrolled Ben from 2" in edgeid("enroll", "Ben").stdout
    player.kill()
    daemon = edgeid.start()
    edgeid.write_settings(microphone={"name": "only the daemon has one"})
    play_speech("second.wav", corpus.get_enrollment("Ben", 30))
    assert re.search(r"Added [12]\d s", edgeid("enroll", "Ben").stdout)
    assert edgeid.identify_speaker(save_clip("Ben", 5)) == "Ben"
    daemon.stop()
    assert "Ben" in [event["speaker"] for event in daemon.final_events]


def test_microphone_reopens_after_disconnection(enrolled_device, sound_server, save_clip):
    enrolled_device.write_settings(microphone={"name": "pulse"})
    sound_server.stop()
    daemon = enrolled_device.start()
    for _ in range(2):  # missing at startup, then disconnected during capture
        daemon.wait_for_log("trying again")
        daemon.log.clear()
        daemon.lines.clear()
        sound_server.start()
        daemon.wait_for_log("listening")
        sound_server.play(save_clip("Ben", 4))
        assert wait_until(lambda: daemon.final_events)[0]["speaker"] == "Ben"
        sound_server.stop()
    assert daemon.stop() == 0


@pytest.mark.parametrize("channel", [0, 3])
def test_alsa_default_device_yields_one_channel_of_array(tmp_path, channel):
    """A file simulates six-channel hardware, behind the `plug` that `default` always has."""
    levels = np.arange(1, 7, dtype="<i2") * 1024
    np.tile(levels, 500_000).tofile(tmp_path / "array")
    (tmp_path / "alsa.conf").write_text(f"""
        pcm.null {{ type null }}
        pcm.array {{ type file; slave.pcm null; file "/dev/null"; infile "{tmp_path}/array" }}
        pcm.default {{ type plug; slave {{ pcm array; channels 6; format S16_LE }} }}
    """)
    script = f"""if True:
        from edgeid.audio import microphone
        from edgeid.config.settings import MicrophoneSettings
        settings = MicrophoneSettings(name="default", channel={channel})
        print(next(microphone.{capture_audio.__name__}(settings))[1000])
    """
    environment = os.environ | {"ALSA_CONFIG_PATH": str(tmp_path / "alsa.conf")}
    output = subprocess.check_output([sys.executable, "-c", script], env=environment, timeout=60)
    assert float(output) == pytest.approx(levels[channel] / 32768, abs=1e-3)


def test_select_microphone_matches_by_name():
    names = ["USB PnP: Audio (hw:1,0)", "USB Speakerphone (hw:2,0)", "sysdefault", "default"]
    candidates = [
        Microphone(index, name, 2, 48_000, name == "default") for index, name in enumerate(names)
    ]
    assert [
        select_microphone(candidates, MicrophoneSettings(name=name)).device_index
        for name in (None, "default", "pnp")
    ] == [3, 3, 0]
    for name, channel, expected_hint in [
        ("usb", 0, "more of the name"),
        ("x", 0, "devices"),
        (None, 2, "at most 1"),
    ]:
        with pytest.raises(EdgeidError, match=expected_hint):
            select_microphone(candidates, MicrophoneSettings(name=name, channel=channel))
