"""`edgeid reload`."""

from argparse import Namespace

from edgeid.config.settings import get_data_directory, get_settings_path, load_settings
from edgeid.daemon.reload import query_daemon
from edgeid.errors import EdgeidError


def reload_settings(_: Namespace) -> None:
    if not (active := query_daemon(get_data_directory(), reload=True)):
        raise EdgeidError(
            f"no daemon is running on {get_data_directory()}",
            hint="start one with `edgeid run`, or `sudo systemctl start edgeid`",
            code="daemon_not_running",
        )
    if active.reload_error:
        raise EdgeidError(
            str(active.reload_error),
            hint="meanwhile the daemon keeps its previous settings",
            code="invalid_settings",
        )
    if not active.has_settings(load_settings()):
        raise EdgeidError(
            f"the daemon reads a different settings file from {get_settings_path()}",
            hint="edit the file that it was started with, or restart it",
            code="stale_settings",
        )
    print(f"The daemon runs on {get_settings_path()} as it is now.")
