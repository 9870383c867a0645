"""int8 weights and activations for a tower, in spite of its outlier channels.

Each layer's input is centred and scaled channel by channel, with the inverse folded into its weights
(SmoothQuant; Xiao et al., 2023). The layer before it absorbs that scaling, so it costs nothing at run time.
"""

from collections.abc import Collection
from dataclasses import dataclass, field

import torch
from torch import Tensor

from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.int8_layers import ACTIVATION_FLOOR, ROUNDING, ZERO_CODE
from reelseek.extract.encoders.tower import MID_GREY, Blueprint, Layer, Tower

_SMOOTHING = 0.7
_DAMPING = 0.6
_MOST_DAMPING = 0.2
_HEADROOM = 1.1


@dataclass
class _Seen:
    """Per-channel statistics of a layer's input, a row for each batch."""

    low: list[Tensor] = field(default_factory=list)
    high: list[Tensor] = field(default_factory=list)
    mean: list[Tensor] = field(default_factory=list)


def weight_steps(weight: Tensor, sum_bits: int) -> Tensor:
    """The finest step for each row's int8 codes at which no input overflows."""
    reach = weight.abs().amax(1)
    if sum_bits == 16:
        # Two neighbours times 255 must fit. Bounding their sum, not each to 7 bits, keeps most of the eighth.
        reach = reach.maximum((weight[:, 1:] + weight[:, :-1]).abs().amax(1))
    return reach.clamp(min=1e-12) / 127


def quantize(blueprint: Blueprint, samples: Tensor, sum_bits: int, spared: Collection[str] = ()) -> Blueprint:
    """Quantize for kernels that add pairs of products in ``sum_bits``, calibrated on ``samples``.

    The last block stays as it is, since it costs little. So do the ``spared`` layers, such as ``0.fc1``.
    """
    quantizer = _Quantizer(blueprint, _observe(blueprint, samples), sum_bits)
    width, floor = blueprint.tensors["position"].shape[1], ACTIVATION_FLOOR[blueprint.config.activation]
    if "patch" not in spared:
        quantizer.round_patch_embedding()
    for n in range(blueprint.config.blocks - 1):
        if f"{n}.out" not in spared:
            # Attention averages its values, so scaling and shifting them does the same to its output.
            quantizer.smooth(f"{n}.out", f"{n}.qkv", slice(2 * width, None), offset=0)
        for name, norm in ((f"{n}.qkv", f"{n}.norm1"), (f"{n}.fc1", f"{n}.norm2")):
            if name not in spared:
                quantizer.smooth(name, norm, slice(None), offset=ZERO_CODE + ROUNDING)
        if f"{n}.fc2" not in spared:
            quantizer.damp(f"{n}.fc2", floor)
    return Blueprint(blueprint.config, quantizer.tensors)


class _Quantizer:
    """Replaces the layers of a copy of a blueprint's ``tensors``, one by one."""

    def __init__(self, blueprint: Blueprint, seen: dict[str, _Seen], sum_bits: int) -> None:
        self.tensors, self._seen, self._sum_bits = dict(blueprint.tensors), seen, sum_bits

    def smooth(self, name: str, feeder: str, rows: slice, offset: float) -> None:
        """Make some rows of ``feeder`` give evened-out values around ``offset``, and ``name`` take them."""
        tensors, seen = self.tensors, self._seen[name]
        low, high = torch.stack(seen.low).amin(0), torch.stack(seen.high).amax(0)
        centre, reach = (high + low) / 2, (high - low) / 2 * _HEADROOM + 1e-4
        weight = tensors[f"{name}.weight"]
        step = reach**_SMOOTHING / weight.abs().amax(0).clamp(min=1e-5) ** (1 - _SMOOTHING)
        step *= (reach / step).max() / 127
        gain, shift = tensors[f"{feeder}.weight"].clone(), tensors[f"{feeder}.bias"].clone()
        gain[rows] /= step if gain.ndim == 1 else step[:, None]
        shift[rows] = (shift[rows] - centre) / step + offset
        tensors.update({f"{feeder}.weight": gain, f"{feeder}.bias": shift})
        tensors[f"{name}.bias"] = tensors[f"{name}.bias"] + weight @ centre
        self._round(name, weight * step, (torch.stack(seen.mean).mean(0) - centre) / step, int(offset))

    def damp(self, name: str, floor: float) -> None:
        """For a layer that follows an activation. Channels that often peak would set every token's step."""
        seen = self._seen[name]
        peak = torch.stack(seen.high).mean(0)
        damping = ((peak.median().clamp(min=floor) / peak.clamp(min=1e-3)) ** _DAMPING).clamp(_MOST_DAMPING, 1)
        self.tensors[f"{name}.damping"] = damping
        self._round(name, self.tensors[f"{name}.weight"] / damping, torch.stack(seen.mean).mean(0) * damping, 0)

    def round_patch_embedding(self) -> None:
        """Pixels are codes already. Each weight's error passes to the next of its colour, so it cancels where flat."""
        weight = self.tensors["patch.weight"]
        scale = weight_steps(weight, self._sum_bits) * 127 / 125  # Two neighbours may each gain a code.
        running = (weight / scale[:, None]).unflatten(1, (-1, 3)).cumsum(1).round()
        codes = running.diff(dim=1, prepend=torch.zeros_like(running[:, :1])).flatten(1)
        self._keep("patch", codes, scale, self.tensors["patch.bias"], MID_GREY)

    def _round(self, name: str, weight: Tensor, mean_input: Tensor, zero_code: int) -> None:
        """The bias takes up what rounding does to the mean input."""
        scale = weight_steps(weight, self._sum_bits)
        codes = (weight / scale[:, None]).round()
        bias = self.tensors[f"{name}.bias"] + (weight - codes * scale[:, None]) @ mean_input
        self._keep(name, codes, scale, bias, zero_code)

    def _keep(self, name: str, codes: Tensor, scale: Tensor, bias: Tensor, zero_code: int) -> None:
        """The layer's inputs will stand for ``input - zero_code``."""
        bias = bias - zero_code * scale * codes.sum(1)
        self.tensors.update({f"{name}.weight": codes.to(torch.int8), f"{name}.scale": scale, f"{name}.bias": bias})


def _observe(blueprint: Blueprint, samples: Tensor) -> dict[str, _Seen]:
    tower = Tower(blueprint, Hardware("cpu", "half"))
    seen = {name: _Seen() for name in tower.layers if name.endswith(("qkv", "out", "fc1", "fc2"))}

    def watched(layer: Layer, record: _Seen) -> Layer:
        def call(x: Tensor) -> Tensor:
            rows = x.flatten(0, -2).float()
            record.low.append(rows.amin(0))
            record.high.append(rows.amax(0))
            record.mean.append(rows.mean(0))
            return layer(x)

        return call

    tower.layers |= {name: watched(tower.layers[name], record) for name, record in seen.items()}
    for batch in samples.split(4):
        tower(batch)
    return seen
