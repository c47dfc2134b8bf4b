"""Validation of stored array shapes. Every function raises ValueError.

Shapes are validated before any computation. Otherwise a small file could expand to gigabytes,
through broadcasting or through the matrices that are derived on load.
"""

from collections.abc import Sequence

import numpy as np

from edgeid.bundle import schema
from edgeid.dsp.arrays import Array
from edgeid.dsp.vad import INPUT_SIZE
from edgeid.serialization.codec import PackedArray

MAX_SUBSPACE_BYTES = 1_000_000_000
MAX_COHORT_SIZE = 5000
_DIMENSIONS, _COHORT_SIZES = range(1, 2049), range(2, MAX_COHORT_SIZE + 1)
_TAP_COUNTS, _SPECTRAL_CHANNELS = range(1, 6, 2), range(1, 257)


def estimate_subspace_bytes(gaussian_count: int, feature_size: int, rank: int) -> int:
    """Return the memory that one total variability model uses once it is loaded."""
    return 4 * gaussian_count * rank * (feature_size + (rank + 1) // 2)


def validate_speakers(speakers: Sequence[schema.Speaker], sizes: dict[str, int]) -> None:
    """`sizes` has the vector size of each known embedding space."""
    for recording in (recording for speaker in speakers for recording in speaker.recordings):
        for space_key, vector in recording.vectors.items():
            _validate_shape("recording.vectors", vector, sizes.get(space_key, _DIMENSIONS))


def validate_vad(vad: schema.Vad) -> None:
    width = INPUT_SIZE
    for weights, biases in zip(vad.weights, vad.biases, strict=True):
        _, width = _validate_shape("vad.weights", weights, width, _DIMENSIONS)
        _validate_shape("vad.biases", biases, width)


def validate_ivector(embedder: schema.Ivector, feature_size: int) -> None:
    ubm_model, ubm = embedder.ubm_model, embedder.ubm_model.ubm
    gaussian_count, alignment_size = _validate_shape(
        "ubm.means", ubm.means, _DIMENSIONS, range(1, feature_size + 1)
    )
    _validate_shape("ubm.variances", ubm.variances, gaussian_count, alignment_size)
    _validate_shape("ubm.weights", ubm.weights, gaussian_count)
    _validate_shape("means", ubm_model.means, gaussian_count, feature_size)
    triangle_size = feature_size * (feature_size + 1) // 2
    _validate_shape("whiteners", ubm_model.whiteners, gaussian_count, triangle_size)
    shapes = [
        _validate_shape(
            "variability", subspace.variability, gaussian_count, feature_size, _DIMENSIONS
        )
        for subspace in embedder.subspaces
    ]
    if (
        total_bytes := sum(estimate_subspace_bytes(*shape) for shape in shapes)
    ) > MAX_SUBSPACE_BYTES:
        raise ValueError(
            f"variability requires {total_bytes} bytes of memory, "
            f"expected at most {MAX_SUBSPACE_BYTES}"
        )


def validate_network(network: schema.Network) -> None:
    _validate_layers(network.spectral, 1, _SPECTRAL_CHANNELS)
    # The self-test checks this input size, which depends on the front end.
    width = _validate_layers(network.temporal, range(1, 2**14), _DIMENSIONS)
    _validate_layers(network.attention, width, _DIMENSIONS)
    _validate_layers(network.head, 2 * width, _DIMENSIONS)


def _validate_layers(layers: Sequence[schema.Layer], input_size: int | range, sizes: range) -> int:
    """Return the output size of the last layer."""
    for layer in layers:
        *_, output_size = _validate_shape(
            "layer.weights", layer.weights, _TAP_COUNTS, _TAP_COUNTS, input_size, sizes
        )
        _validate_shape("layer.biases", layer.biases, output_size)
        input_size = output_size
    return output_size


def validate_backend(backend: schema.Backend) -> None:
    output_size = validate_projection(backend.projection, _DIMENSIONS)
    _validate_shape("cohort", backend.cohort, _COHORT_SIZES, output_size)


def validate_projection(projection: schema.Projection, input_size: int | range) -> int:
    """Return the output size."""
    input_size, output_size = _validate_shape(
        "projection.matrix", projection.matrix, input_size, _DIMENSIONS
    )
    _validate_shape("projection.mean", projection.mean, input_size)
    return output_size


def _validate_shape(
    name: str, array: Array | PackedArray, *expected_shape: int | range
) -> tuple[int, ...]:
    """Return the shape of `array`. `expected_shape` has a size or a range of sizes per axis."""
    is_valid = len(array.shape) == len(expected_shape) and all(
        size in expected if isinstance(expected, range) else size == expected
        for size, expected in zip(array.shape, expected_shape, strict=True)
    )
    if not is_valid or np.dtype(array.dtype).kind != "f":
        raise ValueError(
            f"{name}: expected a float array of shape {expected_shape}, "
            f"got {array.dtype} {array.shape}"
        )
    return tuple(array.shape)
