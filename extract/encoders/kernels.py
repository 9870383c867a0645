"""Linear and convolution layers on oneDNN's pre-packed kernels, with the activation fused in."""

from collections.abc import Callable
from typing import Literal

import torch
from torch import Tensor, nn
from torch.nn import functional

Activation = Literal["none", "gelu", "gelu_tanh", "swish"]

_ACTIVATIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "none": lambda x: x,
    "gelu": functional.gelu,
    "gelu_tanh": lambda x: functional.gelu(x, approximate="tanh"),
    "swish": lambda x: functional.silu(x, inplace=True),
}
_TYPICAL_ROWS = 400


def _post_op(activation: Activation) -> tuple[str, list[float], str]:
    return activation.removesuffix("_tanh"), [], {"gelu": "none", "gelu_tanh": "tanh"}.get(activation, "")


class Linear(nn.Module):
    """Computes in its weight's type. ``packed`` lays the weight out for oneDNN once, not on every call."""

    def __init__(self, weight: Tensor, bias: Tensor | None, activation: Activation = "none", *, packed: bool) -> None:
        super().__init__()
        self._packed, self.dtype = packed, weight.dtype
        # In float32 on AVX2, oneDNN's fused activation takes ten times as long as torch's own pass.
        fused = packed and self.dtype != torch.float32
        self._post_op = _post_op(activation if fused else "none")
        self._activate = _ACTIVATIONS["none" if fused else activation]
        self.weight = torch.ops.mkldnn._reorder_linear_weight(weight.contiguous(), _TYPICAL_ROWS) if packed else weight
        self.bias = None if bias is None else bias.to(weight)

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.dtype)
        if self._packed:
            return self._activate(torch.ops.mkldnn._linear_pointwise.default(x, self.weight, self.bias, *self._post_op))
        return self._activate(functional.linear(x, self.weight, self.bias))


class Int8Linear:
    """uint8 rows times int8 weights, scaled per output."""

    def __init__(
        self, weight: Tensor, scale: Tensor, bias: Tensor | None, activation: Activation, output: torch.dtype
    ) -> None:
        packed = torch.ops.onednn.qlinear_prepack(weight, [_TYPICAL_ROWS, weight.shape[1]])
        self._weights = 1.0, 0, packed, scale, torch.zeros(len(scale), dtype=torch.long)
        self._bias, self._output, self._post_op = bias, output, _post_op(activation)

    def __call__(self, codes: Tensor) -> Tensor:
        return torch.ops.onednn.qlinear_pointwise.default(
            codes, *self._weights, self._bias, 1.0, 0, self._output, *self._post_op
        )


class PackedConvolution(nn.Module):
    """A 2-D or 3-D convolution, channels-last and in its weight's type, optionally followed by ReLU."""

    def __init__(self, layer: nn.Conv2d | nn.Conv3d, input_shape: torch.Size, *, relu: bool) -> None:
        super().__init__()
        self._geometry = list(layer.padding), list(layer.stride), list(layer.dilation), layer.groups
        self._layout = torch.channels_last if isinstance(layer, nn.Conv2d) else torch.channels_last_3d
        self._post_op = "relu" if relu else "none"
        weight = layer.weight.contiguous(memory_format=self._layout)
        self.weight = torch.ops.mkldnn._reorder_convolution_weight(weight, *self._geometry, list(input_shape))
        self.bias = layer.bias

    def forward(self, x: Tensor) -> Tensor:
        x = x.to(self.weight.dtype).contiguous(memory_format=self._layout)
        return torch.ops.mkldnn._convolution_pointwise.default(
            x, self.weight, self.bias, *self._geometry, self._post_op, [], ""
        )
