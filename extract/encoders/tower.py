"""A plain pre-norm vision transformer for inference, as in CLIP and SigLIP.

It runs from a flat dict of tensors, so a cached tower starts without importing the model's library.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.int8_layers import ACTIVATION_FLOOR, FixedStepLinear, TokenStepLinear
from reelseek.extract.encoders.kernels import Activation, Int8Linear, Linear

Layer = Callable[[Tensor], Tensor]

MID_GREY = 128
_LARGEST_LOGIT = 75


@dataclass(frozen=True)
class TowerConfig:
    """A tower's shape. ``pool`` is what is read out: the first token, or a constant query over all of them."""

    blocks: int
    heads: int
    eps: float
    activation: Activation
    pool: Literal["first", "probe"]
    patch: int

    def is_in_the_readout(self, name: str) -> bool:
        """Whether a layer or tensor belongs to the last block or the head, which work on one token."""
        return name.startswith((f"{self.blocks - 1}.", "head"))


@dataclass(frozen=True)
class Blueprint:
    """Tensors are named ``<block>.<norm1|qkv|out|norm2|fc1|fc2>.<weight|bias>``; int8 layers add ``scale``."""

    config: TowerConfig
    tensors: dict[str, Tensor]


def fold_quick_gelu(tensors: dict[str, Tensor]) -> dict[str, Tensor]:
    """``x * sigmoid(1.702 x)`` is ``swish(1.702 x) / 1.702``, and swish can be fused."""
    factors = {"fc1.weight": 1.702, "fc1.bias": 1.702, "fc2.weight": 1 / 1.702}
    return {name: tensor * factors.get(name.partition(".")[2], 1) for name, tensor in tensors.items()}


def patch_embedding(convolution: Any, mean: Sequence[float], std: Sequence[float]) -> dict[str, Tensor]:
    """A linear layer on patches of ``pixel - 128``, with the normalisation folded in."""
    weight = convolution.weight.permute(0, 2, 3, 1) / (255 * torch.tensor(std))
    bias = (weight * (MID_GREY - 255 * torch.tensor(mean))).sum((1, 2, 3))
    return {
        "patch.weight": weight.flatten(1),
        "patch.bias": bias + (0 if convolution.bias is None else convolution.bias),
    }


