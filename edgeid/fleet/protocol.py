"""The messages between a workstation and a device.

    edgeid/<device>/command   a `Command`, encrypted and then signed
    edgeid/<device>/piece     a `Fragment`, encrypted; the signed command has the bundle's checksum
    edgeid/<device>/reply     a `Reply`, as JSON

A command must contain the device's current challenge, which changes with every accepted command.
That prevents replay without trusting a clock. The device requests each fragment in turn. After a
timeout the workstation retransmits its command, and the device replies with its current progress.
A long response is fragmented too, and each retransmission requests the next part.

Only `CatchUp` needs no challenge, so that the broker can retain it for an offline device. Each
`Forget` in it is applied once, so a replay has no effect.

A fleet may mix versions. So every tag and field has an explicit wire name that must not change, and
a new field needs a default.
"""

import hashlib
from typing import Annotated, Literal, Self

import msgspec
from msgspec import Meta, Struct, field
from msgspec.structs import replace

from edgeid.bundle.schema import RecordingId
from edgeid.errors import EdgeidError, ErrorDetails, get_error_details
from edgeid.serialization import codec

FRAGMENT_BYTES = 256 * 1024  # well under any broker's packet limit
MAX_MESSAGE_BYTES = FRAGMENT_BYTES + 1024
MAX_PUSH_BYTES = 100_000_000  # a device buffers the bundle in memory
WILDCARD_CHALLENGE = "any"
SPEAKER_NOT_FOUND = "speaker_not_found"
_NOT_ENROLLED_SUFFIX = "was not enrolled"  # versions without `Result` match on this text


class _Request(Struct, frozen=True, tag_field="type"):
    pass


class Install(_Request, frozen=True, tag="Install"):
    sha256: bytes = field(name="sha256")
    size: Annotated[int, Meta(ge=1)] = field(name="size")
    force: bool = field(name="force")
    restored_names: list[str] = field(name="restore")


class Rollback(_Request, frozen=True, tag="Rollback"):
    """The response is the id of the resulting bundle, or empty from an older device."""

    # The bundle to leave, so that a repeated request does not roll forward again.
    from_bundle_id: str = field(name="away_from")
    force: bool = field(name="force")


class Forget(_Request, frozen=True, tag="Forget"):
    name: str = field(name="name")
    request_id: str = field(name="id", default="")


class CatchUp(_Request, frozen=True, tag="CatchUp"):
    forget_requests: list[Forget] = field(name="forgets")


class Rename(_Request, frozen=True, tag="Rename"):
    old_name: str = field(name="old")
    new_name: str = field(name="new")


class ListSpeakers(_Request, frozen=True, tag="ListPeople"):
    pass


class ListRecordings(_Request, frozen=True, tag="ListRecordings"):
    """The response is a `RecordingList`, or its `ids_by_name` alone if either side is older."""

    with_directory_id: bool = field(name="with_directory_id", default=False)


class RecordingList(Struct, frozen=True, array_like=True):
    ids_by_name: dict[str, list[RecordingId]]
    directory_id: str


class FetchRecording(_Request, frozen=True, tag="Collect"):
    """The audio is encrypted to `public_key`, so that no other device can read it."""

    name: str = field(name="name")
    recording_id: str = field(name="recording")
    public_key: Annotated[bytes, Meta(min_length=32, max_length=32)] = field(name="public_key")


type Request = (
    Install | Rollback | Forget | CatchUp | Rename | ListSpeakers | ListRecordings | FetchRecording
)


class Command(Struct, frozen=True):
    id: str = field(name="id")  # the same in every retransmission
    device: str = field(name="device")
    challenge: str = field(name="challenge")
    request: Request = field(name="order")
    # How many bytes of the response the workstation has received.
    response_offset: Annotated[int, Meta(ge=0)] = field(name="answered", default=0)


class Fragment(Struct, frozen=True):
    command_id: str = field(name="command")
    offset: int = field(name="offset")
    data: bytes = field(name="data")


class Result(Struct, frozen=True):
    """How a request ended. Programs branch on `code` alone."""

    message: str = field(name="message", default="")
    hint: str = field(name="hint", default="")
    code: str = field(name="code", default="ok")

    @classmethod
    def from_error(cls, error: Exception) -> Self:
        details = get_error_details(error)
        return cls(details.message, details.hint, details.code)

    @classmethod
    def from_unknown_name(cls, name: str) -> Self:
        return cls(f"{name} {_NOT_ENROLLED_SUFFIX}", code=SPEAKER_NOT_FOUND)

    def __str__(self) -> str:
        return str(ErrorDetails(self.code, self.message, self.hint))


type State = Literal["stale", "receiving", "working", "done", "failed"]


class Progress(Struct, frozen=True):
    command_id: str = field(name="command")
    state: State = field(name="state")
    challenge: str = field(name="challenge")
    # The bundle bytes received so far or, once the request has ended, where `response` starts.
    offset: int = field(name="received", default=0)
    legacy_text: str = field(name="text", default="")  # `str(result)`, for versions without it
    response: bytes = field(name="answer", default=b"")  # one part of it
    response_size: int = field(name="answer_size", default=0)
    result: Result | None = field(name="result", default=None)  # if "done" or "failed"


class Reply(Struct, frozen=True, omit_defaults=True):
    """An error is sent unencrypted, since the sender may lack the key. It must contain no name."""

    encrypted_progress: bytes | None = field(name="progress", default=None)
    legacy_error: str | None = field(name="refused", default=None)  # `str(error)`, likewise
    rejected_digest: str | None = field(name="about", default=None)
    error: Result | None = field(name="error", default=None)

    @classmethod
    def from_error(
        cls,
        error: Result,
        *,
        rejected_digest: str | None = None,
        encrypted_progress: bytes | None = None,
    ) -> Self:
        return cls(encrypted_progress, str(error), rejected_digest, error)


def decode_reply(payload: bytes) -> Reply:
    """Decode `payload`, and derive `error` if the device's version sends only text."""
    reply = msgspec.json.decode(payload, type=Reply)
    if reply.error or not reply.legacy_error:
        return reply
    return replace(reply, error=Result(reply.legacy_error, code="remote_error"))


def decode_progress(plaintext: bytes) -> Progress:
    """Decode `plaintext`, and derive `result` if the device's version sends only text."""
    progress = codec.decode(plaintext, Progress)
    if progress.result or progress.state not in ("done", "failed"):
        return progress
    code = "ok" if progress.state == "done" else "remote_error"
    if progress.legacy_text.endswith(_NOT_ENROLLED_SUFFIX):
        code = SPEAKER_NOT_FOUND
    return replace(progress, result=Result(progress.legacy_text, code=code))


def validate_push_size(size: int) -> None:
    if size > MAX_PUSH_BYTES:
        raise EdgeidError(
            f"the bundle has {size} bytes, over the push limit of {MAX_PUSH_BYTES // 10**6} MB",
            hint="use `edgeid bundle install` on each device",
            code="limit_exceeded",
        )


def compute_digest(payload: bytes) -> str:
    return hashlib.sha256(payload).hexdigest()[:16]
