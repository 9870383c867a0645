"""The two corrections to a pooled vector's score: one for videos that match everything, one for the query's frames."""

import numpy as np

from reelseek.core.arrays import Array, slices, unit


def hubness(vectors: Array, bank: Array, neighbours: int) -> Array:
    """Each vector's mean score over the bank queries that it matches best."""
    means = np.empty(len(vectors), np.float32)
    for part in slices(len(vectors), 512):
        scores = vectors[part] @ bank.T
        scores.partition(-neighbours)
        means[part] = scores[:, -neighbours:].mean(1)
    return means


def frame_gain(queries: Array, typical: Array, frames: Array, real: Array, temperature: float) -> Array:
    """How much the cosine rises when frames are pooled by how well they match the query.

    Args:
        queries: ``(segments, queries, dim)``: the unit vectors that each segment is scored for.
        typical: ``(dim,)``, the mean query. A frame is weighted by how much better than that the query matches it.
        frames: ``(segments, frames, dim)``, with ``real`` masking the padding.

    Returns:
        ``(segments, queries)``. It is never negative, so rescored segments stay ahead of the rest.
    """
    frames = unit(frames)
    matches, overlaps = queries @ frames.mT, frames @ frames.mT
    logits = np.where(real[:, None], (matches - (frames @ typical)[:, None]) / temperature, -1e4)
    attention = np.exp(logits - logits.max(-1, keepdims=True))
    attended_length = np.sqrt(np.maximum((attention @ overlaps * attention).sum(-1), 1e-12))
    even_length = np.sqrt(np.maximum(overlaps.sum((1, 2)), 1e-12))
    attended, even = (attention * matches).sum(-1) / attended_length, matches.sum(-1) / even_length[:, None]
    return np.maximum(attended - even, 0)
