"""Converts arrays of any sample rate, dtype and channel count to mono float32 at `SAMPLE_RATE`."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import count

import numpy as np

from edgeid.dsp.arrays import Array
from edgeid.dsp.mixdown import downmix_blocks
from edgeid.dsp.resample import resample_blocks
from edgeid.errors import EdgeidError

MIN_RATE, MAX_RATE = 8_000, 384_000
MAX_CHANNELS = 64
MAX_FLOAT_AMPLITUDE = 1e6  # float audio may exceed full scale, but beyond this it is corrupt


def create_decoding_error(source_name: str, cause: str) -> EdgeidError:
    return EdgeidError(
        f"{source_name} cannot be read as audio ({cause})",
        hint="copy it again, or use a format such as WAV, FLAC, MP3 or M4A",
        code="decoding_failed",
    )


def convert_blocks(blocks: Iterable[Array], rate: int, source_name: str) -> Iterator[Array]:
    """Convert `blocks` of shape (samples,) or (samples, channels), floats or signed integers."""
    float_blocks = (_convert_to_float32(block, source_name) for block in blocks)
    return _downmix_and_resample(float_blocks, rate, source_name)


class BlockConverter:
    """The push form of `convert_blocks`. It stays usable after it rejects a block."""

    def __init__(self, rate: int, source_name: str) -> None:
        self._source_name = source_name
        self._pending_blocks: deque[Array] = deque()
        input_blocks = (self._pending_blocks.popleft() for _ in count())
        self._output_blocks = _downmix_and_resample(input_blocks, rate, source_name)

    def __call__(self, block: Array) -> Iterator[Array]:
        block = _convert_to_float32(block, self._source_name)
        # The empty block is a sentinel: it is consumed only once all of `block` has been output.
        self._pending_blocks += block, block[:0]
        while self._pending_blocks:
            yield next(self._output_blocks)


def validate_channel_count(channel_count: int, source_name: str) -> None:
    if channel_count > MAX_CHANNELS:
        raise EdgeidError(
            f"{source_name} has {channel_count} channels, and the limit is {MAX_CHANNELS}",
            hint="export only the channels that contain speech",
            code="invalid_audio",
        )


def _downmix_and_resample(blocks: Iterable[Array], rate: int, source_name: str) -> Iterator[Array]:
    if (
        not isinstance(rate, int | float | np.number)
        or not MIN_RATE <= rate <= MAX_RATE
        or rate % 1
    ):
        raise EdgeidError(
            f"{source_name}: sample rate must be an integer from {MIN_RATE} to {MAX_RATE} Hz, "
            f"got {rate!r} Hz",
            hint="correct the rate, or resample the audio",
            code="invalid_audio",
        )
    return resample_blocks(downmix_blocks(blocks, int(rate)), int(rate))


def _convert_to_float32(samples: Array, source_name: str) -> Array:
    """Return a (samples, channels) float32 copy of `samples`, with full scale at 1."""
    block = samples[:, None] if samples.ndim == 1 else samples
    if block.ndim != 2 or not 0 < block.shape[1] <= MAX_CHANNELS or block.dtype.kind not in "fi":
        raise EdgeidError(
            f"{source_name}: expected floats or signed integers in 1 to {MAX_CHANNELS} channels, "
            f"got {samples.dtype} of shape {samples.shape}",
            hint="use the shape (samples,) or (samples, channels)",
            code="invalid_audio",
        )
    if block.dtype.kind == "f":
        full_scale = 1
        if not (peak := float(np.abs(block).max(initial=0))) < MAX_FLOAT_AMPLITUDE:
            raise EdgeidError(
                f"{source_name} contains NaN, infinite or out-of-range samples (peak {peak:g})",
                hint="export the audio again",
                code="invalid_audio",
            )
    elif block.dtype.itemsize < 8:
        full_scale = -np.iinfo(block.dtype).min
    else:  # no audio format has 64-bit integers, so these came from Python ints
        full_scale = 2**15
        if (peak := np.abs(block).max(initial=0)) > full_scale:
            raise EdgeidError(
                f"{source_name}: Python integer samples must fit in 16 bits, got a peak of {peak}",
                hint="pass 32-bit samples as a numpy int32 array",
                code="invalid_audio",
            )
    # Always copy, because callers reuse their buffers.
    float_block: Array = np.multiply(block, 1 / full_scale, dtype=np.float32)
    return float_block
