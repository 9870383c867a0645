"""Encoders' names. Nothing here loads a model."""

import importlib.util
import re
from dataclasses import dataclass, replace
from pathlib import Path

from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.files import checked_name, fingerprint
from reelseek.extract.encoders.trust import require_trust

LIBRARIES = ("open_clip", "transformers", "timm", "torchvision", "python")
PRESETS = {
    "clip": "open_clip:ViT-B-32-quickgelu/openai",
    "siglip": "transformers:google/siglip-base-patch16-224",
    "siglip2": "transformers:google/siglip2-base-patch16-224",
    "xclip": "transformers:microsoft/xclip-base-patch32",
    "timesformer": "transformers:facebook/timesformer-base-finetuned-k400",
    "videomae": "transformers:MCG-NJU/videomae-base-finetuned-kinetics",
    "resnext": "timm:resnext50_32x4d.a1h_in1k",
    "resnext101": "timm:resnext101_32x8d.tv2_in1k",
    "wsl": "timm:resnext101_32x32d.fb_wsl_ig1b_ft_in1k",
    "resnet152": "timm:resnet152.a1h_in1k",
    "r2plus1d": "torchvision:r2plus1d_18",
    "r3d": "torchvision:r3d_18",
    "mc3": "torchvision:mc3_18",
    "s3d": "torchvision:s3d",
    "swin3d": "torchvision:swin3d_t",
}
TUNED_WEIGHTS = "encoder.safetensors"
"""The file in a model's folder that makes the model an encoder, as ``clip-ft`` does."""


@dataclass(frozen=True)
class Spec:
    """``library:model``, with ``@file`` for local weights. A relative file lies in the store."""

    library: str
    model: str
    weights_file: str = ""

    @classmethod
    def parse(cls, text: str) -> "Spec":
        name, _, weights_file = text.partition("@")
        name = PRESETS.get(name.lower(), name)
        if _is_open_clip_architecture(name.partition("/")[0]):
            name = f"open_clip:{name}"
        library, _, model = name.partition(":")
        if library not in LIBRARIES or not model:
            raise unknown("feature", text, [*PRESETS, *(f"{library}:MODEL" for library in LIBRARIES)])
        return cls(library, model, weights_file)

    def __str__(self) -> str:
        return f"{self.library}:{self.model}" + (f"@{self.weights_file}" if self.weights_file else "")

    def cache_key(self) -> list[object]:
        """Changes when the model does, or any local file that it is loaded from."""
        local = [Path(self.weights_file), *sorted(Path(self.model.removeprefix("local-dir:")).glob("*.*"))]
        stamps = [(fingerprint(file), file.stat().st_mtime_ns) for file in local if file.is_file()]
        return [self.library, self.model, stamps]

    def located(self, store_root: Path) -> "Spec":
        """Ready to load: trusted, and with its weights file, if any, as an absolute path that exists."""
        require_trust(self, store_root)
        if not self.weights_file:
            return self
        path = store_root / self.weights_file
        if not path.is_file():
            raise ReelseekError(f"No weights file at '{path}'.")
        return replace(self, weights_file=str(path))


def _is_open_clip_architecture(name: str) -> bool:
    # Importing open_clip to ask would take seconds.
    found = importlib.util.find_spec("open_clip")
    return bool(found and found.origin and (Path(found.origin).parent / "model_configs" / f"{name}.json").is_file())


def parse_feature(text: str) -> tuple[str, Spec]:
    """The feature name and encoder in ``clip``, ``timm:resnet18`` or ``mine=r3d@weights.pth``."""
    named = re.fullmatch(r"([^:@/=]+)=(.+)", text)
    encoder = named[2] if named else text
    spec = Spec.parse(encoder)
    if spec.weights_file:
        spec = replace(spec, weights_file=str(Path(spec.weights_file).expanduser().absolute()))
    short = encoder.partition("@")[0].lower()
    model = spec.model.rpartition(":")[2] if spec.library == "python" else spec.model
    default = short if short in PRESETS else re.sub(r"[^\w.+-]+", "-", model).strip("-.")
    return checked_name("feature", named[1] if named else default), spec
