"""Formats results as lines of text or JSON, and prints them."""

import os
import queue
import shlex
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING

import msgspec

from edgeid.cli.streams import StandardOutput
from edgeid.errors import EdgeidError
from edgeid.streaming.events import Event, Identity
from edgeid.streaming.misses import Hint, format_miss

if TYPE_CHECKING:
    from edgeid.operations.results import SpeakerInfo

_MAX_BACKLOG_LINES = 1000
_HINT_TEMPLATES: dict[Hint, str] = {
    "speak_longer": "speak for longer",
    "add_recording": "if it is {name}, add a recording from this microphone: `{enroll_command}`",
    "add_campplus": "if it is {name}, add CAM++: `edgeid model add campplus`",
}


def format_json(value: object) -> str:
    return msgspec.json.encode(value).decode()


def format_filename(file: str) -> str:
    """Replace bytes that are not UTF-8, which cannot be printed or encoded as JSON."""
    return os.fsencode(file).decode(errors="replace")


def format_speaker_line(person: "SpeakerInfo") -> str:
    source = person.source + " and the bundle" * (person.in_bundle and person.source == "device")
    note = "" if person.usable else "; enrol again to be recognised by this model"
    return f"{person.name:<20} {person.seconds:5.0f} s of speech, from the {source}{note}"


def format_result(result: Event | Identity) -> str:
    if miss := format_miss(result):
        return f"no name ({miss})"
    return f"{result.speaker} ({min(result.confidence, 0.99):.0%})"


def format_result_with_hint(result: Event | Identity, *files: str) -> str:
    """`files` are the arguments with which `edgeid enroll` would add this audio."""
    if result.hint is None or result.closest is None:
        return format_result(result)
    enroll_command = shlex.join(("edgeid", "enroll", result.closest, *files))
    hint = _HINT_TEMPLATES[result.hint].format(name=result.closest, enroll_command=enroll_command)
    return f"{format_result(result)}; {hint}"


def format_event_line(event: Event) -> str:
    """A turn may gain a name until it ends, so only its final event has a hint."""
    minutes, seconds = divmod(round(event.start, 1), 60)
    position = event.satellite or f"{minutes:4.0f}:{seconds:04.1f}"
    state = f"spoke for {event.end - event.start:.1f} s" if event.final else "speaking"
    result = format_result_with_hint(event) if event.final else format_result(event)
    return f"{position:>9}  {state:<17}{result}"


@contextmanager
def start_background_printer() -> Iterator[Callable[[str], None]]:
    """Yield a function that prints from a thread, so a stalled reader drops lines, not audio."""
    lines: queue.SimpleQueue[str | None] = queue.SimpleQueue()
    errors: list[Exception] = []

    def write_lines() -> None:
        # Not sys.stdout: exit would wait for its lock while this thread is blocked.
        with StandardOutput() as output:
            try:
                for line in iter(lines.get, None):
                    output.write(f"{line}\n".encode())
            except (EdgeidError, OSError) as error:
                errors.append(error)

    def submit_line(line: str) -> None:
        if errors:
            raise errors[0]
        if lines.qsize() < _MAX_BACKLOG_LINES:
            lines.put(line)

    thread = threading.Thread(target=write_lines, daemon=True)
    thread.start()
    try:
        yield submit_line
    finally:
        lines.put(None)
        thread.join(5)
    if errors:
        raise errors[0]
