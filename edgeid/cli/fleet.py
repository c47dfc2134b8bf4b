"""`edgeid keys`, `fleet` and `push`, and the `--to` and `--all` forms of other commands.

A handler that returns a bool returns True if the request failed on any device.
"""

import hashlib
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial

from msgspec import to_builtins
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn

from edgeid.bundle.format import BUNDLE_FORMAT, read_model_file
from edgeid.cli.export import validate_export_path
from edgeid.cli.output import format_json, format_speaker_line
from edgeid.cli.runner import print_error
from edgeid.config.settings import get_settings_path, load_settings
from edgeid.daemon.status import Status
from edgeid.errors import EdgeidError
from edgeid.fleet import protocol
from edgeid.fleet.controller import Controller
from edgeid.fleet.export import export_fleet
from edgeid.fleet.keys import DEVICE_KEY_FORMAT, FLEET_KEY_FORMAT, FleetKey, read_fleet_key
from edgeid.fleet.session import RequestSession, decode_response
from edgeid.fleet.workstation import Workstation
from edgeid.fleet.workstation_state import remove_forgotten_speakers
from edgeid.operations.results import SpeakerInfo
from edgeid.serialization.atomic import write_atomically
from edgeid.serialization.output_paths import validate_output_file
from edgeid.serialization.paths import path_exists
from edgeid.speakers.names import clean_name
from edgeid.text import format_count

_FLEET_KEY_FILE_NAME = "fleet.key"


def create_keys(_: Namespace) -> None:
    """Keep an existing fleet key, since replacing it would lock its owner out of every device."""
    fleet_key_path = get_settings_path().with_name(_FLEET_KEY_FILE_NAME)
    device_key_path = fleet_key_path.with_name("device.key")
    fleet_key_path.parent.mkdir(0o700, parents=True, exist_ok=True)
    validate_output_file(device_key_path, DEVICE_KEY_FORMAT.magic, DEVICE_KEY_FORMAT.description)
    if not path_exists(fleet_key_path):
        write_atomically(fleet_key_path, FLEET_KEY_FORMAT.serialize(FleetKey.from_random()))
    device_key = read_fleet_key(fleet_key_path).device_key
    write_atomically(device_key_path, DEVICE_KEY_FORMAT.serialize(device_key))
    print(f"{fleet_key_path} signs pushes. It stays on this machine; back it up.")
    print(f"{device_key_path} is secret too. Copy it to each device, and there run:")
    print("  edgeid setup --trust device.key")


def list_devices(arguments: Namespace) -> None:
    with _create_controller() as controller:
        if not controller.availability and not arguments.json:
            print("No device has connected to this broker yet.")
        for device, is_online in sorted(controller.availability.items()):
            state, status = "online" if is_online else "offline", controller.statuses.get(device)
            if arguments.json:
                print(format_json({"device": device, "state": state} | to_builtins(status or {})))
            else:
                summary = _format_status(status) if status else ""
                print(_sanitize_text(f"{device:<20} {state:<8} {summary}"))


def push_bundle(arguments: Namespace) -> bool:
    data = read_model_file(arguments.bundle)
    protocol.validate_push_size(len(data))
    bundle = BUNDLE_FORMAT.deserialize(data, str(arguments.bundle))
    with _open_workstation(arguments) as workstation:
        filtered_bundle = remove_forgotten_speakers(bundle, arguments.restore)
        if filtered_bundle is not bundle:
            data = BUNDLE_FORMAT.serialize(filtered_bundle)
        checksum = hashlib.sha256(data).digest()
        request = protocol.Install(checksum, len(data), arguments.force, arguments.restore)
        run_sessions = partial(_run_with_progress_bars, total_bytes=len(data))
        return _print_results(workstation.push_bundle(request, data, run_sessions))


def roll_back_bundle(arguments: Namespace) -> bool:
    with _open_workstation(arguments) as workstation:
        return _print_results(workstation.roll_back_bundle(force=arguments.force))


