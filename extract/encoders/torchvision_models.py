"""torchvision's Kinetics video models. The feature is what the classifier would see."""

import re

from torch import nn
from torchvision import models

from reelseek.core.errors import ReelseekError, unknown
from reelseek.extract.encoders.hub import fetch
from reelseek.extract.encoders.pretrained import Pretrained, load_weights_file
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.sampling import Framing


def clip_sampling(name: str) -> tuple[int, float]:
    """The frames in a clip and their rate, with which the weights were evaluated. Only their description has these."""
    described = models.get_model_weights(name).DEFAULT.meta["_docs"]
    frames, fps = (re.search(rf"`{setting}=([\d.]+)`", described) for setting in ("clip_len", "frame_rate"))
    if not (frames and fps):
        raise ReelseekError(f"This torchvision does not say how '{name}' samples its clips.")
    return int(frames[1]), float(fps[1])


def load(spec: Spec) -> Pretrained:
    name = spec.model
    if name not in (known := models.list_models(models.video)):
        raise unknown("torchvision video model", name, known)
    weights = models.get_model_weights(name).DEFAULT
    if spec.weights_file:
        model = models.get_model(name)
        load_weights_file(model, spec.weights_file)
    else:
        model = fetch(name, lambda: models.get_model(name, weights=weights))
    setattr(model, next(head for head in ("fc", "head", "classifier") if hasattr(model, head)), nn.Identity())
    transform = weights.transforms()
    frames, fps = clip_sampling(name)
    resize = tuple(transform.resize_size) if len(transform.resize_size) == 2 else transform.resize_size[0]
    height, width = transform.crop_size
    framing = Framing(
        height, width, resize, "bilinear-aliased", clip_frames=frames, clip_seconds=round(frames / fps, 3)
    )
    return Pretrained(model, framing, transform.mean, transform.std, lambda clips: model(clips.transpose(1, 2)))
