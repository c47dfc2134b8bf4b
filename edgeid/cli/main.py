"""The `edgeid` command's entry point and argument parser."""

import os
from argparse import ArgumentTypeError
from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from pathlib import Path

from edgeid.cli.runner import Parser, add_command, parse_bundle_path, run_command
from edgeid.version import __version__

_FORCE_ENROLLMENT_HELP = "even if the audio seems to be of someone else, or of two people"


def main() -> None:
    # The matrices are small: more BLAS threads would only spin, and each takes memory.
    os.environ["OPENBLAS_NUM_THREADS"] = "1"
    run_command(build_parser(), _keep_discovery_current)


def _keep_discovery_current() -> AbstractContextManager[None]:
    """Wraps every command, so that none leaves a removed name in a retained MQTT message."""
    from edgeid.config.settings import get_data_directory
    from edgeid.mqtt.offline import keep_discovery_current

    return keep_discovery_current(get_data_directory())


def build_parser() -> Parser:
    parser = Parser(prog="edgeid", description="Tells who is speaking. Try `edgeid demo` first.")
    parser.add_argument("--version", action="version", version=f"edgeid {__version__}")
    add_subcommand = partial(add_command, parser.add_subparsers(required=True, metavar="COMMAND"))

    add_subcommand(
        "demo",
        "edgeid.cli.demo.command:run_demo",
        "see the whole job, with no microphone or broker",
    )

    _add_speaker_commands(add_subcommand)

    identify = add_subcommand(
        "identify", "edgeid.cli.identify:identify_files", "say who speaks in each file"
    )
    identify.add_argument("files", nargs="+", metavar="FILE", help="- is standard input")
    _add_json_flag(identify)

    label = add_subcommand(
        "label", "edgeid.cli.label:label_files", "say who spoke when in each recording"
    )
    label.add_argument("files", nargs="+", metavar="FILE", help="- is standard input")
    label.add_argument("--format", choices=("table", "rttm", "srt", "csv", "json"), default="table")

    run_daemon = add_subcommand(
        "run", "edgeid.cli.run:run_listener", "listen, and publish who is speaking"
    )
    run_daemon.add_argument(
        "--input", metavar="FILE", help="a file, or - for raw 16-bit PCM (default: microphone)"
    )
    run_daemon.add_argument("--rate", type=int, default=16_000, help="of raw PCM (default: 16000)")
    run_daemon.add_argument("--channels", type=int, default=1, help="of raw PCM (default: 1)")
    run_daemon.add_argument(
        "--publish", action="store_true", help="send a file's events to the broker"
    )
    run_daemon.add_argument("--quiet", action="store_true", help="print no events, and so no names")
    _add_json_flag(run_daemon)

    add_subcommand(
        "mute", "edgeid.cli.mute:mute_device", "close the microphone until `edgeid unmute`"
    )
    add_subcommand("unmute", "edgeid.cli.mute:unmute_device", "listen again")

    add_subcommand(
        "reload", "edgeid.cli.reload:reload_settings", "make the daemon read its settings again"
    )

    page = add_subcommand(
        "page", "edgeid.cli.page:print_page_url", "print the address of the daemon's web page"
    )
    page.add_argument("--new-token", action="store_true", help="revoke every earlier address")

    add_subcommand("devices", "edgeid.cli.devices:print_microphones", "list microphones")

    _add_json_flag(
        add_subcommand(
            "bench", "edgeid.cli.bench:run_benchmark", "measure this board's speed and memory"
        )
    )

    info = add_subcommand("info", "edgeid.cli.bundles:describe_bundle", "describe a bundle")
    info.add_argument(
        "bundle",
        nargs="?",
        type=parse_bundle_path,
        metavar="BUNDLE",
        help="default: the one in use",
    )
    _add_json_flag(info)

    _add_bundle_commands(add_subcommand("bundle", "", "build, install and roll back bundles"))
    _add_model_commands(add_subcommand("model", "", "add, list and remove neural models"))

    _add_setup_flags(
        add_subcommand(
            "setup", "edgeid.cli.setup:run_setup", "choose and test a microphone and a broker"
        )
    )
    add_subcommand(
        "doctor", "edgeid.cli.doctor:run_doctor", "check this device, and say how to fix it"
    )

    add_subcommand("keys", "edgeid.cli.fleet:create_keys", "make the keys that pushes need")
    _add_json_flag(
        add_subcommand("fleet", "edgeid.cli.fleet:list_devices", "list the devices on the broker")
    )
    push = add_subcommand("push", "edgeid.cli.fleet:push_bundle", "send a bundle to devices")
    push.add_argument("bundle", type=parse_bundle_path, metavar="BUNDLE")
    _add_fleet_flags(push, "edgeid.cli.fleet:push_bundle", required=True)
    _add_force_flag(push)
    _add_restore_flag(push)
    return parser


