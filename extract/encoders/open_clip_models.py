"""open_clip's models: ``ARCHITECTURE/TAG``, ``ARCHITECTURE@FILE`` or ``hf-hub:ORG/REPO``."""

import logging
from collections.abc import Sequence
from typing import Any

import open_clip
import torch
from torch import Tensor

from reelseek.core.errors import unknown
from reelseek.extract.encoders.hub import fetch, with_vocabulary
from reelseek.extract.encoders.pretrained import PortableText, Pretrained, load_weights_file
from reelseek.extract.encoders.spec import PRESETS, Spec
from reelseek.extract.encoders.tokenizing import Tokenizing
from reelseek.extract.encoders.tower import Blueprint, TowerConfig, fold_quick_gelu, patch_embedding
from reelseek.extract.sampling import Framing

_LAYERS = {"norm1": "ln_1.", "qkv": "attn.in_proj_", "out": "attn.out_proj."}
_LAYERS |= {"norm2": "ln_2.", "fc1": "mlp.c_fc.", "fc2": "mlp.c_proj."}


def load(spec: Spec) -> Pretrained:
    architecture, tag, config = _choose_weights(spec)

    def create() -> Any:
        return open_clip.create_model(
            architecture,
            pretrained=spec.weights_file or tag,
            require_pretrained=True,
            # Left alone, open_clip only warns of the wrong activation, and gives wrong vectors.
            force_quick_gelu=config.get("quick_gelu", False),
            force_preprocess_cfg={k: config[k] for k in ("mean", "std", "interpolation", "resize_mode") if k in config},
        )

    logging.getLogger("open_clip").setLevel(logging.CRITICAL)
    model = fetch(spec.model, create)
    if spec.weights_file and tag is None:
        load_weights_file(model, spec.weights_file)  # For these, open_clip ignores `pretrained`.
    tokenizer = fetch(spec.model, lambda: with_vocabulary(open_clip.get_tokenizer(architecture)))
    cfg = model.visual.preprocess_cfg
    height, width = (cfg["size"],) * 2 if isinstance(cfg["size"], int) else cfg["size"]
    squash = (height, width) if cfg["resize_mode"] == "squash" else None
    framing = Framing(height, width, squash, cfg["interpolation"], pad=cfg["resize_mode"] == "longest")

    def tokenize(texts: Sequence[str]) -> Tensor:
        return tokenizer(list(texts))

    return Pretrained(
        model,
        framing,
        cfg["mean"],
        cfg["std"],
        lambda pixels: model.encode_image(pixels, normalize=False),
        tokenize,
        lambda tokens: model.encode_text(tokens, normalize=False),
        lambda: _vision_blueprint(model.visual, cfg),
        lambda: _portable_text(model),
    )


def _choose_weights(spec: Spec) -> tuple[str, str | None, dict[str, Any]]:
    if spec.model.startswith(("hf-hub:", "local-dir:")):
        return spec.model, None, {}
    architecture, _, tag = spec.model.partition("/")
    if architecture not in open_clip.list_models():
        raise unknown("open_clip model", architecture, open_clip.list_models())
    tags = open_clip.list_pretrained_tags_by_model(architecture)
    if tag not in tags and (tag or not spec.weights_file):
        raise unknown("weights", spec.model, [f"{architecture}/{tag}" for tag in tags])
    return architecture, tag, open_clip.get_pretrained_cfg(architecture, tag) if tag else {}


def _blocks(transformer: Any) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors: dict[str, Tensor] = {}
    for number, block in enumerate(transformer.resblocks):
        state = block.state_dict()
        for ours, theirs in _LAYERS.items():
            tensors |= {f"{number}.{ours}.{part}": state[theirs + part] for part in ("weight", "bias")}
    quick = isinstance(block.mlp.gelu, open_clip.transformer.QuickGELU)
    shape = {"blocks": number + 1, "heads": block.attn.num_heads, "eps": block.ln_1.eps}
    return fold_quick_gelu(tensors) if quick else tensors, shape | {"activation": "swish" if quick else "gelu"}


def _ends(norm: Any, projection: Tensor) -> dict[str, Tensor]:
    head = {"head.weight": projection.T, "head.bias": torch.zeros(projection.shape[1])}
    return head | {"final_norm.weight": norm.weight, "final_norm.bias": norm.bias}


def _vision_blueprint(visual: Any, cfg: dict[str, Any]) -> Blueprint:
    tensors, shape = _blocks(visual.transformer)
    tensors |= _ends(visual.ln_post, visual.proj) | patch_embedding(visual.conv1, cfg["mean"], cfg["std"])
    tensors |= {f"pre_norm.{part}": value for part, value in visual.ln_pre.state_dict().items()}
    tensors["position"] = visual.positional_embedding.clone()
    tensors["position"][0] += visual.class_embedding
    return Blueprint(TowerConfig(**shape, pool="first", patch=visual.conv1.stride[0]), tensors)


def _portable_text(model: Any) -> PortableText:
    """The library's own layers, run on a text's tokens alone where it would pad them to 77."""

    def embed(tokens: Tensor) -> Tensor:
        length = tokens.shape[1]
        x = model.token_embedding(tokens) + model.positional_embedding[:length]
        x = model.transformer(x, attn_mask=model.attn_mask[:length, :length])
        return model.ln_final(x[:, -1]) @ model.text_projection

    # Most of these models share OpenAI's vocabulary; the comparison with the library finds any that do not.
    repository = _choose_weights(Spec.parse(PRESETS["clip"]))[2]["hf_hub"].rstrip("/")
    tokenizing = Tokenizing(repository, "tokenizer.json", "repair", model.context_length)
    return PortableText(tokenizing, model.token_embedding, embed)
