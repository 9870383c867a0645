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
TEXT_PRESETS = {"subtitles": "subtitles:ffmpeg", "speech": "whisper:openai/whisper-base", "screen-text": "ocr:pp-ocrv6"}
"""These make timed text. Of them, only ``whisper:`` takes another model."""
_WHISPER_SIZE = re.compile(r"(tiny|base|small|medium)(\.en)?|large(-v\d)?(-turbo)?")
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
        name = (PRESETS | TEXT_PRESETS).get(name.lower(), name)
        if not weights_file and (name in TEXT_PRESETS.values() or re.match("whisper:.", name)):
            library, _, model = name.partition(":")
            return cls(library, f"openai/whisper-{model}" if _WHISPER_SIZE.fullmatch(model) else model)
        if _is_open_clip_architecture(name.partition("/")[0]):
            name = f"open_clip:{name}"
        library, _, model = name.partition(":")
        if library not in LIBRARIES or not model:
            models = (f"{library}:MODEL" for library in (*LIBRARIES, "whisper"))
            raise unknown("feature", text, [*PRESETS, *TEXT_PRESETS, *models])
        return cls(library, model, weights_file)

    @property
    def reads_text(self) -> bool:
        return self.library not in LIBRARIES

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
    default = short if short in PRESETS | TEXT_PRESETS else re.sub(r"[^\w.+-]+", "-", model).strip("-.")
    return checked_name("feature", named[1] if named else default), spec
