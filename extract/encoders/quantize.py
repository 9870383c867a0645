"""int8 weights and activations for a tower, in spite of its outlier channels.

Each layer's input is centred and scaled channel by channel, with the inverse folded into its weights
(SmoothQuant; Xiao et al., 2023). The layer before it absorbs that scaling, so it costs nothing at run time.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.tower import ACTIVATION_FLOOR, Blueprint, Tower

_SMOOTHING = 0.7
_DAMPING = 0.6
_HEADROOM = 1.1


@dataclass
class _Seen:
    """Per-channel statistics of a layer's input, a row for each batch."""

    low: list[Tensor]
    high: list[Tensor]
    mean: list[Tensor]


def weight_steps(weight: Tensor, sum_bits: int) -> Tensor:
    """The finest step for each row's int8 codes at which no input overflows."""
    reach = weight.abs().amax(1)
    if sum_bits == 16:
        # Two neighbours times 255 must fit. Bounding their sum, not each to 7 bits, keeps most of the eighth.
        reach = reach.maximum((weight[:, 1:] + weight[:, :-1]).abs().amax(1))
    return reach.clamp(min=1e-12) / 127


def quantize(blueprint: Blueprint, samples: Tensor, sum_bits: int, spared: Sequence[str] = ()) -> Blueprint:
    """Quantize for kernels that add pairs of products in ``sum_bits``, calibrated on ``samples``.

    The patch embedding and the last block stay as they are: they cost little and are the most sensitive.
    So do the ``spared`` blocks, such as ``0``, and second MLP layers, such as ``10.fc2``.
    """
    seen, tensors = _observe(blueprint, samples), dict(blueprint.tensors)

    def round_weights(name: str, weight: Tensor, mean_input: Tensor, zero: float) -> None:
        """The layer will get codes, which stand for ``code - zero``."""
        scale = weight_steps(weight, sum_bits)
        codes = (weight / scale[:, None]).round()
        rounded = codes * scale[:, None]
        bias = tensors[f"{name}.bias"] + (weight - rounded) @ mean_input - zero * rounded.sum(1)
        tensors.update({f"{name}.weight": codes.to(torch.int8), f"{name}.scale": scale, f"{name}.bias": bias})

    def smooth(name: str, feeder: str, rows: slice, offset: float) -> None:
        """Make some rows of ``feeder`` give evened-out values around ``offset``, and ``name`` take them."""
        low, high = torch.stack(seen[name].low).amin(0), torch.stack(seen[name].high).amax(0)
        centre, reach = (high + low) / 2, (high - low) / 2 * _HEADROOM + 1e-4
        weight = tensors[f"{name}.weight"]
        step = reach**_SMOOTHING / weight.abs().amax(0).clamp(min=1e-5) ** (1 - _SMOOTHING)
        step *= (reach / step).max() / 127
        gain, shift = tensors[f"{feeder}.weight"].clone(), tensors[f"{feeder}.bias"].clone()
        gain[rows] /= step if gain.ndim == 1 else step[:, None]
        shift[rows] = (shift[rows] - centre) / step + offset
        tensors.update({f"{feeder}.weight": gain, f"{feeder}.bias": shift})
        tensors[f"{name}.bias"] = tensors[f"{name}.bias"] + weight @ centre
        round_weights(name, weight * step, (torch.stack(seen[name].mean).mean(0) - centre) / step, int(offset))

    width = tensors["position"].shape[1]
    for n in range(blueprint.config.blocks - 1):
        if str(n) in spared:
            continue
        # Attention averages its values, so scaling and shifting them does the same to its output.
        smooth(f"{n}.out", f"{n}.qkv", slice(2 * width, None), 0)
        smooth(f"{n}.qkv", f"{n}.norm1", slice(None), 128.5)
        smooth(f"{n}.fc1", f"{n}.norm2", slice(None), 128.5)
        if f"{n}.fc2" in spared:
            continue
        name, floor = f"{n}.fc2", ACTIVATION_FLOOR[blueprint.config.activation]
        # Channels that often peak would set every token's step, so they are damped.
        peak = torch.stack(seen[name].high).mean(0)
        damping = (peak.median().clamp(min=floor) / peak.clamp(min=1e-3)).clamp(max=1) ** _DAMPING
        tensors[f"{n}.damping"] = damping
        mean = torch.stack(seen[name].mean).mean(0)
        round_weights(name, tensors[f"{name}.weight"] / damping, mean * damping, floor)
    return Blueprint(blueprint.config, tensors)


def _observe(blueprint: Blueprint, samples: Tensor) -> dict[str, _Seen]:
    tower = Tower(blueprint, Hardware("cpu", "half"))
    seen: dict[str, _Seen] = {}

    def watched(name: str, layer: Callable[[Tensor], Tensor]) -> Callable[[Tensor], Tensor]:
        def call(x: Tensor) -> Tensor:
            rows, record = x.flatten(0, -2).float(), seen.setdefault(name, _Seen([], [], []))
            record.low.append(rows.amin(0))
            record.high.append(rows.amax(0))
            record.mean.append(rows.mean(0))
            return layer(x)

        return call

    tower.layers = {name: layer if "norm" in name else watched(name, layer) for name, layer in tower.layers.items()}
    for batch in samples.split(4):
        tower(batch)
    return seen
