"""Turns a library's vision model into a tower once, checks it against the library, and keeps it in the cache."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save

from reelseek.core.derived import write_derived
from reelseek.core.files import digest
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.pretrained import Pretrained
from reelseek.extract.encoders.probe import REFERENCE, Probe, UnfaithfulError
from reelseek.extract.encoders.quantize import quantize
from reelseek.extract.encoders.spec import PRESETS, Spec
from reelseek.extract.encoders.tower import Blueprint, TowerConfig
from reelseek.extract.encoders.tower_cache import find_tower, towers_folder
from reelseek.extract.encoders.tower_encoders import TowerEncoder
from reelseek.extract.photographs import sample_pictures
from reelseek.extract.sampling import Framing

_LAYOUT_VERSION = 2
# int8 is used only for weights that have passed the fidelity gate on real footage. Each lists the layers that
# had to be spared to pass: noise in SigLIP's first block can change what is recognised in a mostly blank frame.
_SIGLIP_SPARED = ("patch", "0.out", "0.fc1", "0.fc2")
_INT8_APPROVED = {PRESETS["clip"]: (), PRESETS["siglip"]: _SIGLIP_SPARED, PRESETS["siglip2"]: _SIGLIP_SPARED}
_CALIBRATION_PICTURES = 62
_SAME_MODEL_COSINES = 0.99999, 0.9999


def _int8_sum_bits(spec: Spec, hardware: Hardware) -> int:
    return hardware.int8_sum_bits if str(spec) in _INT8_APPROVED else 0


def _kind(spec: Spec, hardware: Hardware) -> str:
    sum_bits = _int8_sum_bits(spec, hardware)
    int8 = [sum_bits, _INT8_APPROVED[str(spec)]] if sum_bits else None
    computes_in = [hardware.torch_device.type, str(hardware.dtype)]
    return f"vision-{digest([_LAYOUT_VERSION, spec.cache_key(), computes_in, int8])}"


def _save(kind: str, blueprint: Blueprint, dtype: torch.dtype, details: dict[str, Any]) -> None:
    def stored(name: str, tensor: torch.Tensor) -> torch.Tensor:
        is_matrix = name.endswith(".weight") and tensor.ndim == 2 and tensor.is_floating_point()
        return (tensor.to(dtype) if is_matrix and not blueprint.config.is_in_the_readout(name) else tensor).contiguous()

    tensors = {name: stored(name, tensor.detach()) for name, tensor in blueprint.tensors.items()}
    metadata = {"details": json.dumps({"config": asdict(blueprint.config), **details})}
    write_derived(towers_folder(), kind, lambda path: path.write_bytes(save(tensors, metadata)))


@dataclass(frozen=True)
class Compiled:
    encoder: TowerEncoder
    has_text: bool


def cached_vision(spec: Spec, hardware: Hardware) -> Compiled | None:
    """``None`` unless it has been compiled for such hardware, and its file is undamaged."""
    path = find_tower(_kind(spec, hardware))
    if path is None:
        return None
    with safe_open(path, "pt") as file:
        details = json.loads(file.metadata()["details"])
        tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    blueprint = Blueprint(TowerConfig(**details["config"]), tensors)
    resize = details["framing"]["resize"]
    framing = Framing(**details["framing"] | {"resize": tuple(resize) if isinstance(resize, list) else resize})
    return Compiled(TowerEncoder(blueprint, framing, details["weights_checksum"], hardware), details["has_text"])


def compile_vision(spec: Spec, pretrained: Pretrained, hardware: Hardware, probe: Probe) -> None:
    """Cache the vision tower, unless the model is no plain transformer or the tower fails on this hardware."""
    framing, checksum = pretrained.framing, pretrained.weights_checksum
    if pretrained.vision_blueprint is None:
        return
    try:
        blueprint = pretrained.vision_blueprint()
        probe.checked(lambda: TowerEncoder(blueprint, framing, checksum, REFERENCE), _SAME_MODEL_COSINES)
        if sum_bits := _int8_sum_bits(spec, hardware):
            samples = sample_pictures(_CALIBRATION_PICTURES, framing.height, framing.width)
            blueprint = quantize(blueprint, torch.from_numpy(samples), sum_bits, _INT8_APPROVED[str(spec)])
        probe.checked(lambda: TowerEncoder(blueprint, framing, checksum, hardware))
    except (AttributeError, KeyError, TypeError, RuntimeError, UnfaithfulError):
        return
    details = {"framing": asdict(framing), "weights_checksum": checksum, "has_text": bool(pretrained.embed_text)}
    _save(_kind(spec, hardware), blueprint, hardware.dtype, details)
