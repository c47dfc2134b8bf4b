"""Resumable downloads from Hugging Face. Only this module imports huggingface_hub."""

import fcntl
import hashlib
import logging
import os
from collections.abc import Buffer, Callable
from io import BufferedWriter, FileIO
from pathlib import Path
from typing import NamedTuple, override

from edgeid.errors import EdgeidError
from edgeid.net.tls import create_client_context
from edgeid.serialization.atomic import inherit_owner

# The library buffers 10 MB by default, and a dropped connection loses whatever is buffered.
_CHUNK_BYTES = 2**16


class HubFile(NamedTuple):
    repository: str
    revision: str
    filename: str
    size_bytes: int
    sha256: str

    @property
    def url(self) -> str:
        endpoint = os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")
        return f"{endpoint}/{self.repository}/resolve/{self.revision}/{self.filename}"


def download_file(file: HubFile, partial_path: Path, on_progress: Callable[[int], None]) -> bytes:
    """Return the verified content of `file`, resuming from the bytes in `partial_path`.

    `on_progress` gets the number of bytes so far. Only an interruption leaves `partial_path`.
    """
    with _PartialFile(partial_path, on_progress) as partial:
        if partial.tell() < file.size_bytes:
            _append_remaining_bytes(file, partial)
        partial.flush()
        data = partial_path.read_bytes()
        partial_path.unlink()
    if (sha256 := hashlib.sha256(data).hexdigest()) != file.sha256:
        raise EdgeidError(
            f"the download has SHA-256 {sha256[:12]}..., expected {file.sha256[:12]}...",
            hint="try again",
            code="checksum_mismatch",
        )
    return data


class _PartialFile(BufferedWriter):
    """Appends under an exclusive lock, and reports its size after each write."""

    def __init__(self, path: Path, on_progress: Callable[[int], None]) -> None:
        super().__init__(FileIO(path, "a", opener=lambda name, flags: os.open(name, flags, 0o600)))
        self._on_progress = on_progress
        inherit_owner(self.fileno(), path.parent)
        try:
            fcntl.flock(self, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            self.close()
            raise EdgeidError(
                "another process is downloading this file", hint="wait for it", code="busy"
            ) from None

    @override
    def write(self, data: Buffer, /) -> int:
        byte_count = super().write(data)
        self._on_progress(self.tell())
        return byte_count


def _append_remaining_bytes(file: HubFile, partial: _PartialFile) -> None:
    import httpx2
    from huggingface_hub import constants, set_client_factory
    from huggingface_hub.file_download import http_get
    from huggingface_hub.utils.tqdm import disable_progress_bars

    logging.getLogger("huggingface_hub").setLevel(logging.ERROR)  # it warns of each retry
    constants.DOWNLOAD_CHUNK_SIZE = _CHUNK_BYTES
    set_client_factory(lambda: httpx2.Client(verify=create_client_context(), follow_redirects=True))
    try:
        # Unlike hf_hub_download, http_get resumes across runs, and sends no token or telemetry.
        with disable_progress_bars():
            http_get(file.url, partial, resume_size=partial.tell(), expected_size=file.size_bytes)
    except (httpx2.HTTPError, httpx2.InvalidURL, ImportError, ValueError) as error:
        response = getattr(error, "response", None)
        cause = f"HTTP {response.status_code}" if response else str(error) or type(error).__name__
        raise EdgeidError(
            f"the download failed ({cause})", hint="try again to resume", code="download_failed"
        ) from None
    except OSError as error:
        if error.errno is not None:  # otherwise the size is wrong, which the checksum reports
            raise