class Tower:
    """Maps ``(n, h, w, 3) uint8`` pictures to ``(n, dim)`` float32."""

    def __init__(self, blueprint: Blueprint, hardware: Hardware) -> None:
        self.config, self.device = blueprint.config, hardware.torch_device
        self._dtype, self._packed = hardware.dtype, hardware.uses_onednn
        # On a CPU the running sum, the norms and the readout are cheap enough to keep in float32.
        self._sum_dtype = torch.float32 if self.device.type == "cpu" else self._dtype
        tensors, last_qkv = blueprint.tensors, f"{self.config.blocks - 1}.qkv"
        names = [key.removesuffix(".weight") for key in tensors if key.endswith(".weight")]
        self.layers = {name: self._layer(name, tensors) for name in names if name != last_qkv}
        self._position = self._precise(tensors["position"])
        self._last_qkv = [self._precise(tensors[f"{last_qkv}.{part}"]).chunk(3) for part in ("weight", "bias")]
        # Only weights that passed the fidelity gate are quantized, so their logits are known to be moderate.
        self._logits_are_bounded = any(tensor.dtype == torch.int8 for tensor in tensors.values())

    def _precise(self, tensor: Tensor) -> Tensor:
        return tensor.to(self.device, self._sum_dtype)

    def _layer(self, name: str, tensors: dict[str, Tensor]) -> Layer:
        weight, bias = tensors[f"{name}.weight"], self._precise(tensors[f"{name}.bias"])
        activation = self.config.activation if name.endswith("fc1") else "none"
        if weight.ndim == 1:
            gain, eps = self._precise(weight), self.config.eps
            return lambda x: torch.layer_norm(x, gain.shape, gain, bias, eps)
        if weight.dtype == torch.int8:
            return self._int8_layer(name, tensors)
        if self.config.is_in_the_readout(name):
            return Linear(self._precise(weight), bias, activation, packed=False).forward
        linear = Linear(weight.to(self.device, self._dtype), bias, activation, packed=self._packed).forward
        return (lambda pixels: linear(pixels.to(self._dtype) - MID_GREY)) if name == "patch" else linear

    def _int8_layer(self, name: str, tensors: dict[str, Tensor]) -> Layer:
        weight, scale, bias = (tensors[f"{name}.{part}"] for part in ("weight", "scale", "bias"))
        activation = self.config.activation
        if name == "patch":
            return Int8Linear(weight, scale, bias, "none", torch.float32)
        if name.endswith("qkv"):
            return FixedStepLinear(Int8Linear(weight, scale, bias, "none", self._dtype))
        if name.endswith("fc1"):
            # The two GELUs differ by far less than an int8 step, and oneDNN's exact one is the faster.
            fused = "gelu" if activation == "gelu_tanh" else activation
            return FixedStepLinear(Int8Linear(weight, scale, bias, fused, torch.float32))
        if name.endswith("out"):
            return TokenStepLinear(weight, scale, bias)
        return TokenStepLinear(weight, scale, bias, tensors[f"{name}.damping"], ACTIVATION_FLOOR[activation])

    @torch.inference_mode()
    def __call__(self, pixels: Tensor) -> Tensor:
        x = self._embed(pixels)
        if "pre_norm" in self.layers:
            x = self.layers["pre_norm"](x)
        for number in range(self.config.blocks - 1):
            self._block(x, number)
        pooled = self._last_block(x)
        for name in ("final_norm", "head"):
            pooled = self.layers[name](pooled) if name in self.layers else pooled
        return pooled.float()

    def _embed(self, pixels: Tensor) -> Tensor:
        count, height, width, _ = pixels.shape
        patch = self.config.patch
        rows, columns = height // patch, width // patch
        grid = pixels.to(self.device, non_blocking=True)[:, : rows * patch, : columns * patch]
        patches = (
            grid.reshape(count, rows, patch, columns, patch * 3).transpose(2, 3).reshape(count, rows * columns, -1)
        )
        x = self._position.repeat(count, 1, 1)
        x[:, -rows * columns :] += self.layers["patch"](patches)
        return x

    def _block(self, x: Tensor, n: int) -> None:
        layers = self.layers
        x += layers[f"{n}.out"](self._attend(layers[f"{n}.qkv"](layers[f"{n}.norm1"](x)))).to(x.dtype)
        x += layers[f"{n}.fc2"](layers[f"{n}.fc1"](layers[f"{n}.norm2"](x))).to(x.dtype)

    def _attend(self, qkv: Tensor) -> Tensor:
        parts = qkv.unflatten(-1, (3, self.config.heads, -1)).permute(2, 0, 3, 1, 4)
        if qkv.dtype == torch.bfloat16:
            # Two bf16 products beat torch's fused CPU attention.
            query, key, value = parts.contiguous()
            logits = query.mul_(query.shape[-1] ** -0.5) @ key.transpose(-1, -2)
            if self._logits_are_bounded:
                # Spares softmax's slowest pass, which finds each row's maximum.
                shares = logits.clamp_(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp_()
                mixed = (shares @ value).div_(shares.sum(-1, keepdim=True))
            else:
                mixed = logits.softmax(-1) @ value
        else:
            query, key, value = parts.to(self._sum_dtype)
            mixed = functional.scaled_dot_product_attention(query, key, value)
        return mixed.transpose(1, 2).flatten(2)

    def _last_block(self, x: Tensor) -> Tensor:
        """Only one token is read out, so its query is moved to the inputs instead of making every key and value."""
        n, heads = self.config.blocks - 1, self.config.heads
        (to_query, to_key, to_value), (query_bias, _, value_bias) = self._last_qkv
        normed = self.layers[f"{n}.norm1"](x)
        query = functional.linear(normed[:, 0], to_query, query_bias).unflatten(-1, (heads, -1))
        probes = torch.einsum("nhc,hcd->nhd", query * query.shape[-1] ** -0.5, to_key.unflatten(0, (heads, -1)))
        mixed = (probes @ normed.transpose(1, 2)).softmax(-1) @ normed
        values = torch.einsum("nhd,hcd->nhc", mixed, to_value.unflatten(0, (heads, -1))).flatten(1) + value_bias
        pooled = self.layers[f"{n}.out"](values)
        if self.config.pool == "first":
            pooled += x[:, 0]
        return pooled + self.layers[f"{n}.fc2"](self.layers[f"{n}.fc1"](self.layers[f"{n}.norm2"](pooled)))