def forget_speaker(arguments: Namespace) -> bool:
    name = clean_name(arguments.name)
    with _open_workstation(arguments) as workstation:
        return _print_results(workstation.forget_speaker(name), required_name=name)


def rename_speaker(arguments: Namespace) -> bool:
    request = protocol.Rename(clean_name(arguments.old), clean_name(arguments.new))
    with _open_workstation(arguments) as workstation:
        sessions = workstation.broadcast_request(request)
        return _print_results(sessions, required_name=request.old_name)


def list_speakers(arguments: Namespace) -> bool:
    with _open_workstation(arguments) as workstation:
        sessions = workstation.broadcast_request(protocol.ListSpeakers())
    for session in sessions:
        device, result = session.device, session.result
        if not session.succeeded:
            message = _sanitize_text(f"{device}: {result.message}")
            print_error(EdgeidError(message, hint=_sanitize_text(result.hint), code=result.code))
        elif not (speakers := decode_response(session, list[SpeakerInfo])) and not arguments.json:
            print(_sanitize_text(f"{device:<20} nobody"))
        else:
            for speaker in speakers:
                if arguments.json:
                    print(format_json({"device": device} | to_builtins(speaker)))
                else:
                    print(_sanitize_text(f"{device:<20} {format_speaker_line(speaker)}"))
    return not all(session.succeeded for session in sessions)


def export_recordings(arguments: Namespace) -> bool:
    validate_export_path(arguments.folder)
    with _open_workstation(arguments) as workstation:
        return _print_results(export_fleet(workstation, arguments.folder, arguments.names))


def _create_controller() -> Controller:
    if not (mqtt := load_settings().mqtt):
        raise EdgeidError(
            f"mqtt.url is not set in {get_settings_path()}",
            hint="set it to the URL of the fleet's broker",
            code="invalid_settings",
        )
    return Controller(mqtt)


@contextmanager
def _open_workstation(arguments: Namespace) -> Iterator[Workstation]:
    key = read_fleet_key(get_settings_path().with_name(_FLEET_KEY_FILE_NAME))
    with _create_controller() as controller:
        yield Workstation(controller, key, arguments.to)


def _format_status(status: Status) -> str:
    engine_error = f" ({status.engine_error})" if status.engine_error else ""
    bundle_error = f"; {status.bundle_error}" if status.bundle_error else ""
    return (
        f"bundle {status.bundle_id:<16}  {format_count(status.speaker_count, 'voice')}, "
        f"{status.engine}{engine_error}, version {status.version}, microphone: {status.microphone}"
        f"{bundle_error}"
    )


def _print_results(sessions: list[RequestSession], required_name: str | None = None) -> bool:
    """Return whether any session failed. Raise if no device has the speaker `required_name`."""
    for session in sessions:
        prefix = "" if session.succeeded else "FAILED: "
        print(_sanitize_text(f"{session.device}: {prefix}{session.result}"))
    codes = {session.result.code for session in sessions}
    if required_name and codes == {protocol.SPEAKER_NOT_FOUND}:
        raise EdgeidError(
            f"speaker {required_name} is not enrolled on any of the selected devices",
            hint="check the spelling",
            code=protocol.SPEAKER_NOT_FOUND,
        )
    return not all(session.succeeded for session in sessions)


def _run_with_progress_bars(
    controller: Controller, sessions: list[RequestSession], total_bytes: int
) -> None:
    console = Console(stderr=True)
    columns = TextColumn("{task.description}", markup=False), BarColumn(), DownloadColumn()
    with Progress(*columns, console=console, disable=not console.is_terminal) as progress:
        sessions_by_task = {
            progress.add_task(_sanitize_text(session.device), total=total_bytes): session
            for session in sessions
        }

        def update_progress() -> None:
            for task_id, session in sessions_by_task.items():
                progress.update(task_id, completed=session.delivered_byte_count)

        controller.run_sessions(sessions, update_progress)


def _sanitize_text(text: str) -> str:
    """Replace unprintable characters, so that broker data cannot inject terminal escapes."""
    return "".join(character if character.isprintable() else "?" for character in text)
