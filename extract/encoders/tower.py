"""A plain pre-norm transformer for inference: the vision and text towers of CLIP and SigLIP.

It runs from a flat dict of tensors, so a cached tower starts without importing the model's library.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Literal

import torch
from torch import Tensor
from torch.nn import functional

from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.kernels import Activation, Int8Linear, Linear

ACTIVATION_FLOOR = {"swish": 0.2785, "gelu": 0.17, "gelu_tanh": 0.1701}
"""How far below zero each activation reaches."""

_MID_GREY = 128
_LARGEST_LOGIT = 75


@dataclass(frozen=True)
class TowerConfig:
    """A tower's shape.

    Attributes:
        pool: The token that is read out: the first, the last, or a constant query over all.
        patch: The patch size, or 0 for text.
        pad: The token to pad with. A causal tower needs none: later tokens cannot affect earlier ones.
    """

    blocks: int
    heads: int
    eps: float
    activation: Activation
    pool: Literal["first", "last", "probe"]
    patch: int = 0
    causal: bool = False
    pad: int = 0
    cleaning: Literal["", "repair", "punctuation"] = ""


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
    bias = (weight * (_MID_GREY - 255 * torch.tensor(mean))).sum((1, 2, 3))
    return {
        "patch.weight": weight.flatten(1),
        "patch.bias": bias + (0 if convolution.bias is None else convolution.bias),
    }


class Tower:
    """Maps ``(n, h, w, 3) uint8`` pictures, or ``(n, length)`` token ids, to ``(n, dim)`` float32."""

    def __init__(self, blueprint: Blueprint, hardware: Hardware) -> None:
        self.config, self.device = blueprint.config, hardware.torch_device
        self._dtype, self._packed = hardware.dtype, hardware.uses_onednn
        # On a CPU the running sum, the norms and the last block are cheap enough to keep in float32.
        self._sum_dtype = torch.float32 if self.device.type == "cpu" else self._dtype
        self._source = blueprint.tensors
        self.layers: dict[str, Callable[[Tensor], Tensor]] = {}
        self._late_bias: dict[str, Tensor] = {}
        last = f"{self.config.blocks - 1}."
        for name in (key.removesuffix(".weight") for key in self._source if key.endswith(".weight")):
            if name != f"{last}qkv":
                self.layers[name] = self._layer(name, narrow=name.startswith((last, "head")))
        self._position, self._tokens = self._get("position"), self._source.get("tokens")
        self._last_qkv = self._get(f"{last}qkv.weight").chunk(3), self._get(f"{last}qkv.bias").chunk(3)
        self._damping = {name: self._get(name) for name in self._source if name.endswith("damping")}
        del self._source

    def _get(self, name: str) -> Tensor:
        return self._source[name].to(self.device, self._sum_dtype)

    def _layer(self, name: str, *, narrow: bool) -> Callable[[Tensor], Tensor]:
        weight, bias = self._source[f"{name}.weight"], self._get(f"{name}.bias")
        activation = self.config.activation if name.endswith("fc1") else "none"
        if weight.ndim == 1:
            gain, eps = self._get(f"{name}.weight"), self.config.eps
            return lambda x: torch.layer_norm(x, gain.shape, gain, bias, eps)
        if weight.dtype == torch.int8:
            scale, output = self._get(f"{name}.scale"), self._dtype if name.endswith("qkv") else torch.float32
            if name.endswith(("out", "fc2")):
                # These layers' inputs are scaled row by row, so their own bias is added afterwards.
                self._late_bias[name] = bias
                bias = -128 * name.endswith("out") * scale * weight.sum(1)
            # The two GELUs differ by far less than an int8 step, and oneDNN's exact one is the faster.
            return Int8Linear(weight, scale, bias, "gelu" if activation == "gelu_tanh" else activation, output)
        weight = weight.to(self.device, self._sum_dtype if narrow else self._dtype)
        return Linear(weight, bias, activation, packed=self._packed and not narrow).forward

    @torch.inference_mode()
    def __call__(self, inputs: Tensor) -> Tensor:
        x = self._embed(inputs)
        if "pre_norm" in self.layers:
            x = self.layers["pre_norm"](x)
        for number in range(self.config.blocks - 1):
            (self._int8_block if f"{number}.out" in self._late_bias else self._block)(x, number)
        pooled = self._last_block(x)
        for name in ("final_norm", "head"):
            pooled = self.layers[name](pooled) if name in self.layers else pooled
        return pooled.float()

    def _embed(self, inputs: Tensor) -> Tensor:
        if self._tokens is not None:
            return self._tokens[inputs].to(self._position) + self._position[: inputs.shape[1]]
        count, height, width, _ = inputs.shape
        patch = self.config.patch
        rows, columns = height // patch, width // patch
        grid = inputs.to(self.device, non_blocking=True)[:, : rows * patch, : columns * patch]
        patches = (
            grid.reshape(count, rows, patch, columns, patch * 3).transpose(2, 3).reshape(count, rows * columns, -1)
        )
        x = self._position.repeat(count, 1, 1)
        x[:, -rows * columns :] += self.layers["patch"](patches.to(self._dtype) - _MID_GREY)
        return x

    def _attend(self, qkv: Tensor, *, bounded: bool = False) -> Tensor:
        """``bounded`` vouches that logits stay far inside ``exp``'s range, which spares softmax's slowest pass."""
        parts = qkv.unflatten(-1, (3, self.config.heads, -1)).permute(2, 0, 3, 1, 4)
        if qkv.dtype == torch.bfloat16 and not self.config.causal:
            # Two bf16 products beat torch's fused CPU attention.
            query, key, value = parts.contiguous()
            logits = (query @ key.transpose(-1, -2)).mul_(query.shape[-1] ** -0.5)
            if bounded:
                weights = logits.clamp_(-_LARGEST_LOGIT, _LARGEST_LOGIT).exp_()
                mixed = (weights @ value).div_(weights.sum(-1, keepdim=True))
            else:
                mixed = logits.softmax(-1) @ value
        else:
            query, key, value = parts.to(self._sum_dtype)
            mixed = functional.scaled_dot_product_attention(query, key, value, is_causal=self.config.causal)
        return mixed.transpose(1, 2).flatten(2)

    def _block(self, x: Tensor, n: int) -> None:
        layers = self.layers
        x += layers[f"{n}.out"](self._attend(layers[f"{n}.qkv"](layers[f"{n}.norm1"](x)))).to(x.dtype)
        x += layers[f"{n}.fc2"](layers[f"{n}.fc1"](layers[f"{n}.norm2"](x))).to(x.dtype)

    def _int8_block(self, x: Tensor, n: int) -> None:
        """The norms have been rescaled to give codes directly: see ``quantize``."""
        layers = self.layers
        qkv = layers[f"{n}.qkv"](_codes(layers[f"{n}.norm1"](x).clamp_(0, 255)))
        # A few tokens, such as those that read text, have values many times the rest's. Each gets its own step.
        mixed = self._attend(qkv, bounded=True).float()
        step = mixed.abs().amax(-1, keepdim=True).clamp_(min=1e-6).div_(127)
        self._add_stepped(x, f"{n}.out", mixed.mul_(1 / step).add_(128.5), step)
        hidden = layers[f"{n}.fc1"](_codes(layers[f"{n}.norm2"](x).clamp_(0, 255)))
        if (damping := self._damping.get(f"{n}.damping")) is None:
            x += layers[f"{n}.fc2"](hidden).float()
            return
        floor = ACTIVATION_FLOOR[self.config.activation]
        step = hidden.mul_(damping).amax(-1, keepdim=True).clamp_(min=0).add_(floor).div_(255)
        self._add_stepped(x, f"{n}.fc2", hidden.mul_(1 / step).add_(floor / step + 0.5), step)

    def _add_stepped(self, x: Tensor, name: str, levels: Tensor, step: Tensor) -> None:
        x += self.layers[name](_codes(levels)).mul_(step).add_(self._late_bias[name])

    def _last_block(self, x: Tensor) -> Tensor:
        """Only one token is read out, so its query is moved to the inputs instead of making every key and value."""
        n, heads = self.config.blocks - 1, self.config.heads
        (to_query, to_key, to_value), (query_bias, _, value_bias) = self._last_qkv
        read = -1 if self.config.pool == "last" else 0
        normed = self.layers[f"{n}.norm1"](x)
        query = functional.linear(normed[:, read], to_query, query_bias).unflatten(-1, (heads, -1))
        probes = torch.einsum("nhc,hcd->nhd", query * query.shape[-1] ** -0.5, to_key.unflatten(0, (heads, -1)))
        mixed = (probes @ normed.transpose(1, 2)).softmax(-1) @ normed
        values = torch.einsum("nhd,hcd->nhc", mixed, to_value.unflatten(0, (heads, -1))).flatten(1) + value_bias
        pooled = self.layers[f"{n}.out"](values) + (0 if self.config.pool == "probe" else x[:, read])
        return pooled + self.layers[f"{n}.fc2"](self.layers[f"{n}.fc1"](self.layers[f"{n}.norm2"](pooled)))


def _codes(levels: Tensor) -> Tensor:
    """Truncate to uint8. By way of int16 is five times as fast as the direct cast."""
    return levels.to(torch.int16).to(torch.uint8)
