"""A workstation and a daemon, as real processes, connected through Mosquitto."""

import math
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count
from pathlib import Path

import pytest
from msgspec.structs import replace

from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import read_bundle, write_bundle
from tests.support.corpus import encode_pcm
from tests.support.processes import Edgeid, wait_until

# Runs edgeid, and sends it SIGKILL just before the Nth file system change that a push makes.
CRASH_SCRIPT = """
import os, sys, threading
from edgeid.cli.main import main
countdown = iter(range(int(sys.argv.pop(1)), -1, -1))
def crash_on_write(event, arguments):
    is_write = event in ("os.rename", "os.remove", "os.mkdir", "tempfile.mkstemp")
    is_write |= event == "open" and arguments[0] in range(3, 999) and arguments[1] == "w"
    is_worker = threading.current_thread() is not threading.main_thread()
    if is_write and is_worker and not next(countdown):
        os.kill(os.getpid(), 9)
sys.addaudithook(crash_on_write)
main()
"""
PAGE_BYTES = 4096


@pytest.fixture
def workstation(tmp_path, broker):
    with Edgeid(tmp_path / "workstation") as edgeid:
        edgeid.write_settings(mqtt={"url": broker.url})
        edgeid("keys")
        yield edgeid


@pytest.fixture
def device(enrolled_device, workstation, broker):
    """The device "kitchen", which trusts `workstation`."""
    key_path = workstation.settings.with_name("device.key")
    enrolled_device.write_settings(mqtt={"url": broker.url}, trusted_key_file=str(key_path))
    return enrolled_device


@pytest.fixture
def bundle_path(workstation, other_model_path, corpus, tmp_path):
    """A bundle with a different model, in which the corpus's "stranger" is enrolled as Cat."""
    directory, path = tmp_path / "more", tmp_path / "cat.edgeid"
    corpus.save_audio(directory / "Cat" / "a.wav", corpus.get_enrollment("stranger"))
    workstation(
        "bundle", "build", "--voices", directory, "--model", other_model_path, "--out", path
    )
    return path


def start_connected_daemon(device):
    daemon = device.start("--input", "-")
    daemon.wait_for_log("connected")
    return daemon


def replay_last_command(subscriber):
    subscriber.client.publish("edgeid/kitchen/command", subscriber.get_payloads("command")[-1])


def write_with_description(bundle, description, path):
    write_bundle(replace(bundle, model=replace(bundle.model, description=description)), path)


def test_push_forget_and_rollback_apply_once(device, workstation, broker, bundle_path, corpus):
    broker.start()
    subscriber, daemon = broker.subscribe(), start_connected_daemon(device)
    assert "3 voices; gained Cat" in workstation("push", bundle_path, "--to", "kitchen").stdout
    speakers = [
        daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech(name, 6)))
        for name in ("stranger", "Ada")
    ]
    assert speakers == ["Cat", "Ada"]
    [status] = workstation.read_json("fleet")
    assert (status["device"], status["state"], status["voices"]) == ("kitchen", "online", 3)
    assert status["bundle"] == workstation.read_json("info", bundle_path)[0]["bundle"]
    assert bundle_path.read_bytes()[-64:] not in b"".join(subscriber.get_payloads("piece"))

    workstation("push", bundle_path, "--all")  # a second push changes nothing
    workstation("forget", "Cat", "--all")
    assert "spelling" in workstation.run_expecting_error("forget", "Catt", "--all")
    workstation("bundle", "rollback", "--to", "kitchen")
    assert device.read_json("info")[0]["bundle"] == "built-in"
    assert device.list_names() == ["Ada", "Ben"]

    reply_count = len(subscriber.get_payloads("reply"))
    replay_last_command(subscriber)
    reply = wait_until(lambda: subscriber.read_json("reply")[reply_count:])[0]
    assert reply["error"]["code"] == "stale_challenge"
    assert device.read_json("info")[0]["bundle"] == "built-in"
    assert not any(name in "".join(daemon.log) for name in ("Ada", "Cat"))


