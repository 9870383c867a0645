"""How far two frame sequences are from showing the same things in the same order.

Each frame of one video is matched to a frame of the other, never going back in time. What counts is how
much worse those matches are than the best that either frame could have had in any order. That cancels the
difference between two people or two rooms, and leaves the difference between two procedures.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from reelseek.core.arrays import Array, unit

MOST_FRAMES = 4096
_STILL_COSINE = 0.997
_CENTRING = 0.4
_SMOOTHING = 0.15
_REDUNDANCY_WIDTH = 0.7
_POWER = 1.5
_FREE_SHARE = 0.95
# Where frames match their nearest hardly better than they match any, the videos show different things altogether.
_UNRELATED_FROM = 0.65
_CELLS_A_BATCH = 1 << 19
_FAR = 1e4


@dataclass(frozen=True)
class Sequenced:
    """A video ready to align. Row i shows from ``starts[i]`` to ``ends[i]``.

    Attributes:
        frames: ``(rows, dim)`` unit vectors, with part of the video's mean removed.
        weights: They sum to 1. Rows like many others weigh less, so a slow step counts no more than a quick one.
    """

    frames: Tensor
    weights: Tensor
    starts: Array
    ends: Array

    def outline(self) -> Array:
        """One vector for an index: what the video shows, then what it shows early rather than late."""
        progress = self.weights.cumsum(0) - self.weights / 2
        return (
            (torch.stack([self.weights, self.weights * 2 * (torch.pi * progress).cos()]) @ self.frames).ravel().numpy()
        )


def distinct_rows(frames: Array, seconds: Array, duration: float) -> tuple[Array, Array, Array]:
    """Rows with their starts and ends, each still stretch as one row, and without a still lead-in or tail."""
    rows = unit(frames)
    firsts = np.flatnonzero(np.r_[True, np.sum(rows[1:] * rows[:-1], 1) < _STILL_COSINE])
    still = np.diff(firsts, append=len(rows)) > 1
    starts, ends = seconds[firsts], np.r_[seconds[firsts[1:]], max(duration, seconds[-1])]
    # In a video made of stills, such as slides, the first one is a step like any other.
    moves = len(firsts) > 4 and still.mean() < 0.5
    kept = slice(int(still[0]), len(firsts) - int(still[-1])) if moves else slice(None)
    rows, starts, ends = np.array(frames[firsts[kept]], np.float32), starts[kept], ends[kept]
    if len(rows) > MOST_FRAMES:
        edges = np.linspace(0, len(rows), MOST_FRAMES + 1).astype(int)
        return np.add.reduceat(rows, edges[:-1]), starts[edges[:-1]], ends[edges[1:] - 1]
    return rows, starts, ends


def sequenced(rows: Tensor, starts: Array, ends: Array) -> Sequenced:
    frames = functional.normalize(rows.float())
    padded = torch.cat([frames[:1], frames, frames[-1:]])
    # Smoothing quietens frame noise; among a few stills it would only blur the steps together.
    frames = functional.normalize(frames + _SMOOTHING * (len(frames) > 12) * (padded[:-2] + padded[2:]))
    frames = functional.normalize(frames - _CENTRING * frames.mean(0))
    with torch.no_grad():
        weights = 1 / ((frames @ frames.T - 1) / _REDUNDANCY_WIDTH).exp().sum(1)
    return Sequenced(frames, weights / weights.sum(), starts, ends)


def _in_order(costs: Tensor) -> Tensor:
    """The least total of ``(pairs, rows, columns)`` costs, a column for each row and never an earlier one."""
    total = torch.zeros_like(costs[:, 0])
    for row in costs.unbind(1):
        total = row + total.cummin(1).values
    return total.amin(1)


def batch_distances(first: Sequence[Sequenced], second: Sequence[Sequenced]) -> Tensor:
    """The distance of each pair, in a way that gradients can pass through."""
    (a, a_weights), (b, b_weights) = (
        (pad_sequence([v.frames for v in side], True), pad_sequence([v.weights for v in side], True))
        for side in (first, second)
    )
    costs = (1 - a @ b.transpose(1, 2)).clamp(min=0)
    # The constant keeps two copies of one unchanging scene from having their noise blown up.
    costs = costs / (a_weights[:, None] @ costs @ b_weights[..., None] + 0.05)
    a_padding, b_padding = _FAR * (a_weights == 0)[:, :, None], _FAR * (b_weights == 0)[:, None]
    a_best, b_best = (costs + b_padding).amin(2), (costs + a_padding).amin(1)
    excess = (costs - _FREE_SHARE * (a_best[:, :, None] + b_best[:, None]) / 2).clamp(min=1e-9) ** _POWER
    forward = _in_order(excess * a_weights[:, :, None] + b_padding)
    backward = _in_order((excess * b_weights[:, None] + a_padding).transpose(1, 2))
    unmatched = ((a_best * a_weights).sum(1) + (b_best * b_weights).sum(1)) / 2
    return torch.maximum(forward, backward) ** (1 / _POWER) + (unmatched - _UNRELATED_FROM).relu()


@torch.inference_mode()
def distances(videos: Sequence[Sequenced], pairs: Sequence[tuple[int, int]]) -> Array:
    """Pairs of similar lengths are aligned together."""
    lengths = np.array([[len(videos[a].weights), len(videos[b].weights)] for a, b in pairs]).reshape(-1, 2)
    order, found = np.lexsort((lengths[:, 1], lengths[:, 0] // 16)), np.empty(len(pairs))
    start = 0
    while start < len(order):
        largest = np.maximum.accumulate(lengths[order[start : start + 256]]).prod(1)
        batch = order[start : start + max(int((largest * np.arange(1, len(largest) + 1) <= _CELLS_A_BATCH).sum()), 1)]
        found[batch] = batch_distances(*([videos[pairs[n][side]] for n in batch] for side in (0, 1))).cpu().numpy()
        start += len(batch)
    return found