def _add_speaker_commands(add_subcommand: Callable[[str, str, str], Parser]) -> None:
    enroll = add_subcommand(
        "enroll", "edgeid.cli.enroll:enroll_speakers", "learn a voice from about 20 s of speech"
    )
    enroll.add_argument("name", nargs="?", metavar="NAME")
    enroll.add_argument(
        "files",
        nargs="*",
        type=Path,
        metavar="FILE",
        help="files or directories (default: microphone)",
    )
    enroll.add_argument("--folder", type=Path, metavar="DIR", help="enrol each DIR/<name>/")
    selection = enroll.add_mutually_exclusive_group()
    selection.add_argument("--range", metavar="FROM-TO", help="of the file, such as 1:05-1:30")
    selection.add_argument(
        "--label", metavar="LABEL", help="from `edgeid label`, such as stranger-1"
    )
    _add_force_flag(enroll, _FORCE_ENROLLMENT_HELP)

    voices = add_subcommand("voices", "edgeid.cli.speakers:list_speakers", "list who is enrolled")
    _add_json_flag(voices)
    _add_fleet_flags(voices, "edgeid.cli.fleet:list_speakers")

    recordings = add_subcommand(
        "recordings", "edgeid.cli.recordings:manage_recordings", "list a voice's recordings"
    )
    recordings.add_argument("name", metavar="NAME")
    recordings.add_argument("--remove", nargs="+", metavar="ID", help="erase these instead")
    _add_json_flag(recordings)

    undo = add_subcommand(
        "undo", "edgeid.cli.recordings:undo_addition", "remove what was last added to a voice"
    )
    undo.add_argument("name", metavar="NAME")

    forget = add_subcommand(
        "forget", "edgeid.cli.speakers:forget_speaker", "erase a person's voice and recordings"
    )
    forget.add_argument("name", metavar="NAME")
    _add_fleet_flags(forget, "edgeid.cli.fleet:forget_speaker")

    rename = add_subcommand(
        "rename", "edgeid.cli.speakers:rename_speaker", "change a person's name"
    )
    rename.add_argument("old", metavar="NAME")
    rename.add_argument("new", metavar="NEW_NAME")
    _add_fleet_flags(rename, "edgeid.cli.fleet:rename_speaker")

    export = add_subcommand(
        "export",
        "edgeid.cli.export:export_recordings",
        "copy people's recordings, for a bundle",
    )
    export.add_argument("folder", type=Path, metavar="DIR")
    export.add_argument("names", nargs="*", metavar="NAME", help="default: everyone")
    _add_fleet_flags(export, "edgeid.cli.fleet:export_recordings")

    add_subcommand(
        "recover",
        "edgeid.cli.recordings:recover_recordings",
        "restore recordings that belong to no voice",
    )


def _parse_channel(argument: str) -> int:
    if not argument.isdecimal() or int(argument) > 63:
        raise ArgumentTypeError(f"expected a whole number from 0 to 63, got {argument!r}")
    return int(argument)