def test_workstation_lists_renames_and_exports_speakers(device, workstation, broker, tmp_path):
    broker.start()
    subscriber, daemon = broker.subscribe(), start_connected_daemon(device)
    output_directory = tmp_path / "export"
    workstation("rename", "Ada", "Adaeze", "--all")
    rows = [(row["device"], row["name"]) for row in workstation.read_json("voices", "--all")]
    assert rows == [("kitchen", "Adaeze"), ("kitchen", "Ben")]
    export = "export", output_directory, "--all"
    assert "share_recordings" in workstation(*export, succeeds=False).stdout
    assert not output_directory.exists()

    daemon.stop()
    with device.settings.open("a") as settings_file:
        settings_file.write("share_recordings: true\n")
    start_connected_daemon(device)
    assert "2 new" in workstation(*export).stdout
    assert "0 new" in workstation(*export).stdout
    for path in (device.data / "recordings").rglob("*.flac"):
        assert (output_directory / path.parent.name / path.name).read_bytes() == path.read_bytes()
    assert b"Adaeze" not in b"".join(subscriber.get_payloads("reply"))


def test_forget_applies_to_offline_device_and_later_bundles(device, workstation, broker, tmp_path):
    broker.start()
    subscriber, directory = broker.subscribe(), tmp_path / "export"
    start_connected_daemon(device).stop()
    device("export", directory)
    workstation("bundle", "build", "--voices", directory, "--out", "old")
    assert "when it is back" in workstation("forget", "Ben", "--all", succeeds=False).stdout
    assert workstation.settings.with_name("fleet.ledger").is_file()
    assert "Ben" in workstation("bundle", "build", "--voices", directory, "--out", "new").stderr
    assert workstation.read_json("info", "new")[0]["voices"] == ["Ada"]

    start_connected_daemon(device).wait_for_log("remote request CatchUp: done")
    assert device.list_names() == ["Ada"]
    device("enroll", "Ben", directory / "Ben")
    replay_last_command(subscriber)
    assert "forgotten here: Ben" in workstation("push", "old", "--all").stderr
    assert device.list_names() == ["Ada", "Ben"]
    assert subscriber.get_payloads("command").count(b"") == 1  # the retained command was cleared


def test_push_fails_for_wrong_key_or_unavailable_device(device, workstation, broker, bundle_path):
    def push_expecting_failure():
        return workstation("push", bundle_path, "--all", succeeds=False).stdout

    broker.start()
    daemon = start_connected_daemon(device)
    workstation.settings.with_name("fleet.key").unlink()
    workstation("keys")
    assert "invalid signature" in push_expecting_failure()
    daemon.stop()
    assert "offline" in push_expecting_failure()
    device.write_settings(mqtt={"url": broker.url})
    start_connected_daemon(device)
    assert "trusted_key_file is not set" in push_expecting_failure()
    error = workstation.run_expecting_error("push", bundle_path, "--to", "hall")
    assert "no retained status for device hall" in error
    assert device.list_names() == ["Ada", "Ben"]


def test_large_push_resumes_after_broker_restart(device, workstation, broker, bundle_path):
    write_with_description(read_bundle(bundle_path), "x" * 24_500_000, bundle_path)  # 30 MB in all
    broker.start("max_packet_size 2000000")
    subscriber = broker.subscribe()
    start_connected_daemon(device)
    with ThreadPoolExecutor() as pool:
        push = pool.submit(workstation, "push", bundle_path, "--to", "kitchen")
        wait_until(lambda: len(subscriber.get_payloads("piece")) > 10)
        broker.stop()
        assert not push.done()
        broker.start("max_packet_size 2000000")
        push.result()
    assert device.list_names() == ["Ada", "Ben", "Cat"]
    assert len(subscriber.get_payloads("piece")) < 130  # it resumed, and did not restart


