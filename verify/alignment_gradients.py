"""The distance of ``alignment`` for a batch of pairs, in a form that gradients pass through. Only training needs it."""

from collections.abc import Sequence

import torch
from torch import Tensor
from torch.nn import functional
from torch.nn.utils.rnn import pad_sequence

from reelseek.verify import alignment

_FAR = 1e4


def _prepared(videos: Sequence[Tensor]) -> tuple[Tensor, Tensor]:
    """Each video's frames and their weights, as ``alignment.sequenced`` makes them, padded with zeros."""
    all_frames, all_weights = [], []
    for rows in videos:
        frames = functional.normalize(rows.float())
        if len(frames) >= alignment.SMOOTHED_FROM_ROWS:
            padded = torch.cat([frames[:1], frames, frames[-1:]])
            frames = functional.normalize(frames + alignment.SMOOTHING * (padded[:-2] + padded[2:]))
        frames = functional.normalize(frames - alignment.CENTRING * frames.mean(0))
        with torch.no_grad():
            weights = 1 / ((frames @ frames.T - 1) / alignment.REDUNDANCY_WIDTH).exp().sum(1)
        all_frames.append(frames)
        all_weights.append(weights / weights.sum())
    return pad_sequence(all_frames, batch_first=True), pad_sequence(all_weights, batch_first=True)


def _in_order(costs: Tensor) -> Tensor:
    """The least total of ``(pairs, rows, columns)`` costs, a column for each row and never an earlier one."""
    total = torch.zeros_like(costs[:, 0])
    for row in costs.unbind(1):
        total = row + total.cummin(1).values
    return total.amin(1)


def batch_distances(first: Sequence[Tensor], second: Sequence[Tensor]) -> Tensor:
    (a, a_weights), (b, b_weights) = _prepared(first), _prepared(second)
    costs = (1 - a @ b.transpose(1, 2)).clamp(min=0)
    costs = costs / (a_weights[:, None] @ costs @ b_weights[..., None] + alignment.LEAST_SCALE)
    a_padding = torch.where(a_weights == 0, _FAR, 0)[:, :, None]
    b_padding = torch.where(b_weights == 0, _FAR, 0)[:, None]
    a_best, b_best = (costs + b_padding).amin(2), (costs + a_padding).amin(1)
    free = alignment.FREE_SHARE * (a_best[:, :, None] + b_best[:, None]) / 2
    excess = (costs - free).clamp(min=1e-9) ** alignment.POWER
    forward = _in_order(excess * a_weights[:, :, None] + b_padding)
    backward = _in_order((excess * b_weights[:, None] + a_padding).transpose(1, 2))
    unmatched = ((a_best * a_weights).sum(1) + (b_best * b_weights).sum(1)) / 2
    return torch.maximum(forward, backward) ** (1 / alignment.POWER) + (unmatched - alignment.UNRELATED_FROM).relu()
