"""Tells raw PCM from an encoded file. It loads PyAV only if the bytes do not resemble sound."""

from importlib.util import find_spec

import numpy as np

from edgeid.errors import EdgeidError

PREFIX_BYTES = 16_384  # FFmpeg requires seven MP3 frames, of up to 1,441 bytes each
_WAVEFORM_BYTES = 256  # 8 ms at 16 kHz
# Read as 16-bit samples, text and compressed data step by more than this. Sound does only near
# full scale.
_MAX_WAVEFORM_STEP = 12_000


def require_decoder(source_name: str) -> None:
    if not find_spec("av"):
        raise EdgeidError(
            f"decoding {source_name} requires PyAV, which is not installed and has no ARMv6 build",
            hint="use the microphone, or read the file on another machine and push a bundle",
            code="decoder_unavailable",
        )


def get_prefix_size(prefix: bytes) -> int:
    """Return how many bytes `is_encoded` requires of an input that starts with `prefix`."""
    return _WAVEFORM_BYTES if _is_waveform(prefix) else PREFIX_BYTES


def is_encoded(prefix: bytes, source_name: str) -> bool:
    if _is_waveform(prefix):
        return False
    require_decoder(source_name)
    from edgeid.audio.containers import is_container

    return is_container(prefix)


def _is_waveform(prefix: bytes) -> bool:
    samples = np.trim_zeros(np.frombuffer(prefix, "<i2", len(prefix) // 2), "f")
    steps = np.diff(samples[: _WAVEFORM_BYTES // 2].astype(np.int32))
    return bool(np.abs(steps).max(initial=0) <= _MAX_WAVEFORM_STEP)
