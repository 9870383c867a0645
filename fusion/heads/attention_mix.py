"""LAFF's attention, mix and normalisation as one operation.

On the text side these passes over ``(captions, 4096)`` tensors are most of an epoch. With the gradient
written out, there are a third as many as autograd would make.
"""

from typing import Any

import torch
from torch import Tensor


def _dots(first: Tensor, second: Tensor, scratch: Tensor) -> Tensor:
    return torch.mul(first, second, out=scratch).sum(-1, keepdim=True)


class AttentionMix(torch.autograd.Function):
    """``(spaces, width)`` scores and ``(batch, spaces, width)`` parts to unit vectors and ``(parts, …, 1)`` weights."""

    @staticmethod
    def forward(context: Any, score: Tensor, *parts: Tensor) -> tuple[Tensor, Tensor]:
        mixed = torch.empty_like(parts[0])
        weights = torch.stack([_dots(part, score, mixed) for part in parts]).softmax(0).to(mixed.dtype)
        torch.mul(parts[0], weights[0], out=mixed)
        for part, weight in zip(parts[1:], weights[1:], strict=True):
            mixed.addcmul_(part, weight)
        shrink = 1 / torch.linalg.vector_norm(mixed, dim=-1, keepdim=True).clamp(min=1e-12)
        context.save_for_backward(score, weights, shrink, mixed.mul_(shrink), *parts)
        context.mark_non_differentiable(weights)
        return mixed, weights

    @staticmethod
    def backward(context: Any, *gradients: Tensor) -> tuple[Tensor, ...]:
        score, weights, shrink, mixed, *parts = context.saved_tensors
        scratch = torch.empty_like(mixed)
        # Only the part of the gradient across a unit vector can change it.
        across = torch.addcmul(gradients[0], mixed, _dots(gradients[0], mixed, scratch), value=-1)
        # Softmax's own correction term is zero here, because `across` is orthogonal to the mix.
        of_logits = weights * shrink * torch.stack([_dots(across, part, scratch) for part in parts])
        of_score = sum(torch.mul(part, each, out=scratch).sum(0) for part, each in zip(parts, of_logits, strict=True))
        of_parts = [(across * (w * shrink)).addcmul_(score, each) for w, each in zip(weights, of_logits, strict=True)]
        return torch.as_tensor(of_score), *of_parts
