"""A workstation and two devices, connected without a broker."""

import hashlib
import shutil
import time
from types import SimpleNamespace

import msgspec
import pytest
from msgspec.structs import replace

from edgeid.bundle.format import BUNDLE_FORMAT, Bundle
from edgeid.cli.fleet import create_keys
from edgeid.errors import EdgeidError
from edgeid.fleet import protocol, requests
from edgeid.fleet.export import export_fleet
from edgeid.fleet.keys import FleetKey
from edgeid.fleet.receiver import Receiver
from edgeid.fleet.workstation import Workstation
from tests.operations.devices import install_bundle, load_device

FLEET_KEY = FleetKey.from_random()


class LoopbackController:
    def __init__(self, devices):
        self.devices, self.offline_devices = devices, set()

    @property
    def statuses(self):
        return {
            name: SimpleNamespace(bundle_id=device.get_bundle_id())
            for name, device in self.devices.items()
        }

    def is_online(self, device):
        return device not in self.offline_devices

    def run_sessions(self, sessions):
        now = time.monotonic()
        for session in (session for session in sessions if session.succeeded is None):
            device, key = self.devices[session.device], FLEET_KEY.device_key
            receiver = Receiver(device, session.device, key, share_recordings=True)
            outbox = [session.check_timers(now, is_online=True)]
            while outbox:
                if message := outbox.pop():
                    subtopic = message.topic.rpartition("/")[2]
                    for reply in receiver.handle_message(subtopic, message.payload):
                        outbox.append(session.handle_reply(msgspec.json.encode(reply), now))

    def open_workstation(self, *devices):
        return Workstation(self, FLEET_KEY, devices)

    def roll_back(self, *devices):
        """Return every device's resulting bundle id."""
        self.open_workstation(*devices).roll_back_bundle(force=False)
        return [device.get_bundle_id() for device in self.devices.values()]


@pytest.fixture
def fleet(enrolled_data_directory, tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEID_CONFIG", str(tmp_path / "settings.yaml"))
    return LoopbackController(
        {
            name: load_device(shutil.copytree(enrolled_data_directory, tmp_path / name))
            for name in ("kitchen", "hall")
        }
    )


@pytest.fixture(params=[False, True], ids=["current", "older"])
def device_version(request, monkeypatch):
    """An older device ignores `with_directory_id`, and its rollback has no response."""
    dispatch_request = requests.dispatch_request

    def dispatch_as_older_version(request, *arguments, **options):
        if isinstance(request, protocol.ListRecordings):
            request = protocol.ListRecordings()
        response = dispatch_request(request, *arguments, **options)
        return response._replace(body=b"") if isinstance(request, protocol.Rollback) else response

    if request.param:
        monkeypatch.setattr(requests, "dispatch_request", dispatch_as_older_version)


def serialize_bundle(model, description):
    return BUNDLE_FORMAT.serialize(Bundle(replace(model, description=description)))


@pytest.fixture
def new_bundle_id(fleet, model):
    """The bundle that both devices had before a rollback that failed on "hall"."""
    data = serialize_bundle(model, "new")
    [bundle_id] = {install_bundle(device, data).bundle for device in fleet.devices.values()}
    fleet.offline_devices = {"hall"}
    assert fleet.roll_back() == ["built-in", bundle_id]
    return bundle_id


def test_rerun_finishes_partly_failed_rollback(fleet, device_version, new_bundle_id):
    assert fleet.roll_back() == ["built-in", new_bundle_id]
    fleet.offline_devices = set()
    assert fleet.roll_back() == ["built-in", "built-in"]
    assert fleet.roll_back() == [new_bundle_id, new_bundle_id]


def test_rollback_after_later_change_is_not_a_rerun(fleet, model, new_bundle_id):
    install_bundle(fleet.devices["kitchen"], serialize_bundle(model, "newer"))
    assert fleet.roll_back() == ["built-in", new_bundle_id]


def test_push_supersedes_unfinished_rollback(fleet, model, device_version, new_bundle_id):
    data, fleet.offline_devices = serialize_bundle(model, "newer"), set()
    request = protocol.Install(hashlib.sha256(data).digest(), len(data), False, [])
    fleet.open_workstation().push_bundle(request, data, LoopbackController.run_sessions)
    assert fleet.roll_back() == ["built-in", new_bundle_id]


def test_export_mirrors_only_devices_that_reply(fleet, device_version, tmp_path):
    def export_and_list_names(*names):
        export_fleet(fleet.open_workstation(), tmp_path / "export", names)
        return sorted(path.parent.name for path in (tmp_path / "export").rglob("*.flac"))

    with pytest.raises(EdgeidError, match="no recordings of Adda on hall, kitchen"):
        export_and_list_names("Adda")
    assert export_and_list_names() == ["Ada", "Ben"]
    for device in fleet.devices.values():
        device.rename_speaker("Ada", "Adaeze")
        device.forget_speaker("Ben", False)
    fleet.offline_devices = {"hall"}
    assert export_and_list_names() == ["Ada", "Adaeze", "Ben"]
    fleet.offline_devices = set()
    assert export_and_list_names() == ["Adaeze"]


def test_keys_command_does_not_replace_another_file(tmp_path, monkeypatch):
    monkeypatch.setenv("EDGEID_CONFIG", str(tmp_path / "settings.yaml"))
    (tmp_path / "device.key").write_text("a TLS key")
    with pytest.raises(EdgeidError, match="is not a device key"):
        create_keys(None)
    assert [path.name for path in tmp_path.iterdir()] == ["device.key"]
