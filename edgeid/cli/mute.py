"""`edgeid mute` and `unmute`."""

from argparse import Namespace

from edgeid.config.settings import get_data_directory
from edgeid.operations.access import open_device


def mute_device(_: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        device.set_muted(True)
    print("Muted, through restarts too, until `edgeid unmute`.")


def unmute_device(_: Namespace) -> None:
    with open_device(get_data_directory()) as device:
        device.set_muted(False)
    print("No longer muted.")
