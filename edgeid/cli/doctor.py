"""`edgeid doctor`. Each check returns a summary, or raises one or more errors."""

import socket
import sys
from argparse import Namespace
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from edgeid.bundle import BUILT_IN_PATH
from edgeid.bundle.format import read_bundle, run_self_test
from edgeid.cli.broker_check import check_broker
from edgeid.cli.microphone_check import LISTEN_SECONDS, check_microphone
from edgeid.cli.permissions import check_permissions, is_checking_service
from edgeid.config.settings import get_data_directory, get_settings_path, load_settings
from edgeid.daemon.reload import query_daemon
from edgeid.errors import EdgeidError, format_error
from edgeid.http.certificate import create_ssl_context
from edgeid.net.ports import create_server_socket
from edgeid.operations.access import is_daemon_running, open_device
from edgeid.serialization.paths import path_exists
from edgeid.streaming.engine import choose_engine
from edgeid.text import format_count

_FIRST_UNPRIVILEGED_PORT_FILE = Path("/proc/sys/net/ipv4/ip_unprivileged_port_start")


def run_doctor(_: Namespace) -> bool:
    checks: dict[str, Callable[[], str]] = {
        "settings": _check_settings,
        "permissions": check_permissions,
        "daemon": _check_daemon,
        "bundle": _check_bundle,
        "recordings": _check_recordings,
        "engine": _check_engine,
        "microphone": _check_capture,
        "broker": _check_broker,
        "page": _check_page,
        "satellites": _check_satellites,
    }
    has_failed = False
    for name, check in checks.items():
        try:
            print(f"ok    {name}: {check()}", flush=True)
        except* (EdgeidError, OSError) as group:
            for error in group.exceptions:
                print(f"FAIL  {name}: {format_error(error)}", flush=True)
            has_failed = True
        if has_failed and check is _check_settings:
            break  # the other checks read the settings
    return has_failed


def _check_settings() -> str:
    settings = load_settings()
    if settings.trusted_key_file:
        from edgeid.fleet.keys import read_device_key

        read_device_key(settings.trusted_key_file)
    source = get_settings_path() if path_exists(get_settings_path()) else "the defaults"
    pushes = "takes signed pushes" if settings.trusted_key_file else "takes no pushes"
    return f"from {source}; {settings.device} {pushes}"


def _check_daemon() -> str:
    if not (active := query_daemon(get_data_directory())):
        return "none is running"
    if not active.has_settings(load_settings()):
        raise EdgeidError(
            f"it runs on earlier settings than those in {get_settings_path()}",
            hint="run `edgeid reload`",
            code="stale_settings",
        )
    return "it runs on these settings"


def _check_bundle() -> str:
    with open_device(get_data_directory()) as device:
        bundle, bundle_id = device.get_active_bundle(), device.get_bundle_id()
        speakers, fallback_error = device.list_speakers(), device.get_fallback_error()
    if fallback_error:
        raise EdgeidError.from_details(fallback_error)
    run_self_test(bundle, f"bundle {bundle_id}")
    if unusable_names := [speaker.name for speaker in speakers if not speaker.usable]:
        raise EdgeidError(
            f"bundle {bundle_id} has no usable embeddings for {', '.join(unusable_names)}",
            hint="enrol them again",
            code="speaker_unusable",
        )
    return f"{bundle_id} passes its self-test, with {format_count(len(speakers), 'voice')}"


def _check_recordings() -> str:
    with open_device(get_data_directory()) as device:
        if errors := device.check_recordings():
            raise ExceptionGroup("recordings", list(map(EdgeidError.from_details, errors)))
    return "each can be read, and belongs to a voice"


def _check_engine() -> str:
    with open_device(get_data_directory()) as device:
        model = device.get_active_bundle().model
    engine = choose_engine(model, load_settings().engine)
    if error := engine.fallback_reason:
        message = f"{error.message} (the {engine.name} engine is in use)"
        raise EdgeidError(message, error.hint, error.code)
    if model.get_system("fused") or choose_engine(read_bundle(BUILT_IN_PATH).model).name != "fused":
        return engine.name
    return (
        f"{engine.name}. This bundle lacks the built-in network, which names more people; to gain "
        "it, install the result of `edgeid bundle build --model built-in --voices DIR --out BUNDLE`"
    )


def _check_capture() -> str:
    if not load_settings().microphone.enabled:
        return "none is in use"
    with open_device(get_data_directory()) as device:
        print(f"Listening for {LISTEN_SECONDS} s; say something.", file=sys.stderr, flush=True)
        vad = device.get_active_bundle().model.vad
        return check_microphone(device.capture_audio(), vad, is_strict=True)


def _check_broker() -> str:
    settings, speakers = load_settings(), []
    # The bundle check reports a failure here, which must not hide the broker's state.
    with suppress(EdgeidError, OSError), open_device(get_data_directory()) as device:
        speakers = device.list_speakers()
    satellites = list(settings.satellites.ports) if settings.satellites else []
    return check_broker(settings.mqtt, settings.device, speakers, satellites)


def _check_page() -> str:
    if not (page := load_settings().page).enabled:
        return "it is off"
    _check_port(page.host, page.port, "page")
    # This may renew a generated certificate, which must not happen while a daemon is using it.
    if page.cert_file or (page.uses_tls and not is_daemon_running(get_data_directory())):
        create_ssl_context(page, get_data_directory())
    return f"it is set for port {page.port}; `edgeid page` prints its address"


def _check_port(host: str, port: int, section: str) -> None:
    if is_checking_service() and port < int(_FIRST_UNPRIVILEGED_PORT_FILE.read_text()):
        raise EdgeidError(
            f"port {port} is privileged, and the service does not run as root",
            hint=f"choose a higher one under `{section}`",
            code="invalid_settings",
        )
    if not is_daemon_running(get_data_directory()):
        create_server_socket(host, port, section).close()


def _check_satellites() -> str:
    if not (satellites := load_settings().satellites):
        return "none are set"
    for port in satellites.ports.values():
        _check_port(satellites.host, port, "satellites")
    try:
        socket.create_connection(satellites.upstream, timeout=5).close()
    except OSError as error:
        raise EdgeidError(
            f"{satellites.speech_to_text} does not answer ({error.strerror or error})",
            hint="start that server, or correct satellites.speech_to_text",
            code="upstream_unreachable",
        ) from None
    return f"{satellites.speech_to_text} answers, for {', '.join(satellites.ports)}"
