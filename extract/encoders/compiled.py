"""Turns a library's model into towers once, checks them against it, and keeps them in the cache."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import save_file

from reelseek.core.arrays import Array, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.files import atomic, cache_folder, digest, fingerprint
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.module_encoder import ModuleEncoder
from reelseek.extract.encoders.pretrained import Pretrained
from reelseek.extract.encoders.quantize import quantize
from reelseek.extract.encoders.spec import PRESETS, Spec
from reelseek.extract.encoders.tower import Blueprint, TowerConfig
from reelseek.extract.encoders.tower_encoders import TowerEncoder, TowerTextEncoder
from reelseek.extract.photographs import sample_pictures
from reelseek.extract.sampling import Framing

_LAYOUT_VERSION = 1
# int8 is used only for weights that have passed the fidelity gate on real footage. Each lists what
# had to be spared to pass: noise in a first block can change what is recognised in a mostly blank frame.
_INT8_APPROVED = {PRESETS["clip"]: ("0",), PRESETS["siglip"]: ("0", "10.fc2")}
_CALIBRATION_PICTURES = 62
_PROBE_TEXTS = ("a dog catches a frisbee", "It's 9/11 <b>Café</b> &amp; co.", "猫 in a box " * 40)
_REFERENCE = Hardware("cpu", "float32")
_NOT_A_PLAIN_TOWER = (AttributeError, KeyError, TypeError, RuntimeError, ReelseekError)


def lowest_cosine(first: Array, second: Array) -> float:
    return float(np.sum(unit(first) * unit(second), -1).min()) if first.shape == second.shape else 0.0


def _int8_sum_bits(spec: Spec, hardware: Hardware) -> int:
    return hardware.int8_sum_bits if str(spec) in _INT8_APPROVED else 0


def _path(spec: Spec, side: str, hardware: Hardware) -> Path:
    local = [spec.weights_file] if spec.weights_file else []
    local += sorted(map(str, Path(spec.model.removeprefix("local-dir:")).glob("*.*")))
    stamps = [(fingerprint(Path(file)), Path(file).stat().st_mtime_ns) for file in local if Path(file).is_file()]
    sum_bits = _int8_sum_bits(spec, hardware) if side == "vision" else 0
    int8 = sum_bits and [sum_bits, _INT8_APPROVED[str(spec)]]
    key = digest([_LAYOUT_VERSION, spec.library, spec.model, stamps, str(hardware.dtype), int8])
    return cache_folder() / "towers" / f"{side}-{key}.safetensors"


def _save(path: Path, blueprint: Blueprint, dtype: torch.dtype, **details: Any) -> None:
    last = f"{blueprint.config.blocks - 1}."

    def stored(name: str, tensor: torch.Tensor) -> torch.Tensor:
        is_matrix = name.endswith(".weight") and tensor.ndim == 2 and tensor.is_floating_point()
        return (tensor.to(dtype) if is_matrix and not name.startswith((last, "head")) else tensor).contiguous()

    tensors = {name: stored(name, tensor.detach()) for name, tensor in blueprint.tensors.items()}
    with atomic(path) as aside:
        save_file(tensors, aside, {"details": json.dumps({"config": asdict(blueprint.config), **details})})


def _load(path: Path) -> tuple[Blueprint, dict[str, Any]] | None:
    try:
        with safe_open(path, "pt") as file:
            details = json.loads(file.metadata()["details"])
            tensors = {name: file.get_tensor(name) for name in file.offset_keys()}
            return Blueprint(TowerConfig(**details["config"]), tensors), details
    except (FileNotFoundError, SafetensorError):
        return None


def cached_vision(spec: Spec, hardware: Hardware) -> tuple[TowerEncoder, bool] | None:
    """The encoder and whether it has a text side, if it has been compiled for such hardware."""
    if not (loaded := _load(_path(spec, "vision", hardware))):
        return None
    blueprint, details = loaded
    resize = details["framing"]["resize"]
    framing = Framing(**details["framing"] | {"resize": tuple(resize) if isinstance(resize, list) else resize})
    return TowerEncoder(blueprint, framing, details["weights"], hardware), details["has_text"]


def cached_text(spec: Spec, hardware: Hardware) -> TowerTextEncoder | None:
    if not (loaded := _load(_path(spec, "text", hardware))):
        return None
    blueprint, details = loaded
    return TowerTextEncoder(blueprint, details["tokenizer"], details["weights"], hardware)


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
        _save(_path(spec, "vision", hardware), blueprint, hardware.dtype, **details)


def compile_text(spec: Spec, pretrained: Pretrained, hardware: Hardware) -> None:
    if pretrained.text_blueprint is None or pretrained.tokenizer_json is None:
        return
    try:
        blueprint, tokenizer = pretrained.text_blueprint(), pretrained.tokenizer_json()
        ours = TowerTextEncoder(blueprint, tokenizer, "", _REFERENCE).encode_text(_PROBE_TEXTS)
    except (*_NOT_A_PLAIN_TOWER, IndexError):
        return
    if lowest_cosine(ours, ModuleEncoder(pretrained, _REFERENCE).encode_text(_PROBE_TEXTS)) > 0.99999:
        _save(_path(spec, "text", hardware), blueprint, hardware.dtype, tokenizer=tokenizer, weights=pretrained.weights)
