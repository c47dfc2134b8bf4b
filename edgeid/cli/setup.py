"""`edgeid setup`: prompts for the settings, tests the answers, and saves them."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from getpass import getpass
from pathlib import Path

import msgspec
from msgspec.structs import replace

from edgeid.audio.microphone import capture_audio, list_microphones
from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import read_bundle
from edgeid.bundle.networks import CAMPPLUS
from edgeid.cli.broker_check import check_broker
from edgeid.cli.microphone_check import LISTEN_SECONDS, UnusableAudioError, check_microphone
from edgeid.cli.models import install_model
from edgeid.cli.runner import print_error, print_warnings
from edgeid.config.settings import (
    MicrophoneSettings,
    MqttSettings,
    Settings,
    get_data_directory,
    get_settings_path,
)
from edgeid.config.yaml_editor import update_yaml
from edgeid.config.yaml_file import read_text, read_yaml
from edgeid.errors import EdgeidError
from edgeid.fleet.keys import read_device_key
from edgeid.mqtt.offline import clear_previous_broker
from edgeid.operations.access import is_daemon_running, open_device
from edgeid.operations.campplus import CAMPPLUS_OFFER
from edgeid.operations.hardware import can_run_campplus
from edgeid.serialization.atomic import rewrite_atomically, write_atomically
from edgeid.serialization.paths import path_exists


def run_setup(arguments: Namespace) -> bool:
    """A flag answers its question. An answer that fails its test does not discard the others."""
    if is_daemon_running(get_data_directory()):
        raise EdgeidError(
            f"a daemon is running on {get_data_directory()} and holds the microphone",
            hint="stop it first",
            code="daemon_running",
        )
    path = get_settings_path().absolute()
    settings = read_yaml(path, Settings) if path_exists(path) else Settings()
    wizard = _SetupWizard(arguments, is_interactive=sys.stdin.isatty() and not arguments.yes)
    secrets: dict[str, bytes] = {}
    if arguments.trust:
        read_device_key(arguments.trust)
        secrets["device.key"] = arguments.trust.read_bytes()
        settings = replace(settings, trusted_key_file=_get_secret_path("device.key"))
    device = wizard.retry_until_valid(lambda: wizard.ask_device_name(settings.device))
    microphone = wizard.ask_or_keep(settings.microphone, wizard.ask_microphone, "microphone")
    mqtt = wizard.ask_or_keep(settings.mqtt, partial(wizard.ask_broker, device), "broker")
    clear_previous_broker(settings, replace(settings, device=device, mqtt=mqtt))
    if mqtt and mqtt.password and mqtt != settings.mqtt:
        secrets["mqtt-password"] = mqtt.password.encode()
        mqtt = replace(mqtt, password=None, password_file=_get_secret_path("mqtt-password"))
    if mqtt and arguments.ca_file and mqtt.ca_file == arguments.ca_file:
        # The service cannot see into home directories.
        secrets["mqtt-ca.pem"] = arguments.ca_file.read_bytes()
        mqtt = replace(mqtt, ca_file=_get_secret_path("mqtt-ca.pem"))
    _save_settings(replace(settings, device=device, microphone=microphone, mqtt=mqtt), secrets)
    wizard.offer_model()
    if unchanged := " and the ".join(wizard.failed_subjects):
        print(f"Saved {get_settings_path()}, except for the {unchanged}. Run `edgeid setup` again.")
    else:
        print(f"Saved {get_settings_path()}. Next, run `edgeid enroll NAME`.")
    return bool(unchanged)


def _get_secret_path(name: str) -> Path:
    return get_settings_path().absolute().with_name("secrets") / name


def _save_settings(settings: Settings, secrets: dict[str, bytes]) -> None:
    path = get_settings_path().absolute()
    text, encoding = read_text(path) if path_exists(path) else ("", "utf-8")
    # The default device name follows the host name, but topics must not.
    new_text = update_yaml(text, path, settings, explicit_keys=("device",))
    path.parent.mkdir(parents=True, exist_ok=True)
    for name, secret in secrets.items():
        _get_secret_path(name).parent.mkdir(0o700, exist_ok=True)
        write_atomically(_get_secret_path(name), secret)
    if new_text != text:
        # The service's user must be able to read a new file; the secrets are elsewhere.
        rewrite_atomically(path, new_text.encode(encoding), default_mode=0o644)


class _SetupWizard:
    def __init__(self, arguments: Namespace, *, is_interactive: bool) -> None:
        self._flags, self._is_interactive = vars(arguments), is_interactive
        self._built_in = read_bundle(BUILT_IN_PATH).model
        self.failed_subjects: list[str] = []

    def retry_until_valid[T](self, step: Callable[[], T]) -> T:
        while True:
            try:
                return step()
            except EdgeidError as error:
                if not self._is_interactive:
                    raise
                print_error(error)

    def ask_or_keep[T](self, current: T, question: Callable[[T], T], subject: str) -> T:
        """Return `current` if the answer fails and there is no terminal to ask again."""
        try:
            return self.retry_until_valid(partial(question, current))
        except (EdgeidError, OSError) as error:
            print_error(error)
            self.failed_subjects.append(subject)
            return current

    def ask_device_name(self, current: str) -> str:
        name = self._get_answer("device", "A name for this device", current)
        try:
            return msgspec.convert({"device": name}, Settings).device
        except msgspec.ValidationError:
            raise EdgeidError(
                f"device name {name[:80]!r} is not valid",
                hint="use 1 to 64 letters, digits, '-' and '_'",
                code="invalid_settings",
            ) from None

    def ask_microphone(self, current: MicrophoneSettings) -> MicrophoneSettings:
        if not current.enabled and self._flags["microphone"] is None:
            return current
        names_by_number = {}
        if self._is_interactive:
            # Card numbers shift between boots, so they stay out of the name.
            names_by_number = {
                str(number): microphone.name.split(" (hw:")[0]
                for number, microphone in enumerate(list_microphones(), start=1)
            }
            print(*(f"  {number}. {name}" for number, name in names_by_number.items()), sep="\n")
        answer = self._get_answer("microphone", "Microphone, or 'later'", current.name or "default")
        if answer == "later":
            return current
        name = None if answer == "default" else names_by_number.get(answer, answer)
        channel = self._flags["channel"]
        chosen = MicrophoneSettings(
            name=name, channel=current.channel if channel is None else channel
        )
        if not self._flags["no_test"]:
            self._test_microphone(chosen)
        return chosen

    def _test_microphone(self, chosen: MicrophoneSettings) -> None:
        print(f"Listening for {LISTEN_SECONDS} s; say something.", flush=True)
        try:
            summary = check_microphone(capture_audio(chosen), self._built_in.vad, is_strict=False)
            print(f"Microphone: {summary}.")
        except UnusableAudioError as error:
            if self._is_interactive:
                raise
            # Nobody may be there to speak, and many microphones send zeros until someone does.
            print_warnings([f"the microphone is saved, but {error}. Then run `edgeid doctor`."])

    def ask_broker(self, device: str, current: MqttSettings | None) -> MqttSettings | None:
        url = self._get_answer(
            "broker", "MQTT broker, or 'none'", current.url if current else "none"
        )
        if url == "none":
            return None
        url = url if "://" in url else f"mqtt://{url}"
        is_same_url = current and current.url == url
        fields = msgspec.to_builtins(current, enc_hook=str) if is_same_url else {}
        username = self._get_answer("username", "Its user name, if any", fields.get("username", ""))
        password = None
        if file := self._flags["password_file"]:
            password = file.read_text("utf-8-sig", "replace").strip("\r\n")
        elif username and self._is_interactive:
            password = getpass("Its password (Enter keeps any saved one): ")
        fields |= {"url": url, "username": username or None}
        if current:  # a login belongs to one broker, but this choice does not
            fields["home_assistant"] = current.home_assistant
        if password:
            fields |= {"password": password, "password_file": None}
        if self._flags["ca_file"]:
            fields["ca_file"] = str(self._flags["ca_file"])
        try:
            chosen = msgspec.convert(fields, MqttSettings, dec_hook=lambda _, text: Path(text))
        except msgspec.ValidationError:
            raise EdgeidError(
                "the broker's URL is not valid",
                hint="use mqtt://HOST[:PORT] or mqtts://HOST[:PORT], and give any login separately",
                code="invalid_settings",
            ) from None
        if not self._flags["no_test"]:
            print(f"Broker: {check_broker(chosen, device)}.")
        return chosen

    def offer_model(self) -> None:
        with open_device(get_data_directory()) as device:
            # On a device already in use, what its owner chose stands.
            is_new = (
                not device.get_active_bundle().model.get_system("neural")
                and not device.list_speakers()
            )
        was_requested = self._flags["model"] is not None
        if not (is_new or was_requested):
            return
        default = "none"
        if not was_requested and can_run_campplus(self._built_in):
            print(CAMPPLUS_OFFER)
            if sys.stdin.isatty():
                default = CAMPPLUS
            else:  # nothing is downloaded without a terminal, unless a flag names it
                print(f"To add it, run `edgeid model add {CAMPPLUS}`.")
        answer = self._get_answer("model", f"Neural model: {CAMPPLUS} or 'none'", default)
        try:
            if answer != "none":
                install_model(answer)
        except EdgeidError as error:
            if was_requested:
                raise
            print_warnings([f"{error}. The built-in engine is in use meanwhile."])

    def _get_answer(self, flag: str, question: str, default: str) -> str:
        flag_value: str | None = self._flags[flag]
        self._flags[flag] = None  # if it turns out wrong, the question is asked
        if flag_value is not None:
            return flag_value
        try:
            return (
                input(f"{question} [{default}]: ").strip() if self._is_interactive else ""
            ) or default
        except EOFError:
            raise KeyboardInterrupt from None