def _add_setup_flags(parser: Parser) -> None:
    parser.add_argument("--device", metavar="NAME", help="this device's name in MQTT topics")
    parser.add_argument("--microphone", metavar="NAME", help="part of its name, default, or later")
    parser.add_argument("--channel", type=_parse_channel, metavar="N", help="from 0")
    parser.add_argument("--broker", metavar="URL", help="mqtt://HOST, mqtts://HOST, or none")
    parser.add_argument("--username", metavar="NAME")
    parser.add_argument("--password-file", type=Path, metavar="FILE")
    parser.add_argument("--ca-file", type=Path, metavar="FILE", help="for a private certificate")
    parser.add_argument("--model", metavar="NAME_OR_FILE", help="campplus, an ONNX file, or none")
    parser.add_argument("--trust", type=Path, metavar="FILE", help="device.key from `edgeid keys`")
    parser.add_argument("--yes", action="store_true", help="ask nothing; take the defaults")
    parser.add_argument("--no-test", action="store_true", help="for an image built elsewhere")


def _add_bundle_commands(parser: Parser) -> None:
    add_subcommand = partial(add_command, parser.add_subparsers(required=True, metavar="COMMAND"))

    build = add_subcommand(
        "build", "edgeid.cli.bundles:build_bundle", "put people into a bundle, without training"
    )
    build.add_argument("--voices", type=Path, required=True, metavar="DIR", help="holds <name>/")
    build.add_argument("--out", type=Path, required=True, metavar="BUNDLE")
    build.add_argument(
        "--model",
        type=parse_bundle_path,
        metavar="BUNDLE",
        help="take its model (default: the one in use)",
    )
    _add_force_flag(build, _FORCE_ENROLLMENT_HELP)
    _add_restore_flag(build)

    install = add_subcommand(
        "install", "edgeid.cli.bundles:install_bundle", "use a bundle on this device"
    )
    install.add_argument(
        "bundle", type=parse_bundle_path, metavar="BUNDLE", help="a file, or built-in"
    )
    _add_force_flag(install)
    _add_restore_flag(install)

    rollback = add_subcommand(
        "rollback", "edgeid.cli.bundles:roll_back_bundle", "go back to the bundle before"
    )
    _add_force_flag(rollback)
    _add_fleet_flags(rollback, "edgeid.cli.fleet:roll_back_bundle")


def _add_model_commands(parser: Parser) -> None:
    add_subcommand = partial(add_command, parser.add_subparsers(required=True, metavar="COMMAND"))

    add_model = add_subcommand(
        "add", "edgeid.cli.models:add_model", "install a neural model, and use it"
    )
    add_model.add_argument("model", metavar="NAME_OR_FILE", help="campplus, or an ONNX file")
    add_model.add_argument(
        "--calibration", type=Path, metavar="FILE", help="from `edgeid-train calibrate`"
    )
    _add_force_flag(add_model)

    add_subcommand("list", "edgeid.cli.models:list_models", "show the models, and which is in use")

    remove = add_subcommand(
        "remove", "edgeid.cli.models:remove_model", "go back to the built-in engine"
    )
    remove.add_argument("name", nargs="?", metavar="NAME")
    _add_force_flag(remove)


def _add_fleet_flags(parser: Parser, fleet_handler: str, *, required: bool = False) -> None:
    """With either flag, `fleet_handler` runs in place of the command's local handler."""
    parser.set_defaults(fleet_handler=fleet_handler)
    targets = parser.add_mutually_exclusive_group(required=required)
    targets.add_argument("--to", nargs="+", metavar="DEVICE", help="on these devices, over MQTT")
    targets.add_argument("--all", action="store_true", help="on every device, over MQTT")


def _add_json_flag(parser: Parser) -> None:
    parser.add_argument("--json", action="store_true", help="print one JSON object per line")


def _add_force_flag(
    parser: Parser, help_text: str = "even if someone's voice cannot follow"
) -> None:
    parser.add_argument("--force", action="store_true", help=help_text)


def _add_restore_flag(parser: Parser) -> None:
    parser.add_argument(
        "--restore",
        action="append",
        default=[],
        metavar="NAME",
        help="let the bundle bring back someone who was forgotten",
    )
