"""The back end: projects embeddings to unit vectors, and scores pairs of them."""

from functools import cached_property

import numpy as np
from msgspec import Struct
from msgspec.structs import replace

from edgeid.dsp.arrays import Array, l2_normalize
from edgeid.scoring.normalization import Moments, Normalization, normalize_scores


class Projection(Struct, frozen=True, dict=True):
    mean: Array  # (R,)
    matrix: Array  # (R, K) the whole compensation chain, such as LDA then WCCN, float16
    # Score fusion, as (split index, first weight). The columns on each side of the index are
    # normalized separately, so the cosine of two outputs is the weighted sum of the parts' cosines.
    fused: tuple[int, float] | None = None

    @classmethod
    def create_identity(cls, size: int) -> "Projection":
        return cls(np.zeros(size, np.float32), np.eye(size, dtype=np.float16))

    @cached_property
    def _blocks(self) -> list[tuple[slice, Array]]:
        """Each part's nonzero rows and their values. A fused matrix is block diagonal."""
        blocks = []
        for columns in self.part_slices:
            indices = np.flatnonzero(self.matrix[:, columns].any(axis=1))
            rows = slice(indices[0], indices[-1] + 1)
            blocks.append((rows, self.matrix[rows, columns].astype(np.float32)))
        return blocks

    @property
    def part_slices(self) -> list[slice]:
        """The output columns of each fused part."""
        return [slice(self.fused[0]), slice(self.fused[0], None)] if self.fused else [slice(None)]

    def __call__(self, embeddings: Array) -> Array:
        """Return (..., K) unit vectors for (..., R) `embeddings`."""
        centered = embeddings - self.mean
        parts = [l2_normalize(centered[..., rows] @ block) for rows, block in self._blocks]
        if self.fused is None:
            return parts[0]
        weight = self.fused[1]
        return np.concatenate((parts[0] * weight**0.5, parts[1] * (1 - weight) ** 0.5), axis=-1)


class Backend(Struct, frozen=True, dict=True):
    projection: Projection
    cohort: Array  # (speakers, K) training speakers, used as nontargets, float16
    adaptive_top_k: int  # the number of highest cohort scores that AS-norm uses
    normalization: Normalization = "adaptive"
    # For the scores shown to users, if different. T-norm ranks enrolled speakers better, and
    # AS-norm rejects unknown speakers better.
    reported_normalization: Normalization | None = None

    @cached_property
    def reporting_backend(self) -> "Backend":
        backend = replace(self, normalization=self.reported_normalization or self.normalization)
        vars(backend)["_cohort_columns"] = self._cohort_columns  # shares the cached copy
        return backend

    @property
    def size(self) -> int:
        return int(self.projection.matrix.shape[1])

    @cached_property
    def _cohort_columns(self) -> Array:
        return self.cohort.T.astype(np.float32)

    @cached_property
    def _within_cohort_moments(self) -> Moments:
        cosines = self._cohort_columns.T @ self._cohort_columns
        is_off_diagonal = ~np.eye(len(cosines), dtype=bool)
        return Moments.from_scores(cosines[is_off_diagonal].reshape(len(cosines), -1))

    def compute_cohort_moments(self, vectors: Array, *, is_test: bool) -> Moments:
        """Return the moments of the cohort scores of (V, K) unit `vectors`."""
        cosines = vectors @ self._cohort_columns
        if self.normalization == "adaptive":
            cosines = np.partition(cosines, -self.adaptive_top_k)[:, -self.adaptive_top_k :]
        elif self.normalization == "zt" and is_test:
            cosines = self._within_cohort_moments.standardize_columns(cosines)
        return Moments.from_scores(cosines)

    def compute_scores(
        self, tests: Array, enrollments: Array, enrollment_moments: Moments | None = None
    ) -> Array:
        """Return (tests, enrollments) normalized cosines. Each depends only on its own pair."""
        if enrollment_moments is None:
            enrollment_moments = self.compute_cohort_moments(enrollments, is_test=False)
        test_moments = self.compute_cohort_moments(tests, is_test=True)
        cosines = tests @ enrollments.T
        return normalize_scores(cosines, self.normalization, test_moments, enrollment_moments)
