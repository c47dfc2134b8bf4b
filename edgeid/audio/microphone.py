"""Lists microphones and captures audio. Every wait for PortAudio has a timeout."""

import logging
from collections.abc import Generator, Iterator
from contextlib import closing
from typing import NamedTuple

import numpy as np

from edgeid.audio.pipe import STALL_TIMEOUT_SECONDS
from edgeid.audio.portaudio import PortAudioProcess
from edgeid.audio.portaudio_worker import Reply
from edgeid.audio.samples import convert_blocks
from edgeid.config.settings import MicrophoneSettings
from edgeid.dsp.arrays import Array
from edgeid.errors import EdgeidError
from edgeid.text import format_count

log = logging.getLogger(__name__)

POLL_SECONDS = 0.5
EMPTY_BLOCK = np.empty(0, np.float32)
_START_TIMEOUT_SECONDS = 10  # a small board needs seconds to start Python and probe every device
_MAX_HARDWARE_CHANNELS = 16  # sound servers and ALSA plugins report 32 or more


class MicrophoneError(EdgeidError):
    """The microphone is missing, busy or stalled. A later retry may succeed."""


class Microphone(NamedTuple):
    device_index: int
    name: str
    channels: int
    rate: int
    is_default: bool


def list_microphones() -> list[Microphone]:
    with closing(PortAudioProcess()) as portaudio:
        return next(reply for reply in _poll_microphones(portaudio) if reply is not None)


def select_microphone(candidates: list[Microphone], settings: MicrophoneSettings) -> Microphone:
    """Match `settings.name` exactly or as a substring. Indices change as devices are plugged in."""
    if settings.name is None:
        matches = [candidate for candidate in candidates if candidate.is_default] or candidates[:1]
    else:
        query = _normalize_name(settings.name)
        matches = [
            candidate for candidate in candidates if query in _normalize_name(candidate.name)
        ]
        exact_matches = [match for match in matches if _normalize_name(match.name) == query]
        matches = exact_matches[:1] or matches
    if not matches:
        raise MicrophoneError(
            f"no available microphone matches microphone.name '{settings.name}'"
            if settings.name
            else "no available microphone was found",
            hint="plug it in, and see `edgeid devices`",
            code="microphone_not_found",
        )
    if len(matches) > 1:
        names = ", ".join(f"'{match.name}'" for match in matches)
        raise MicrophoneError(
            f"microphone.name '{settings.name}' is ambiguous: it matches {names}",
            hint="use more of the name",
            code="invalid_settings",
        )
    [microphone] = matches
    if settings.channel >= microphone.channels:
        raise MicrophoneError(
            f"microphone.channel is {settings.channel}, "
            f"but '{microphone.name}' has {format_count(microphone.channels, 'channel')}",
            hint=f"set microphone.channel to at most {microphone.channels - 1}",
            code="invalid_settings",
        )
    return microphone


def _normalize_name(name: str) -> str:
    return " ".join(name.casefold().split())


def capture_audio(settings: MicrophoneSettings) -> Generator[Array]:
    """Yield blocks until the caller closes the generator or the microphone fails."""
    with closing(PortAudioProcess()) as portaudio:
        yield from filter(len, poll_audio(portaudio, settings, STALL_TIMEOUT_SECONDS))


def poll_audio(
    portaudio: PortAudioProcess, settings: MicrophoneSettings, open_timeout_seconds: float
) -> Iterator[Array]:
    """Yield blocks until the microphone fails, and an empty one per `POLL_SECONDS` of waiting.

    Capture continues until the caller closes `portaudio`.
    """
    replies = _poll_microphones(portaudio)
    while (candidates := next(replies)) is None:
        yield EMPTY_BLOCK
    microphone = select_microphone(candidates, settings)
    blocks = _poll_native_blocks(portaudio, microphone, settings.channel, open_timeout_seconds)
    yield from convert_blocks(blocks, microphone.rate, microphone.name)


def _poll_microphones(portaudio: PortAudioProcess) -> Iterator[list[Microphone] | None]:
    timeout_error = create_unavailable_error(
        f"PortAudio did not list the microphones within {_START_TIMEOUT_SECONDS} s",
        "restart the sound server, or plug the microphone in again",
    )
    request = ("list_devices",)
    for reply in _poll_replies(portaudio, request, _START_TIMEOUT_SECONDS, timeout_error):
        match reply:
            case "devices", devices:
                yield list(map(Microphone._make, devices))
            case "missing_library", _:
                raise EdgeidError(
                    "the PortAudio library is not installed",
                    hint="run `sudo apt install libportaudio2`",
                    code="missing_dependency",
                )
            case "error", cause:
                raise create_unavailable_error(
                    f"PortAudio failed to initialize ({cause})", "check the sound server"
                )
            case None:
                yield None


def _poll_native_blocks(
    portaudio: PortAudioProcess,
    microphone: Microphone,
    channel_index: int,
    open_timeout_seconds: float,
) -> Iterator[Array]:
    # Hardware may reject fewer channels than it has. ALSA's `default` hides the hardware's count:
    # it averages all channels for a mono request, and copies them in order for a larger one.
    is_hardware = microphone.channels <= _MAX_HARDWARE_CHANNELS
    channel_count = microphone.channels if is_hardware else max(2, channel_index + 1)
    request = (
        "capture_channel",
        microphone.device_index,
        microphone.rate,
        channel_count,
        channel_index,
    )
    timeout_error = create_unavailable_error(
        f"microphone '{microphone.name}' has sent no audio for over {STALL_TIMEOUT_SECONDS} s",
        "check its cable, or the sound server",
    )
    has_warned = False
    for reply in _poll_replies(portaudio, request, open_timeout_seconds, timeout_error):
        match reply:
            case "audio", data:
                yield np.frombuffer(data, np.int16)
            case "overflow", _ if not has_warned:
                has_warned = True
                log.warning("microphone input overflow lost samples; the CPU may be overloaded")
            case "error", cause:
                raise create_unavailable_error(
                    f"microphone '{microphone.name}' cannot be opened ({cause})",
                    "stop any program that is using it, or choose another from `edgeid devices`",
                )
            case None:
                yield EMPTY_BLOCK


def _poll_replies(
    portaudio: PortAudioProcess,
    request: tuple[str, *tuple[int, ...]],
    first_timeout_seconds: float,
    timeout_error: MicrophoneError,
) -> Iterator[Reply | None]:
    """Yield the replies to `request`, and None per `POLL_SECONDS` of waiting.

    Only time spent waiting counts toward a timeout, so a slow caller cannot cause one.
    """
    remaining_seconds = first_timeout_seconds
    try:
        portaudio.send_request(*request)
        while True:
            reply = portaudio.receive_reply(POLL_SECONDS)
            remaining_seconds = STALL_TIMEOUT_SECONDS if reply else remaining_seconds - POLL_SECONDS
            if remaining_seconds <= 0:
                break
            yield reply
    except OSError as error:
        portaudio.close()
        raise create_unavailable_error(
            f"PortAudio failed ({error.strerror or error})",
            "restart the sound server, or plug the microphone in again",
        ) from None
    portaudio.close()
    raise timeout_error


def create_unavailable_error(message: str, hint: str) -> MicrophoneError:
    return MicrophoneError(message, hint, code="microphone_unavailable")
