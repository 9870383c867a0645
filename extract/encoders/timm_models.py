"""timm's image models. The feature is what the classifier would see."""

import math

import timm

from reelseek.core.errors import unknown
from reelseek.extract.encoders.hub import fetch
from reelseek.extract.encoders.pretrained import Pretrained, load_weights_file
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.sampling import Framing


def load(spec: Spec) -> Pretrained:
    name = spec.model.removeprefix("timm/")
    if ":" not in name and not timm.is_model(name):
        raise unknown("timm model", name, timm.list_models())
    model = fetch(name, lambda: timm.create_model(name, pretrained=not spec.weights_file))
    if spec.weights_file:
        load_weights_file(model, spec.weights_file)
    config = timm.data.resolve_model_data_config(model)
    _, height, width = config["input_size"]
    scaled = math.floor(height / config["crop_pct"]), math.floor(width / config["crop_pct"])
    resize = scaled if config["crop_mode"] == "squash" else max(scaled)
    framing = Framing(height, width, resize, config["interpolation"], pad=config["crop_mode"] == "border")
    return Pretrained(
        model,
        framing,
        config["mean"],
        config["std"],
        lambda pixels: model.forward_head(model.forward_features(pixels), pre_logits=True),
    )
