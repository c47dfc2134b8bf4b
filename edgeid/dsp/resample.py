"""Resamples a stream to SAMPLE_RATE."""

from collections.abc import Callable, Iterable, Iterator

import numpy as np

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array


def resample_blocks(blocks: Iterable[Array], rate: int) -> Iterator[Array]:
    if rate == SAMPLE_RATE:
        yield from blocks
        return
    import soxr

    stream = soxr.ResampleStream(rate, SAMPLE_RATE, 1, quality="MQ")  # MQ is accurate to 16 bits
    postprocess: Callable[[Array], Array] = (
        _quantize_samples if rate < SAMPLE_RATE else lambda block: block
    )
    for block in blocks:
        yield postprocess(stream.resample_chunk(block))
    yield postprocess(stream.resample_chunk(np.empty(0, np.float32), last=True))


def _quantize_samples(samples: Array) -> Array:
    """Round to 16 bits to add a noise floor. The VAD detects no speech if a band is empty."""
    quantized: Array = np.rint(samples * 32768) / 32768
    return quantized
