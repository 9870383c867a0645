"""Linear layers with int8 weights. Each kind turns its input into uint8 codes in its own way, and may overwrite it."""

import torch
from torch import Tensor

from reelseek.extract.encoders.kernels import Int8Linear

ACTIVATION_FLOOR = {"swish": 0.2785, "gelu": 0.17, "gelu_tanh": 0.1701}
"""How far below zero each activation reaches."""

ZERO_CODE = 128
ROUNDING = 0.5
"""Casts truncate, so this is added first."""


def _codes(levels: Tensor) -> Tensor:
    """Truncate to uint8. By way of int16 is five times as fast as the direct cast."""
    return levels.to(torch.int16).to(torch.uint8)


class FixedStepLinear:
    """Follows a norm that has been rescaled to give levels from 0 to 255 directly."""

    def __init__(self, product: Int8Linear) -> None:
        self._product = product

    def __call__(self, levels: Tensor) -> Tensor:
        return self._product(_codes(levels.clamp_(0, 255)))


class TokenStepLinear:
    """Gives each token its own step: a few, such as those that read text, have values many times the rest's.

    Zero always has a code of its own. Most of an MLP's activations are zero, and their errors would all add up.

    Args:
        damping: Multiplies each input channel first.
        floor: How far below zero the inputs can reach, if that is known.
    """

    def __init__(
        self, weight: Tensor, scale: Tensor, bias: Tensor, damping: Tensor | None = None, floor: float | None = None
    ) -> None:
        self._product = Int8Linear(weight, scale, None, "none", torch.float32)
        self._output_of_ones = scale * weight.sum(1)
        self._bias, self._damping, self._floor = bias, damping, floor

    def __call__(self, x: Tensor) -> Tensor:
        x = x.float() if self._damping is None else x.float().mul_(self._damping)
        above = x.amax(-1, keepdim=True).clamp_(min=1e-6)
        below = x.amin(-1, keepdim=True).neg_().clamp_(min=0) if self._floor is None else self._floor
        # One level is kept spare, since zero's code is rounded up.
        step = (above + below) / 254
        zero_code = (below / step).ceil_()
        codes = _codes(x.mul_(1 / step).add_(zero_code + ROUNDING))
        return self._product(codes).addcmul_(zero_code, self._output_of_ones, value=-1).mul_(step).add_(self._bias)
