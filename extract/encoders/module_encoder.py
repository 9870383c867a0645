"""Any library's own model as an encoder: as it is in float32, or tuned layer by layer."""

import copy
import itertools
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from reelseek.core.arrays import Array, slices
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.kernels import Linear, PackedConvolution
from reelseek.extract.encoders.pretrained import Pretrained

_PIXELS_A_BATCH = {"cpu": 224 * 224 * 2, "cuda": 224 * 224 * 256, "mps": 224 * 224 * 32}
_CONVOLUTIONS = (nn.Conv2d, nn.Conv3d)
# A ResNet's stem and first block. On mostly blank frames, their batch norms magnify bf16's rounding past the gate.
_FLOAT32_CONVOLUTIONS = 5


class ModuleEncoder:
    def __init__(self, pretrained: Pretrained, hardware: Hardware) -> None:
        self.framing, self.weights = pretrained.framing, pretrained.weights_checksum
        self._pretrained, self._device, self.input_dtype = pretrained, hardware.torch_device, hardware.dtype
        self.batch_size = max(3 * _PIXELS_A_BATCH[self._device.type] // int(np.prod(self.framing.shape)), 1)
        pretrained.module.to(self._device, hardware.dtype)

    @torch.inference_mode()
    def encode(self, pixels: Array) -> Array:
        inputs = self._pretrained.normalise(torch.from_numpy(pixels).to(self._device, non_blocking=True))
        return self._pretrained.embed(inputs.to(self.input_dtype)).float().cpu().numpy()

    @torch.inference_mode()
    def encode_text(self, texts: Sequence[str]) -> Array:
        tokenize, embed = self._pretrained.tokenize, self._pretrained.embed_text
        assert tokenize and embed
        vectors = [embed(tokenize(texts[part]).to(self._device)) for part in slices(len(texts), 32)]
        return torch.cat(vectors).float().cpu().numpy()


def tune(pretrained: Pretrained, hardware: Hardware) -> ModuleEncoder:
    """Fold batch norms away, drop to half precision, and on a CPU pre-pack weights. Changes the model."""
    model = pretrained.module
    calls = _trace(pretrained)
    folded, with_relu = set(), set()
    for name, (_, followers) in calls.items():
        layer = model.get_submodule(name)
        if not isinstance(layer, _CONVOLUTIONS):
            continue
        after = [model.get_submodule(follower) for follower in followers]
        if len(after) == 1 and type(after[0]) in (nn.BatchNorm2d, nn.BatchNorm3d) and followers[0] in calls:
            model.set_submodule(name, fuse_conv_bn_eval(layer, after[0]))  # type: ignore[arg-type]
            model.set_submodule(followers[0], nn.Identity())
            folded.add(name)
            activations = calls[followers[0]][1]
            fusable = hardware.uses_onednn and _is_packable(layer) and len(activations) == 1
            if fusable and activations[0] in calls and type(model.get_submodule(activations[0])) is nn.ReLU:
                model.set_submodule(activations[0], nn.Identity())
                with_relu.add(name)
    exact = _first_convolutions(model, list(calls), folded) if hardware.uses_onednn else {}
    encoder = ModuleEncoder(pretrained, hardware)
    if exact:
        encoder.input_dtype = torch.float32
        _leave_float32_after(model, list(calls), list(exact), hardware.dtype)
    for name, (shape, _) in calls.items():
        layer = exact.get(name) or model.get_submodule(name)
        if hardware.uses_onednn and isinstance(layer, _CONVOLUTIONS) and _is_packable(layer):
            batch_shape = torch.Size([shape[0] * encoder.batch_size, *shape[1:]])
            model.set_submodule(name, PackedConvolution(layer, batch_shape, relu=name in with_relu))
        elif hardware.uses_onednn and type(layer) is nn.Linear:
            model.set_submodule(name, Linear(layer.weight.data, layer.bias, packed=True))
        elif isinstance(layer, _CONVOLUTIONS):
            layout = torch.channels_last if isinstance(layer, nn.Conv2d) else torch.channels_last_3d
            layer.weight.data = layer.weight.data.contiguous(memory_format=layout)
        elif isinstance(layer, nn.AvgPool3d):
            # torch has no half-precision kernel for this on a CPU.
            layer.register_forward_pre_hook(lambda _, inputs: inputs[0].float())
    return encoder


def _first_convolutions(model: nn.Module, in_order: list[str], folded: set[str]) -> dict[str, nn.Module]:
    """Copies of the 2-D convolutions with folded batch norms that a model opens with, if it does."""
    layers = [(name, layer) for name in in_order if list((layer := model.get_submodule(name)).parameters())]
    opening = itertools.takewhile(
        lambda each: each[0] in folded and isinstance(each[1], nn.Conv2d) and _is_packable(each[1]), layers
    )
    return {name: copy.deepcopy(layer) for name, layer in itertools.islice(opening, _FLOAT32_CONVOLUTIONS)}


def _leave_float32_after(model: nn.Module, in_order: list[str], exact: list[str], dtype: torch.dtype) -> None:
    """Convert the next block's input, or its residual sum would mix two types, which is ten times as slow."""
    later = in_order[in_order.index(exact[-1]) + 1 :]
    following = next((name for name in later if isinstance(model.get_submodule(name), _CONVOLUTIONS)), "")
    block = following.rpartition(".")[0]
    if block and not any(name.startswith(f"{block}.") for name in exact):
        model.get_submodule(block).register_forward_pre_hook(lambda _, inputs: (inputs[0].to(dtype), *inputs[1:]))


def _is_packable(layer: nn.Conv2d | nn.Conv3d) -> bool:
    plain = type(layer).forward in (nn.Conv2d.forward, nn.Conv3d.forward)
    return plain and layer.padding_mode == "zeros" and not isinstance(layer.padding, str)


def _trace(pretrained: Pretrained) -> dict[str, tuple[torch.Size, list[str]]]:
    """For each layer that runs exactly once: its input's shape, and the layers that take its output as it is."""
    shapes: dict[str, list[torch.Size]] = {}
    followers: dict[str, list[str]] = {}
    made: dict[int, tuple[str, Tensor, int]] = {}
    names = {layer: name for name, layer in pretrained.module.named_modules() if not any(layer.children())}

    def before(layer: nn.Module, inputs: tuple[Any, ...]) -> None:
        if inputs and isinstance(x := inputs[0], Tensor) and not isinstance(layer, nn.Identity):
            shapes.setdefault(names[layer], []).append(x.shape)
            # The version tells if something, such as a residual sum, has changed the tensor in place.
            if id(x) in made and made[id(x)][2] == x._version:
                followers.setdefault(made[id(x)][0], []).append(names[layer])

    def after(layer: nn.Module, _: Any, output: Any) -> None:
        if isinstance(output, Tensor) and not isinstance(layer, nn.Identity):
            made[id(output)] = names[layer], output, output._version

    hooks = [
        h for layer in names for h in (layer.register_forward_pre_hook(before), layer.register_forward_hook(after))
    ]
    with torch.no_grad():
        pretrained.embed(pretrained.normalise(torch.zeros(1, *pretrained.framing.shape, dtype=torch.uint8)))
    for hook in hooks:
        hook.remove()
    return {name: (seen[0], followers.get(name, [])) for name, seen in shapes.items() if len(seen) == 1}
