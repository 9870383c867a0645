"""The baseline: PyAV and each library's own float32 pipeline, as its documentation shows them.

It shares no code with reelseek's encoders, so it is also the reference for their vectors.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import av
import numpy as np
import torch
from PIL import Image

from reelseek.core.arrays import Array, slices
from reelseek.extract.encoders.spec import Spec

Pipeline = Callable[[Sequence[Sequence[Image.Image]]], torch.Tensor]
"""Takes a batch of inputs, each a list of one frame or of a clip's frames."""


def library_pipeline(spec: Spec) -> Pipeline:
    builders = {"open_clip": _open_clip, "timm": _timm, "transformers": _transformers, "torchvision": _torchvision}
    return builders[spec.library](spec)


def _open_clip(spec: Spec) -> Pipeline:
    import open_clip

    architecture, _, tag = spec.model.partition("/")
    model, _, transform = open_clip.create_model_and_transforms(architecture, spec.weights_file or tag)
    model.eval()
    return lambda batch: model.encode_image(torch.stack([transform(frames[0]) for frames in batch]))


def _timm(spec: Spec) -> Pipeline:
    import timm

    model = timm.create_model(spec.model, pretrained=True, num_classes=0).eval()
    transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
    return lambda batch: model(torch.stack([transform(frames[0]) for frames in batch]))


def _transformers(spec: Spec) -> Pipeline:
    import transformers

    model = transformers.AutoModel.from_pretrained(spec.model).eval()
    processor = transformers.AutoImageProcessor.from_pretrained(spec.model)
    if hasattr(model, "get_video_features"):
        return lambda batch: model.get_video_features(**processor(list(batch), return_tensors="pt")).pooler_output

    def embed(batch: Sequence[Sequence[Image.Image]]) -> torch.Tensor:
        return model.get_image_features(**processor([frames[0] for frames in batch], return_tensors="pt")).pooler_output

    return embed


def _torchvision(spec: Spec) -> Pipeline:
    from torchvision import models
    from torchvision.transforms.functional import pil_to_tensor

    weights: Any = models.get_model_weights(spec.model).DEFAULT
    model = models.get_model(spec.model, weights=None if spec.weights_file else weights).eval()
    if spec.weights_file:
        model.load_state_dict(torch.load(spec.weights_file, weights_only=True))
    model.fc = model.head = model.classifier = torch.nn.Identity()
    transform = weights.transforms()
    return lambda batch: model(torch.stack([transform(torch.stack([*map(pil_to_tensor, clip)])) for clip in batch]))


@torch.inference_mode()
def plain_loop(pipeline: Pipeline, path: Path, rows: Array, batch_size: int) -> Array:
    """Decode every frame, and encode those numbered in ``rows``, shaped ``(rows, frames a row)``."""
    wanted = set(rows.ravel().tolist())
    with av.open(str(path)) as container:
        stream = container.streams.video[0]
        stream.codec_context.thread_type = "AUTO"
        # Most MSR-VTT copies have wide pixels, and the two loops must see the same picture.
        aspect = float(stream.sample_aspect_ratio or 1)
        width = round(stream.codec_context.width * (aspect if abs(aspect - 1) > 0.02 else 1))
        images = {n: frame.to_image(width=width) for n, frame in enumerate(container.decode(stream)) if n in wanted}
    inputs = [[images[number] for number in row] for row in rows.tolist()]
    return np.concatenate([pipeline(inputs[part]).numpy() for part in slices(len(inputs), batch_size)])
