"""A linear map that keeps what queries can tell apart, and drops the rest.

Text queries lie far from video vectors and use other directions. Mapped by the root of the queries' second
moment, distance between videos becomes expected difference in score, which is what clustering, dimension
reduction and quantisation should all keep small.
"""

from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array

_MOST_DIMS = 1024
_SIMD_DIMS = 16
_KEPT_VARIANCE = 0.995
# Real queries stray far from any sample, so only its strongest directions, the mean above all, stand out.
_UNSEEN_WEIGHT = 20


@dataclass(frozen=True)
class Projection:
    """``(q @ for_queries) . ((v - centre) @ for_videos)`` is ``q . v`` up to a constant for each query."""

    centre: Array
    for_videos: Array
    for_queries: Array

    def videos(self, vectors: Array) -> Array:
        return (vectors - self.centre) @ self.for_videos

    def queries(self, vectors: Array) -> Array:
        return vectors @ self.for_queries


def _main_directions(spread: Array, count: int) -> Array:
    """An orthonormal basis, found by one round of subspace iteration from a random start."""
    start = np.random.default_rng(0).standard_normal((spread.shape[1], count), np.float32)
    return np.linalg.qr(spread.T @ (spread @ start))[0]


def _maps(spread: Array, queries: Array) -> tuple[Array, Array]:
    moment = (queries.T @ queries / len(queries)).astype(float)
    moment += np.eye(len(moment)) * (_UNSEEN_WEIGHT * queries.var(0).mean() + 1e-9)
    root = np.linalg.cholesky(moment)
    variances, directions = np.linalg.eigh(root.T @ (spread.T @ spread) @ root)
    needed = np.searchsorted(variances[::-1].cumsum(), _KEPT_VARIANCE * variances.sum()) + 1
    kept = directions[:, ::-1][:, : min(int(np.ceil(needed / _SIMD_DIMS)) * _SIMD_DIMS, _MOST_DIMS)]
    # A rotation spreads the variance evenly over the dimensions, which all get the same number of bits.
    turn = np.random.default_rng(0).standard_normal((kept.shape[1], kept.shape[1]))
    kept = kept @ np.linalg.qr(turn)[0]
    return (root @ kept).astype(np.float32), np.linalg.solve(root.T, kept).astype(np.float32)


def fit_projection(videos: Array, queries: Array) -> Projection:
    centre = videos.mean(0)
    spread = videos - centre
    if videos.shape[1] <= 2 * _MOST_DIMS:
        for_videos, for_queries = _maps(spread, queries)
        return Projection(centre, for_videos, for_queries)
    # Wide vectors are first cut to their own main directions, which makes the rest cheap.
    basis = _main_directions(spread[:16_384], 2 * _MOST_DIMS)
    for_videos, for_queries = _maps(spread @ basis, queries @ basis)
    return Projection(centre, basis @ for_videos, basis @ for_queries)
