"""`edgeid run`."""

import sys
from argparse import Namespace
from collections.abc import Callable
from functools import partial
from pathlib import Path

from edgeid.audio.files import stream_file
from edgeid.audio.pipe import PipeSource
from edgeid.cli.output import format_event_line, format_json, start_background_printer
from edgeid.cli.wiring import LiveConnector, connect_file_publisher
from edgeid.config.settings import Settings, get_data_directory, get_settings_path, load_settings
from edgeid.daemon.listener import Listener, Sink
from edgeid.daemon.loop import Daemon
from edgeid.errors import EdgeidError
from edgeid.operations.access import open_device


def run_listener(arguments: Namespace) -> None:
    settings = load_settings()
    if arguments.publish and not settings.mqtt:
        raise EdgeidError(
            f"cannot publish events: mqtt.url is not set in {get_settings_path()}",
            hint="set mqtt.url, or omit --publish",
            code="invalid_settings",
        )

    def create_printers(write: Callable[[str], None]) -> list[Sink]:
        format_line = format_json if arguments.json else format_event_line
        return [] if arguments.quiet else [lambda event, _: write(format_line(event))]

    if arguments.input in (None, "-"):
        connector = LiveConnector()
        with start_background_printer() as write:
            stream = _open_stdin(arguments, settings) if arguments.input else None
            Daemon(create_printers(write), stream, connector, is_live=True).run(settings)
        if arguments.publish:
            connector.missed_events.raise_if_undelivered()
        return
    sinks, blocks = create_printers(partial(print, flush=True)), stream_file(Path(arguments.input))
    if arguments.publish:
        Daemon(sinks, blocks, connect_file_publisher, is_live=False).run(settings)
        return
    with open_device(get_data_directory()) as device:  # a daemon may be running too
        bundle = device.get_active_bundle()
    with Listener(lambda: bundle, settings, sinks) as listener:
        for block in blocks:
            listener.process_block(block)


def _open_stdin(arguments: Namespace, settings: Settings) -> PipeSource:
    return PipeSource(
        sys.stdin.fileno(), arguments.rate, arguments.channels, settings.microphone.channel
    )
