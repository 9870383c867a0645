"""A linear map that keeps what queries can tell apart, and drops the rest.

Text queries lie far from video vectors and use other directions. Mapped by the root of the queries' second
moment, distance between videos becomes expected difference in score, which is what clustering, dimension
reduction and quantisation should all keep small.
"""

from dataclasses import dataclass

import torch
from torch import Tensor

_MOST_DIMS = 1024
_SIMD_DIMS = 16
_KEPT_VARIANCE = 0.995
# Real queries stray far from any sample, so only its strongest directions, the mean above all, stand out.
_UNSEEN_WEIGHT = 20


@dataclass(frozen=True)
class Projection:
    """``(q @ for_queries) . ((v - centre) @ for_videos)`` is ``q . v`` up to a constant for each query."""

    centre: Tensor
    for_videos: Tensor
    for_queries: Tensor

    def videos(self, vectors: Tensor) -> Tensor:
        return (vectors - self.centre) @ self.for_videos

    def queries(self, vectors: Tensor) -> Tensor:
        return vectors @ self.for_queries


def fit_projection(videos: Tensor, queries: Tensor) -> Projection:
    centre = videos.mean(0)
    basis = None
    if videos.shape[1] > 2 * _MOST_DIMS:
        # Wide vectors are first cut to their own main directions, which makes the rest cheap.
        with torch.random.fork_rng(devices=[]):
            torch.manual_seed(0)
            basis = torch.svd_lowrank((videos - centre)[:16_384], q=2 * _MOST_DIMS, niter=1)[2]
    spread, asked = (videos - centre, queries) if basis is None else ((videos - centre) @ basis, queries @ basis)
    moment = (asked.T @ asked / len(asked)).double()
    moment += torch.eye(len(moment)) * (_UNSEEN_WEIGHT * asked.var(0).mean() + 1e-9)
    root = torch.linalg.cholesky(moment)
    variances, directions = torch.linalg.eigh(root.T @ (spread.T @ spread).double() @ root)
    needed = int((variances.flip(0).cumsum(0) < _KEPT_VARIANCE * variances.sum()).sum()) + 1
    kept = directions.flip(1)[:, : min(-(-needed // _SIMD_DIMS) * _SIMD_DIMS, _MOST_DIMS)]
    # A rotation spreads the variance evenly over the dimensions, which all get the same number of bits.
    turn = torch.randn(kept.shape[1], kept.shape[1], dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    kept = kept @ torch.linalg.qr(turn)[0]
    maps = [(root @ kept).float(), torch.linalg.solve_triangular(root.T, kept, upper=True).float()]
    for_videos, for_queries = maps if basis is None else [basis @ each for each in maps]
    return Projection(centre, for_videos.contiguous(), for_queries.contiguous())
