"""`edgeid page`."""

import socket
import sys
from argparse import Namespace

from edgeid.config.settings import get_data_directory, get_settings_path, load_settings
from edgeid.daemon.reload import query_daemon
from edgeid.errors import EdgeidError
from edgeid.http.certificate import (
    create_ssl_context,
    get_public_host,
    read_certificate_fingerprint,
)
from edgeid.operations.access import open_device


def print_page_url(arguments: Namespace) -> None:
    """Standard output gets only the URL: the running daemon's, or else the configured one."""
    directory, saved_settings = get_data_directory(), load_settings()
    active = query_daemon(directory)
    page = active.settings.page if active else saved_settings.page
    if saved_settings.page.enabled and not page.enabled:
        raise EdgeidError(
            "page.enabled is true in the settings file, but false in the running daemon",
            hint="run `edgeid reload`",
            code="stale_settings",
        )
    if not page.enabled:
        raise EdgeidError(
            "the page is off: page.enabled is false",
            hint=f"add `page: {{enabled: true}}` to {get_settings_path()}, and run `edgeid reload`",
            code="page_disabled",
        )
    with open_device(directory) as device:
        token = device.get_page_token(arguments.new_token)
        if page.uses_tls and not active:
            create_ssl_context(page, directory)  # creates the certificate that a daemon will use
    host, port = get_public_host(page), page.port
    host = f"[{host}]" if ":" in host else host
    print(f"{'https' if page.uses_tls else 'http'}://{host}:{port}/#{token}", flush=True)

    notes = ["Whoever has this address can hear, enrol and erase people."]
    if not page.uses_tls:
        notes.append(
            f"From elsewhere, first run: ssh -NL {port}:{host}:{port} {socket.gethostname()}"
        )
    elif not page.cert_file:
        fingerprint = read_certificate_fingerprint(directory)
        notes.append(f"A browser will ask about its certificate, whose SHA-256 is {fingerprint}")
    if not active:
        notes.append("No daemon is running, so it will not open yet; start one with `edgeid run`.")
    elif not active.has_settings(saved_settings):
        notes.append("The daemon runs on earlier settings; `edgeid reload` gives it the new ones.")
    print(*notes, sep="\n", file=sys.stderr)
