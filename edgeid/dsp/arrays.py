"""The array type. Arrays are float32 unless the comment that gives their shape says otherwise."""

from typing import Any

import numpy as np

Array = np.ndarray[Any, np.dtype[Any]]


def l2_normalize(vectors: Array) -> Array:
    """Scale `vectors` to unit L2 norm along the last axis. A zero vector stays zero."""
    normalized: Array = vectors / np.sqrt(np.vecdot(vectors, vectors, keepdims=True) + 1e-24)
    return normalized


def apply_relu(activations: Array) -> None:
    """Rectify `activations` in place. A scalar zero would take a loop that is 3 times slower."""
    np.maximum(activations, np.zeros(activations.shape, activations.dtype), out=activations)
