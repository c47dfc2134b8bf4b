"""Supplies a calibration for a system of format 1 or 2, which had no PLDA.

The built-in models of those formats have fitted ones. Any other system gets a cautious one, since
its training data is not at hand.
"""

from pathlib import Path

import numpy as np

from edgeid.bundle import schema
from edgeid.bundle.shapes import validate_backend
from edgeid.scoring.comparison import TYPICAL_PLDA
from edgeid.scoring.features import TYPICAL_WEIGHTS
from edgeid.serialization import codec

# One file per embedding space id. `tools/calibrate_released_model.py` writes them.
RELEASED_DIRECTORY = Path(__file__).with_name("released")

_MIN_CONFIDENCE, _EARLY_CONFIDENCE = 0.9, 0.97
_RIDGE = 4  # relative to the cohort's mean variance, so that only the dominant axes shrink
_PLDA = TYPICAL_PLDA._replace(scale=20.0, boundary=0.25)
# A system is weaker than the built-in ones if its stored LLR for two chunks of 2 s rises more
# slowly with their cosine, or crosses zero later.
_TYPICAL_SLOPE, _TYPICAL_CROSSOVER = 14, 0.3
_STORED_FEATURES = {"one": 1, "brevity": 0.5, "novelty": 0.2}


def find_released_calibration(embedding_space_id: str) -> schema.Calibration | None:
    paths = (path for path in RELEASED_DIRECTORY.iterdir() if path.stem == embedding_space_id)
    return next((codec.decode(path.read_bytes(), schema.Calibration) for path in paths), None)


def derive_calibration(backend: schema.Backend, weights: dict[str, float]) -> schema.Calibration:
    """Derive the projection from the cohort, and the rest from the stored continuity `weights`."""
    validate_backend(backend)
    cohort = backend.cohort.astype(np.float32)
    variances, axes = np.linalg.eigh(np.atleast_2d(np.cov(cohort.T)))
    matrix = axes / np.sqrt(variances / max(variances.mean(), 1e-9) + _RIDGE)

    slope = max(1, weights.get("score", 0) + weights.get("score_brevity", 0) / 2)
    crossover = -sum(weights.get(key, 0) * value for key, value in _STORED_FEATURES.items()) / slope
    plda = _PLDA._replace(
        scale=_PLDA.scale * min(1, slope / _TYPICAL_SLOPE),
        boundary=_PLDA.boundary * max(1, crossover / _TYPICAL_CROSSOVER),
    )
    return schema.Calibration(
        schema.Projection(cohort.mean(axis=0), matrix.astype(np.float16)),
        schema.Plda(*plda),
        TYPICAL_WEIGHTS,
        _MIN_CONFIDENCE,
        _EARLY_CONFIDENCE,
    )
