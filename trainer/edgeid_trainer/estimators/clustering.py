"""Centroid initialization: random, LBG, or LBG followed by fuzzy c-means."""

import numpy as np
from numpy.random import Generator

from edgeid.dsp.arrays import Array
from edgeid_trainer.recipe import UbmInitialization

_LLOYD_ITERATIONS = 4
_FUZZY_ITERATIONS = 3
# In tens of dimensions distances concentrate, and the usual value of 2 would collapse every
# centroid to the global mean.
_FUZZINESS = 1.1


def initialize_centroids(
    points: Array, centroid_count: int, method: UbmInitialization, rng: Generator
) -> Array:
    if method == "random":
        random_points: Array = rng.choice(points, centroid_count, replace=False)
        return random_points
    centroids = fit_lbg_codebook(points, centroid_count, rng)
    for _ in range(_FUZZY_ITERATIONS if method == "lbg-fuzzy" else 0):
        weights = compute_fuzzy_memberships(points, centroids) ** _FUZZINESS
        centroids = _compute_centroids(points, weights)
    return centroids


def fit_lbg_codebook(points: Array, centroid_count: int, rng: Generator) -> Array:
    """Run Linde-Buzo-Gray: split the largest clusters, refine by Lloyd's algorithm, and repeat."""
    centroids: Array = points.mean(axis=0, keepdims=True)
    while len(centroids) < centroid_count:
        cluster_sizes = compute_hard_memberships(points, centroids).sum(axis=0)
        split_indices = np.argsort(-cluster_sizes)[: centroid_count - len(centroids)]
        noise = rng.standard_normal(centroids[split_indices].shape, np.float32)
        perturbations = 0.05 * points.std() * noise
        centroids = np.vstack((centroids, centroids[split_indices] + perturbations))
        centroids[split_indices] -= perturbations
        for _ in range(_LLOYD_ITERATIONS):
            centroids = _compute_centroids(points, compute_hard_memberships(points, centroids))
    return centroids


def compute_hard_memberships(points: Array, centroids: Array) -> Array:
    """Return a (points, centroids) one-hot encoding of each point's nearest centroid."""
    nearest_indices = compute_squared_distances(points, centroids).argmin(axis=1)
    one_hot: Array = np.eye(len(centroids), dtype=np.float32)[nearest_indices]
    return one_hot


def compute_fuzzy_memberships(points: Array, centroids: Array) -> Array:
    """Return (points, centroids) weights, with rows that sum to 1."""
    weights = compute_squared_distances(points, centroids)
    np.maximum(weights, 1e-6, out=weights)
    np.divide(weights.min(axis=1, keepdims=True), weights, out=weights)
    np.maximum(weights, 0.01, out=weights)
    weights **= 1 / (_FUZZINESS - 1)
    weights /= weights.sum(axis=1, keepdims=True)
    return weights


def compute_squared_distances(points: Array, centroids: Array) -> Array:
    distances: Array = points @ (-2 * centroids.T)
    distances += (centroids**2).sum(axis=1)
    distances += (points**2).sum(axis=1, keepdims=True)
    return distances


def _compute_centroids(points: Array, weights: Array) -> Array:
    centroids: Array = weights.T @ points / (weights.sum(axis=0)[:, None] + 1e-3)
    return centroids
