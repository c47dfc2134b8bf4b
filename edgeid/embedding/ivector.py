"""I-vector extraction: the estimate of w in the supervector model m + T w.

    w = (I + Σ_c N_c T_c' Σ_c⁻¹ T_c)⁻¹ Σ_c T_c' Σ_c⁻¹ F_c

That is the usual PPCA space. Lei and Yang's PCA space has no prior, and so no I.
Both per-Gaussian terms are precomputed, so a chunk costs two matrix-vector products and one solve.
"""

from functools import cache, cached_property
from typing import ClassVar, Literal

import numpy as np
from msgspec import Struct

from edgeid.dsp.arrays import Array
from edgeid.dsp.chunk import Chunk
from edgeid.dsp.features import FeatureSettings, compute_features
from edgeid.embedding.embedder import Embedding, get_preview_statistics
from edgeid.embedding.gmm import BaumWelchStatistics, Gmm, compute_baum_welch_statistics

_SOLVER_TOLERANCE = 1e-3  # relative; the precision of T, which is stored as float16
_PCA_DAMPING = 0.02

SubspaceKind = Literal["ppca", "pca"]


def pack_triangles(matrices: Array) -> Array:
    """Return the lower triangles of (..., n, n) `matrices` as (..., n (n + 1) / 2)."""
    return matrices[..., _build_triangle_mask(matrices.shape[-1])]


def unpack_triangles(triangles: Array, size: int) -> Array:
    """Return the (..., size, size) symmetric matrices whose packed form is `triangles`."""
    return triangles.take(_build_packed_indices(size), axis=-1, mode="wrap")  # no bounds checks


@cache
def _build_triangle_mask(size: int) -> Array:
    return np.tri(size, dtype=bool)


@cache
def _build_packed_indices(size: int) -> Array:
    indices = np.empty((size, size), np.intp)
    rows, columns = np.nonzero(_build_triangle_mask(size))
    indices[rows, columns] = indices[columns, rows] = np.arange(len(rows))
    return indices


class UbmModel(Struct, frozen=True):
    """The UBM that aligns frames, with each Gaussian's mean and covariance over all features."""

    features: FeatureSettings
    ubm: Gmm
    posterior_scale: float
    means: Array  # (C, D)
    whiteners: Array  # (C, packed D) lower triangles L_c with Σ_c⁻¹ = L_c' L_c, float16

    def unpack_whitener(self, gaussian_index: int) -> Array:
        symmetric = unpack_triangles(self.whiteners[gaussian_index], self.features.size)
        return np.tril(symmetric).astype(np.float32)

    def compute_statistics(self, speech_features: Array) -> BaumWelchStatistics:
        """Return the statistics of (frames, D) `speech_features`."""
        posteriors = self.ubm.compute_posteriors(speech_features, self.posterior_scale)
        return compute_baum_welch_statistics(speech_features, posteriors, self.means)


class TotalVariabilityModel(Struct, frozen=True):
    kind: SubspaceKind
    variability: Array  # (C, D, R) the total variability matrix, whitened: L_c T_c, float16

    def regularize_precisions(self, precisions: Array) -> None:
        """Add to the diagonals of flattened (..., R R) `precisions` in place, to condition them.

        A short chunk occupies few Gaussians, which leaves some directions almost unobserved. For
        PCA the damping is proportional, so unlike a prior it does not depend on the duration.
        """
        diagonals = precisions[..., :: self.variability.shape[2] + 1]
        diagonals += 1 if self.kind == "ppca" else _PCA_DAMPING * diagonals + 1e-6


class IvectorEmbedder(Struct, frozen=True, dict=True):
    ubm_model: UbmModel
    subspaces: list[TotalVariabilityModel]  # two for score fusion

    name: ClassVar[str] = "ivector"
    max_chunk_seconds: ClassVar[float] = 0  # the back end was fitted on single chunks

    def load_model(self) -> None:
        _ = self._terms

    def embed_chunk(self, chunk: Chunk) -> Embedding:
        """Return the concatenation of each subspace's (R,) i-vector."""
        counts, offsets = statistics = self._accumulate_statistics(chunk)
        ivectors = []
        for subspace, (loadings, precisions) in zip(self.subspaces, self._terms, strict=True):
            precision = unpack_triangles(counts @ precisions, loadings.shape[1])
            subspace.regularize_precisions(precision.ravel())
            ivectors.append(_solve_linear_system(precision, offsets.ravel() @ loadings))
        return Embedding(np.concatenate(ivectors), statistics)

    def _accumulate_statistics(self, chunk: Chunk) -> BaumWelchStatistics:
        speech_features = compute_features(chunk.frames, chunk.is_speech, self.ubm_model.features)
        prefix: BaumWelchStatistics | None = get_preview_statistics(self, chunk)
        if not (chunk.preview and prefix):
            return self.ubm_model.compute_statistics(speech_features)
        prefix_length = np.count_nonzero(chunk.preview.is_speech)
        suffix = self.ubm_model.compute_statistics(speech_features[prefix_length:])
        return BaumWelchStatistics(prefix.counts + suffix.counts, prefix.offsets + suffix.offsets)

    @cached_property
    def _terms(self) -> list[tuple[Array, Array]]:
        return [
            _precompute_terms(subspace.variability, self.ubm_model) for subspace in self.subspaces
        ]


def _precompute_terms(variability: Array, ubm_model: UbmModel) -> tuple[Array, Array]:
    """Return Σ_c⁻¹ T_c as (C D, R), and T_c' Σ_c⁻¹ T_c as (C, packed R)."""
    gaussian_count, feature_size, rank = variability.shape
    # Every chunk reads both in full. One allocation is large enough to get huge pages.
    buffer = np.empty(variability.size + gaussian_count * rank * (rank + 1) // 2, np.float32)
    loadings = buffer[: variability.size].reshape(gaussian_count, feature_size, rank)
    precisions = buffer[variability.size :].reshape(gaussian_count, -1)
    for index, stored_block in enumerate(variability):  # one at a time keeps peak memory low
        block = stored_block.astype(np.float32)
        loadings[index] = ubm_model.unpack_whitener(index).T @ block
        precisions[index] = pack_triangles(block.T @ block)
    return loadings.reshape(-1, rank), precisions


def _solve_linear_system(precision: Array, target: Array) -> Array:
    """Solve `precision` @ x = `target` by conjugate gradients with a Jacobi preconditioner.

    The trainer rotates T so that `precision` is nearly diagonal. About seven iterations then match
    a factorization, in a quarter of its time.
    """
    preconditioner = 1 / precision.diagonal()
    solution, residual = np.zeros(len(target), target.dtype), target.copy()
    direction = preconditioner * residual
    error = initial_error = float(residual.dot(direction))  # `dot` has half the overhead of `@`
    for _ in range(len(target)):
        if error <= _SOLVER_TOLERANCE**2 * initial_error:
            break
        product = precision.dot(direction)
        step = error / float(direction.dot(product))
        solution += step * direction
        residual -= step * product
        preconditioned = preconditioner * residual
        previous_error, error = error, float(residual.dot(preconditioned))
        direction *= error / previous_error
        direction += preconditioned
    return solution
