"""The two corrections to a pooled vector's score: one for videos that match everything, one for the query's frames."""

import torch
from torch import Tensor
from torch.nn import functional


def hubness(vectors: Tensor, bank: Tensor, neighbours: int) -> Tensor:
    """Each vector's mean score over the bank queries that it matches best."""
    parts = [(part @ bank.T).topk(neighbours, sorted=False).values.mean(1) for part in vectors.split(512)]
    return torch.cat(parts)


def frame_gain(queries: Tensor, typical: Tensor, frames: Tensor, real: Tensor, temperature: float) -> Tensor:
    """How much the cosine rises when frames are pooled by how well they match the query.

    Args:
        queries: ``(queries, dim)`` unit vectors.
        typical: ``(dim,)``, the mean query. A frame is weighted by how much better than that the query matches it.
        frames: ``(segments, frames, dim)``, with ``real`` masking the padding.

    Returns:
        ``(segments, queries)``. It is never negative, so rescored segments stay ahead of the rest.
    """
    frames = functional.normalize(frames.float(), dim=-1)
    matches = (frames @ queries.T).transpose(1, 2)
    weights = ((matches - (frames @ typical)[:, None]) / temperature).masked_fill(~real[:, None], -1e4).softmax(-1)
    squared_length = (weights @ (frames @ frames.transpose(1, 2)) * weights).sum(-1)
    weighted = (weights * matches).sum(-1) / squared_length.clamp(min=1e-12).sqrt()
    even = matches.sum(-1) / frames.sum(1).norm(dim=-1, keepdim=True).clamp(min=1e-6)
    return (weighted - even).relu()
