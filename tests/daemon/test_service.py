"""Operating a daemon: setup, reload, status, diagnosis and its data directory."""

import os
import re
import shutil
import socket
from pathlib import Path

import pytest
import yaml

from edgeid.daemon.reload import query_daemon
from tests.support.corpus import encode_pcm, generate_silence
from tests.support.processes import find_free_port, post_action, wait_until


def test_reload_reports_failure_and_page_prints_active_address(edgeid):
    assert "no daemon is running" in edgeid.run_expecting_error("reload")
    edgeid.write_settings(microphone={"enabled": False})
    daemon = edgeid.start()
    assert wait_until(lambda: query_daemon(edgeid.data)).reload_error is None
    edgeid.write_settings(
        microphone={"enabled": False}, page={"enabled": True, "port": find_free_port()}
    )
    assert "run `edgeid reload`" in edgeid.run_expecting_error("page")
    assert "FAIL  daemon" in edgeid("doctor", succeeds=False).stdout
    edgeid("reload")

    with socket.create_server(("127.0.0.1", 0)) as occupied_socket:
        edgeid.write_settings(page={"enabled": True, "port": occupied_socket.getsockname()[1]})
        assert "choose another host or port" in edgeid.run_expecting_error("reload")
    result = edgeid("page")
    assert "earlier settings" in result.stderr
    assert post_action(result.stdout.strip(), "get_device_state")[0] == 200
    assert daemon.stop() == 0


def test_status_reports_microphone_state(enrolled_device, sound_server, broker, corpus, tmp_path):
    def get_statuses_with_signal():
        statuses = subscriber.read_json("status")
        return [status for status in statuses if (status["level_dbfs"] or -99) > -70]

    broker.start()
    enrolled_device.write_settings(mqtt={"url": broker.url}, microphone={"name": "pulse"})
    sound_server.play(corpus.save_audio(tmp_path / "noise.wav", 10 * generate_silence(30)))
    subscriber = broker.subscribe()
    enrolled_device.start()
    status = wait_until(get_statuses_with_signal)[0]
    assert (status["bundle"], status["voices"], status["microphone"]) == ("built-in", 2, "ok")
    sound_server.stop()
    wait_until(lambda: subscriber.read_json("status")[-1]["microphone"] != "ok")
    new_subscriber = broker.subscribe()
    assert wait_until(lambda: new_subscriber.read_json("status"))[0]["version"]


def test_status_and_doctor_report_bundle_fallback(edgeid, broker, other_model_path):
    edgeid("bundle", "install", other_model_path)
    [bundle_path] = (edgeid.data / "bundles").iterdir()
    bundle_path.write_bytes(b"corrupt")
    broker.start()
    subscriber = broker.subscribe()
    edgeid.write_settings(mqtt={"url": broker.url}, microphone={"enabled": False})
    edgeid.start()
    status = wait_until(lambda: subscriber.read_json("status"))[0]
    assert status["bundle"] == "built-in" and bundle_path.stem in status["bundle_problem"]
    assert f"FAIL  bundle: {status['bundle_problem']}" in edgeid("doctor", succeeds=False).stdout
    edgeid("bundle", "install", other_model_path)
    subscriber.wait_for_status(bundle=bundle_path.stem, bundle_problem=None)


def test_identification_does_not_write_to_data_directory(enrolled_device, corpus):
    def get_modification_times():
        paths = filter(Path.is_file, enrolled_device.data.rglob("*"))
        return {path: path.stat().st_mtime_ns for path in paths}

    expected_times, daemon = get_modification_times(), enrolled_device.start("--input", "-")
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 4))) == "Ada"
    assert get_modification_times() == expected_times


def test_doctor_lists_each_corrupt_recording(enrolled_device):
    enrolled_device.write_settings(microphone={"enabled": False})
    for path in enrolled_device.data.glob("recordings/*/*.flac"):
        path.write_bytes(b"corrupt")
    report = enrolled_device("doctor", succeeds=False).stdout
    first_error, second_error = re.findall(r"FAIL  recordings: (.*)", report)
    assert "Ada" in first_error and "Ben" in second_error


def test_enroll_as_root_preserves_data_directory_owner(edgeid, voices_directory):
    if os.geteuid():
        pytest.skip("needs root")
    edgeid.data.mkdir()
    shutil.chown(edgeid.data, 4321, 4321)
    edgeid("enroll", "--folder", voices_directory)
    assert {path.stat().st_uid for path in edgeid.data.rglob("*")} == {4321}


def test_setup_validates_settings_consistently_with_doctor(
    edgeid, sound_server, broker, corpus, tmp_path
):
    (tmp_path / "password").write_text("s3cret\n")
    edgeid("keys")
    arguments = ["setup", "--yes", "--device", "hall", "--model", "none"]
    arguments += ["--trust", "device.key", "--username", "me"]
    arguments += ["--password-file", tmp_path / "password", "--broker", broker.url]
    result = edgeid(*arguments, "--microphone", "nonexistent", succeeds=False)
    assert "edgeid devices" in result.stderr and "cannot be reached" in result.stderr
    assert "except for the microphone and the broker" in result.stdout
    assert yaml.safe_load(edgeid.settings.read_text()).keys() == {"device", "trusted_key_file"}

    broker.start()
    assert "saved, but the input is silent" in edgeid(*arguments, "--microphone", "pulse").stderr
    player = sound_server.play(corpus.save_audio(tmp_path / "noise.wav", 10 * generate_silence(60)))
    settings = yaml.safe_load(edgeid.settings.read_text())
    assert (settings["device"], settings["microphone"]) == ("hall", {"name": "pulse"})
    assert "page" not in settings
    assert "s3cret" not in edgeid.settings.read_text()
    assert Path(settings["mqtt"]["password_file"]).read_text() == "s3cret"
    assert "FAIL" not in edgeid("doctor").stdout

    player.kill()
    broker.stop()
    (edgeid.data / "state").chmod(0o644)
    report = edgeid("doctor", succeeds=False).stdout
    assert re.findall(r"FAIL  (\w+)", report) == ["permissions", "microphone", "broker"]
