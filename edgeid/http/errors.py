"""Error replies for the page, whose user has buttons but no shell."""

import errno

import msgspec
from msgspec import Struct
from starlette.responses import Response

from edgeid.errors import EdgeidError

_STORAGE_ERRORS = {
    errno.ENOSPC: ("the device's storage is full", "free some space"),
    errno.EROFS: ("the device's storage is read-only", "check its SD card"),
    errno.ENOENT: ("a file is missing from the device's storage", "restore a backup"),
    errno.EACCES: ("edgeid has no permission for a file in its storage", "check the file's owner"),
}
_OTHER_STORAGE_ERROR = ("the device's storage failed", "check its SD card")


class WebError(Struct, frozen=True):
    code: str
    message: str
    hint: str

    def to_response(self, status_code: int) -> Response:
        return Response(msgspec.json.encode(self), status_code, media_type="application/json")


def create_web_error(error: EdgeidError | OSError) -> WebError:
    """Convert `error`, omitting the path and the errno of an OSError."""
    if isinstance(error, OSError):
        message, hint = _STORAGE_ERRORS.get(error.errno or 0, _OTHER_STORAGE_ERROR)
        return WebError("storage_failed", message, hint)
    return WebError(error.code, error.message, error.hint)
