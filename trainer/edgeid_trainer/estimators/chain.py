"""Channel compensation: LDA, PCA, WCCN and NAP, composed in any order into one matrix.

Each step is a function of the between-speaker and within-speaker covariances of its input.
"""

import numpy as np
from scipy.linalg import eigh

from edgeid.dsp.arrays import Array
from edgeid_trainer.recipe import BackendRecipe

# Two fused subspaces are nearly collinear. Shrinkage bounds the gain on their difference.
_SHRINKAGE = 1e-3


def fit_chain_matrix(
    between: Array, within: Array, speaker_count: int, recipe: BackendRecipe
) -> Array:
    """Return the (R, K) product of the steps in `recipe.chain`."""
    matrix = np.eye(len(within))
    within = within + _SHRINKAGE * within.diagonal().mean() * matrix
    for step in recipe.chain:
        step_between, step_within = matrix.T @ between @ matrix, matrix.T @ within @ matrix
        match step:
            case "lda":
                # S speaker means span S - 1 dimensions; any further ones would be arbitrary.
                dimensions = min(recipe.dimensions, speaker_count - 1)
                matrix = matrix @ fit_lda(step_between, step_within, dimensions)
            case "pca":
                matrix = matrix @ fit_pca(step_between + step_within, recipe.dimensions)
            case "wccn":
                matrix = matrix @ fit_wccn(step_within)
            case "nap":
                matrix = matrix @ fit_nap(step_within, recipe.nuisance)
    between_variances, within_variances = (
        np.diag(matrix.T @ covariance @ matrix).clip(0) for covariance in (between, within)
    )
    between_fractions = between_variances / (between_variances + within_variances)
    weighted_matrix: Array = matrix * between_fractions**recipe.emphasis
    return weighted_matrix


def fit_lda(between: Array, within: Array, dimensions: int) -> Array:
    """Return unit-length directions, by descending ratio of `between` to `within` variance."""
    eigenvectors = eigh(between, within)[1][:, ::-1][:, :dimensions]
    directions: Array = eigenvectors / np.linalg.norm(eigenvectors, axis=0)
    return directions


def fit_pca(covariance: Array, dimensions: int) -> Array:
    return np.linalg.eigh(covariance)[1][:, ::-1][:, :dimensions]


def fit_wccn(within: Array) -> Array:
    """Return B such that B B' = W⁻¹."""
    return np.linalg.cholesky(np.linalg.inv(within))


def fit_nap(within: Array, nuisance_fraction: float) -> Array:
    """Return a basis of the range of I - R R'. It gives the same cosines, and WCCN can follow."""
    return np.linalg.eigh(within)[1][:, : len(within) - round(nuisance_fraction * len(within))]
