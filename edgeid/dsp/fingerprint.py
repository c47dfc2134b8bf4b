"""The audio fingerprint of Haitsma and Kalker, which detects duplicate audio at any offset.

Each frame has a 32-bit hash: the signs of the changes in spectral slope. Speech cannot be
reconstructed from the hashes, and they are independent of the model, so they survive an upgrade.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from edgeid.dsp import SAMPLE_RATE
from edgeid.dsp.arrays import Array

# The overlap is large enough that the hashes hardly depend on the frame alignment.
_WINDOW_SAMPLES, _HOP_SAMPLES, _LAG_FRAMES = 2048, 512, 4
_BAND_EDGE_BINS = np.rint(np.geomspace(250, 3400, 34) * _WINDOW_SAMPLES / SAMPLE_RATE).astype(int)
_BLOCK_FRAMES = 24
BLOCK_SAMPLES = _BLOCK_FRAMES * _HOP_SAMPLES
_MAX_BIT_ERROR_RATE = 0.22  # unrelated audio has a rate of about 0.5
_BATCH_FRAMES = 512  # bounds memory use


def compute_fingerprint(samples: Array) -> bytes:
    if len(samples) < _WINDOW_SAMPLES + _LAG_FRAMES * _HOP_SAMPLES:
        return b""
    windows = sliding_window_view(samples, _WINDOW_SAMPLES)[::_HOP_SAMPLES]
    batches = np.array_split(windows, len(windows) // _BATCH_FRAMES + 1)
    slopes = np.diff(np.concatenate(list(map(_compute_band_energies, batches))))
    return np.packbits(slopes[_LAG_FRAMES:] > slopes[:-_LAG_FRAMES]).tobytes()


def find_repeated_blocks(query: bytes, reference: bytes) -> Array:
    """Return (blocks,) bool: whether each BLOCK_SAMPLES of `query` also occurs in `reference`."""
    hashes, reference_hashes = (
        np.frombuffer(data, "<u4", len(data) // 4) for data in (query, reference)
    )
    block_size = min(_BLOCK_FRAMES, len(hashes))
    starts = np.minimum(np.arange(0, len(hashes), _BLOCK_FRAMES), len(hashes) - block_size)
    blocks = (hashes[start : start + block_size] for start in starts)
    return np.array([_has_match(block, reference_hashes) for block in blocks], bool)


def _compute_band_energies(windows: Array) -> Array:
    taper = np.hanning(_WINDOW_SAMPLES).astype(np.float32)
    spectra = np.fft.rfft(windows * taper)[:, : _BAND_EDGE_BINS[-1]]
    energies: Array = np.add.reduceat(np.abs(spectra) ** 2, _BAND_EDGE_BINS[:-1], axis=1)
    return energies


def _has_match(block: Array, reference_hashes: Array) -> bool:
    offset_count = len(reference_hashes) - len(block) + 1
    is_silent = np.count_nonzero(block) < 0.75 * len(block)  # digital silence always hashes to 0
    if offset_count < 1 or is_silent:
        return False
    bit_errors = np.zeros(offset_count, np.uint16)
    for index, frame_hash in enumerate(block):
        bit_errors += np.bitwise_count(reference_hashes[index : index + offset_count] ^ frame_hash)
    return bool(bit_errors.min() < _MAX_BIT_ERROR_RATE * 32 * len(block))
