"""Turns a library's vision model into a tower once, checks it against the library, and keeps it in the cache."""

import json
from dataclasses import asdict, dataclass
from typing import Any

import torch
from safetensors import safe_open
from safetensors.torch import save

from reelseek.core.arrays import lowest_cosine
from reelseek.core.derived import find_derived, write_derived
from reelseek.core.errors import ReelseekError
from reelseek.core.files import cache_folder, digest
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.module_encoder import ModuleEncoder
from reelseek.extract.encoders.pretrained import Pretrained
from reelseek.extract.encoders.quantize import quantize
from reelseek.extract.encoders.spec import PRESETS, Spec
from reelseek.extract.encoders.tower import Blueprint, TowerConfig
from reelseek.extract.encoders.tower_encoders import TowerEncoder
from reelseek.extract.photographs import sample_pictures
from reelseek.extract.sampling import Framing

_LAYOUT_VERSION = 1
# int8 is used only for weights that have passed the fidelity gate on real footage. Each lists what
# had to be spared to pass: noise in a first block can change what is recognised in a mostly blank frame.
_INT8_APPROVED = {PRESETS["clip"]: ("0",), PRESETS["siglip"]: ("0", "10.fc2"), PRESETS["siglip2"]: ("0", "10.fc2")}
_CALIBRATION_PICTURES = 62
_REFERENCE = Hardware("cpu", "float32")
_NOT_A_PLAIN_TOWER = (AttributeError, KeyError, TypeError, RuntimeError, ReelseekError)


def _int8_sum_bits(spec: Spec, hardware: Hardware) -> int:
    return hardware.int8_sum_bits if str(spec) in _INT8_APPROVED else 0


def _kind(spec: Spec, hardware: Hardware) -> str:
    sum_bits = _int8_sum_bits(spec, hardware)
    int8 = [sum_bits, _INT8_APPROVED[str(spec)]] if sum_bits else None
    return f"vision-{digest([_LAYOUT_VERSION, spec.cache_key(), str(hardware.dtype), int8])}"


def _save(kind: str, blueprint: Blueprint, dtype: torch.dtype, **details: Any) -> None:
    last = f"{blueprint.config.blocks - 1}."

    def stored(name: str, tensor: torch.Tensor) -> torch.Tensor:
        is_matrix = name.endswith(".weight") and tensor.ndim == 2 and tensor.is_floating_point()
        return (tensor.to(dtype) if is_matrix and not name.startswith((last, "head")) else tensor).contiguous()

    tensors = {name: stored(name, tensor.detach()) for name, tensor in blueprint.tensors.items()}
    metadata = {"details": json.dumps({"config": asdict(blueprint.config), **details})}
    write_derived(cache_folder() / "towers", kind, lambda path: path.write_bytes(save(tensors, metadata)))


@dataclass(frozen=True)
class Compiled:
    encoder: TowerEncoder
    has_text: bool


def cached_vision(spec: Spec, hardware: Hardware) -> Compiled | None:
    """``None`` unless it has been compiled for such hardware, and its file is undamaged."""
    path = find_derived(cache_folder() / "towers", _kind(spec, hardware))
    if path is None:
        return None
    with safe_open(path, "pt") as file:
        details = json.loads(file.metadata()["details"])
        tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
    blueprint = Blueprint(TowerConfig(**details["config"]), tensors)
    resize = details["framing"]["resize"]
    framing = Framing(**details["framing"] | {"resize": tuple(resize) if isinstance(resize, list) else resize})
    return Compiled(TowerEncoder(blueprint, framing, details["weights"], hardware), details["has_text"])


def compile_vision(spec: Spec, pretrained: Pretrained, hardware: Hardware) -> None:
    """Cache the vision tower, unless the model turns out not to be a plain transformer."""
    framing = pretrained.framing
    if pretrained.vision_blueprint is None:
        return
    probes = sample_pictures(1, framing.height, framing.width)[:1]
    try:
        blueprint = pretrained.vision_blueprint()
        ours = TowerEncoder(blueprint, framing, "", _REFERENCE).encode(probes)
    except _NOT_A_PLAIN_TOWER:
        return
    if lowest_cosine(ours, ModuleEncoder(pretrained, _REFERENCE).encode(probes)) > 0.99999:
        if sum_bits := _int8_sum_bits(spec, hardware):
            samples = sample_pictures(_CALIBRATION_PICTURES, framing.height, framing.width)
            blueprint = quantize(blueprint, torch.from_numpy(samples), sum_bits, _INT8_APPROVED[str(spec)])
        details = {"framing": asdict(framing), "weights": pretrained.weights, "has_text": bool(pretrained.embed_text)}
        _save(_kind(spec, hardware), blueprint, hardware.dtype, **details)
