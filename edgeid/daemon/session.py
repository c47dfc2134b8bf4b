"""The extension points through which interfaces (MQTT, HTTP, Wyoming) attach to the daemon."""

from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field

from edgeid.config.settings import Settings
from edgeid.daemon.listener import Listener, Sink
from edgeid.daemon.mute_state import MuteState
from edgeid.daemon.status import Status
from edgeid.dsp.arrays import Array
from edgeid.operations.changes import SpeakerNameMap
from edgeid.operations.device import Device


@dataclass(frozen=True)
class DaemonSession:
    """The daemon's components and callbacks, from one load of `settings` to the next.

    The main loop calls the callbacks. Any thread may call the sinks.
    """

    settings: Settings
    device: Device
    listener: Listener
    mute_state: MuteState
    sinks: list[Sink]
    exit_stack: ExitStack = field(default_factory=ExitStack)  # closed when the session ends
    # Called before reading a file or pipe, whose first turn may be available at once.
    stream_start_callbacks: list[Callable[[], None]] = field(default_factory=list)
    audio_callbacks: list[Callable[[Array], None]] = field(default_factory=list)
    status_callbacks: list[Callable[[Status], None]] = field(default_factory=list)  # every block
    speaker_callbacks: list[Callable[[SpeakerNameMap], None]] = field(default_factory=list)


type Connector = Callable[[DaemonSession], None]