def test_push_is_atomic_under_sigkill_at_every_write(
    device, workstation, broker, bundle_path, save_clip, tmp_path
):
    broker.start()
    for description in ("one", "two"):  # so that the push also deletes an old bundle
        write_with_description(read_bundle(BUILT_IN_PATH), description, tmp_path / description)
        device("bundle", "install", tmp_path / description)
    initial_state, outcomes = shutil.copytree(device.data, tmp_path / "initial"), set()
    for write_index in count():
        shutil.rmtree(device.data)
        shutil.copytree(initial_state, device.data)
        command = [sys.executable, "-c", CRASH_SCRIPT, str(write_index)]
        with Edgeid(device.settings.parent, command) as crashing_device:
            daemon = start_connected_daemon(crashing_device).process
            push = workstation.spawn("push", bundle_path, "--to", "kitchen")
            wait_until(lambda daemon=daemon, push=push: {daemon.poll(), push.poll()} != {None})
            push.kill()
            has_survived = daemon.poll() is None
        outcomes.add(tuple(device.list_names()))
        results = device.read_json("identify", save_clip("Ada"), save_clip("Ben"))
        best_names = [max(result["scores"], key=result["scores"].get) for result in results]
        assert best_names == ["Ada", "Ben"]
        assert not list(device.data.rglob("*.partial"))
        if has_survived:
            break
    assert write_index >= 7
    assert outcomes == {("Ada", "Ben"), ("Ada", "Ben", "Cat")}


@pytest.mark.parametrize("has_space_for_bundle", [False, True])
def test_push_to_full_disk_fails_and_daemon_keeps_running(
    small_disk, device, workstation, broker, bundle_path, corpus, has_space_for_bundle
):
    device.data = shutil.copytree(device.data, small_disk / "data")
    device.environment["EDGEID_DATA_DIR"] = str(device.data)
    bundle_bytes = math.ceil(bundle_path.stat().st_size / PAGE_BYTES) * PAGE_BYTES
    free_bytes = bundle_bytes if has_space_for_bundle else 0
    (small_disk / "filler").write_bytes(bytes(shutil.disk_usage(small_disk).free - free_bytes))
    broker.start()
    daemon = start_connected_daemon(device)
    assert "No space left" in workstation("push", bundle_path, "--all", succeeds=False).stdout
    assert daemon.send_audio_and_get_speaker(encode_pcm(corpus.get_speech("Ada", 5))) == "Ada"
    (small_disk / "filler").unlink()
    workstation("push", bundle_path, "--all")
    assert device.list_names() == ["Ada", "Ben", "Cat"]


def test_example_acl_allows_push_and_isolates_other_clients(
    enrolled_device, workstation, broker, bundle_path, tmp_path
):
    passwords = tmp_path / "passwords"
    passwords.touch(0o600)
    for user in ("kitchen", "hall", "workstation", "automations"):
        subprocess.run(["mosquitto_passwd", "-b", passwords, user, "pw"], check=True)
    acl = Path(__file__).parents[2] / "deploy" / "mosquitto.acl"
    broker.start("allow_anonymous false", f"password_file {passwords}", f"acl_file {acl}")
    mqtt = {"url": broker.url, "password": "pw"}
    key_path = workstation.settings.with_name("device.key")
    enrolled_device.write_settings(
        mqtt=mqtt | {"username": "kitchen"}, trusted_key_file=str(key_path)
    )
    workstation.write_settings(mqtt=mqtt | {"username": "workstation"})
    other_device, automations = (
        broker.subscribe(lambda client, user=user: client.username_pw_set(user, "pw"))
        for user in ("hall", "automations")
    )
    other_device.client.publish("edgeid/kitchen/event", "forged", qos=1).wait_for_publish()
    start_connected_daemon(enrolled_device)
    workstation("push", bundle_path, "--all")
    automations.wait_for_availability(b"online")
    assert other_device.messages == []
    assert automations.get_payloads("event") == automations.get_payloads("piece") == []


def test_exported_speakers_score_equally_on_another_device(enrolled_device, tmp_path, save_clip):
    enrolled_device.start("--input", "-")
    enrolled_device("export", tmp_path / "export")
    other_device = Edgeid(tmp_path / "hall")
    other_device("bundle", "build", "--voices", tmp_path / "export", "--out", "house")
    other_device("bundle", "install", "house")
    assert other_device.read_json("identify", save_clip("Ada"))[0]["scores"] == pytest.approx(
        enrolled_device.read_json("identify", save_clip("Ada"))[0]["scores"], abs=0.1
    )
