"""`edgeid devices`."""

from argparse import Namespace

from edgeid.audio.microphone import list_microphones
from edgeid.config.settings import get_settings_path
from edgeid.errors import EdgeidError
from edgeid.text import format_count


def print_microphones(_: Namespace) -> None:
    if not (available := list_microphones()):
        raise EdgeidError(
            "PortAudio lists no available input device",
            hint="connect a microphone, or stop the program that is using it",
            code="microphone_unavailable",
        )
    for microphone in available:
        marker = "*" if microphone.is_default else " "
        channels = format_count(microphone.channels, "channel")
        print(f"{marker} {microphone.name}  ({channels}, {microphone.rate} Hz)")
    print(f"\n* is the default. To choose another, set microphone.name in {get_settings_path()}")
