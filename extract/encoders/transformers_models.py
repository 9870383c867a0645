"""transformers' dual encoders, video models and text models, by hub name or local folder."""

from collections.abc import Callable, Sequence
from typing import Any

import torch
import transformers
from torch import Tensor

from reelseek.core.errors import ReelseekError, abridge
from reelseek.extract.encoders.hub import fetch, with_vocabulary
from reelseek.extract.encoders.pretrained import PortableText, Pretrained, load_weights_file
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.encoders.tokenizing import Tokenizing
from reelseek.extract.encoders.tower import Blueprint, TowerConfig, patch_embedding
from reelseek.extract.sampling import Framing

# The time that a clip spanned when each model was trained on Kinetics.
_CLIP_SECONDS = {"xclip": 8.0, "timesformer": 8.0, "videomae": 2.13}
_INTERPOLATIONS: dict[int, Any] = {0: "nearest", 1: "lanczos", 2: "bilinear", 3: "bicubic"}


def load_model(name: str, kind: Any = None) -> Any:
    """A float32 model whose every weight came from the checkpoint."""
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    model, report = fetch(
        name,
        lambda: (kind or transformers.AutoModel).from_pretrained(
            name, dtype=torch.float32, output_loading_info=True, trust_remote_code=False
        ),
    )
    if missing := sorted(report["missing_keys"]):
        raise ReelseekError(f"'{name}' lacks weights that its model needs: {abridge(missing, 3)}.")
    return model.eval()


def load_tokenizer(name: str) -> Any:
    load = transformers.AutoTokenizer.from_pretrained
    return fetch(name, lambda: with_vocabulary(load(name, trust_remote_code=False)))


def load(spec: Spec) -> Pretrained:
    name = spec.model
    transformers.logging.set_verbosity_error()
    config = fetch(name, lambda: transformers.AutoConfig.from_pretrained(name, trust_remote_code=False))
    # A fine-tuned VideoMAE keeps its last norm in the classifier.
    classifies = config.model_type == "videomae" and config.use_mean_pooling
    model = load_model(name, transformers.AutoModelForVideoClassification if classifies else None)
    if spec.weights_file:
        load_weights_file(model, spec.weights_file)
    if classifies:
        model.classifier = torch.nn.Identity()
    processor = fetch(name, lambda: transformers.AutoImageProcessor.from_pretrained(name, trust_remote_code=False))
    framing = _framing(processor, config)
    pretrained = Pretrained(model, framing, processor.image_mean, processor.image_std, _embedder(model))
    if hasattr(model, "get_image_features") and hasattr(model, "get_text_features"):
        _add_text(pretrained, model, load_tokenizer(name))
    if config.model_type == "siglip":
        pretrained.vision_blueprint = lambda: _siglip_vision(model.vision_model, processor)
        pretrained.portable_text = lambda: _siglip_text(name, model)
    return pretrained


def _framing(processor: Any, config: Any) -> Framing:
    size = dict(processor.size)
    resize = size.get("shortest_edge") or (size["height"], size["width"])
    crop = dict(processor.crop_size) if getattr(processor, "do_center_crop", False) else size
    if not crop.get("height"):
        raise ReelseekError(f"'{config.name_or_path}' takes pictures of varying size, which is not supported.")
    frames = getattr(getattr(config, "vision_config", config), "num_frames", 0)
    seconds = _CLIP_SECONDS.get(config.model_type, frames / 7.5)
    interpolation = _INTERPOLATIONS[int(processor.resample)]
    return Framing(crop["height"], crop["width"], resize, interpolation, False, True, frames, seconds)


def _embedder(model: Any) -> Callable[[Tensor], Tensor]:
    if features := getattr(model, "get_video_features", None) or getattr(model, "get_image_features", None):
        return lambda pixels: features(pixel_values=pixels).pooler_output

    def embed(pixels: Tensor) -> Tensor:
        output = model(pixel_values=pixels)
        if (pooled := output.get("logits", output.get("pooler_output"))) is not None:
            return pooled.flatten(1)
        tokens = output.last_hidden_state
        return tokens.mean(1) if model.config.model_type == "videomae" else tokens[:, 0]

    return embed


def _add_text(pretrained: Pretrained, model: Any, tokenizer: Any) -> None:
    length = min(tokenizer.model_max_length, model.config.text_config.max_position_embeddings)
    # SigLIP was trained on lower case and with its padding in view, and gives other vectors otherwise.
    is_siglip = model.config.model_type.startswith("siglip")

    def tokenize(texts: Sequence[str]) -> Tensor:
        texts = [text.lower() if is_siglip else text for text in texts]
        batch = tokenizer(texts, padding="max_length", truncation=True, max_length=length, return_tensors="pt")
        return batch["input_ids"] if is_siglip else torch.stack([batch["input_ids"], batch["attention_mask"]], 1)

    def embed_text(tokens: Tensor) -> Tensor:
        if is_siglip:
            return model.get_text_features(tokens).pooler_output
        return model.get_text_features(tokens[:, 0], tokens[:, 1]).pooler_output

    pretrained.tokenize, pretrained.embed_text = tokenize, embed_text


def _layers(prefix: str, **modules: Any) -> dict[str, Tensor]:
    return {
        f"{prefix}{name}.{part}": getattr(module, part)
        for name, module in modules.items()
        for part in ("weight", "bias")
    }


def _siglip_blocks(tower: Any) -> tuple[dict[str, Tensor], dict[str, Any]]:
    tensors: dict[str, Tensor] = {}
    for number, layer in enumerate(tower.encoder.layers):
        attention, mlp = layer.self_attn, layer.mlp
        tensors |= _layers(f"{number}.", norm1=layer.layer_norm1, out=attention.out_proj, norm2=layer.layer_norm2)
        tensors |= _layers(f"{number}.", fc1=mlp.fc1, fc2=mlp.fc2)
        for part in ("weight", "bias"):
            tensors[f"{number}.qkv.{part}"] = torch.cat(
                [getattr(attention, f"{p}_proj").state_dict()[part] for p in "qkv"]
            )
    tensors["position"] = tower.embeddings.position_embedding.weight
    config = tower.config
    return tensors, {"heads": config.num_attention_heads, "eps": config.layer_norm_eps, "activation": "gelu_tanh"}


def _siglip_vision(tower: Any, processor: Any) -> Blueprint:
    """The pooling head is one more block, whose query is a constant."""
    tensors, shape = _siglip_blocks(tower)
    head, last, patches = tower.head, len(tower.encoder.layers), tower.embeddings.patch_embedding
    tensors |= patch_embedding(patches, processor.image_mean, processor.image_std)
    tensors |= _layers(f"{last}.", norm1=tower.post_layernorm, out=head.attention.out_proj, norm2=head.layernorm)
    tensors |= _layers(f"{last}.", fc1=head.mlp.fc1, fc2=head.mlp.fc2)
    weight, bias = head.attention.in_proj_weight.clone(), head.attention.in_proj_bias.clone()
    width = weight.shape[1]
    bias[:width] += weight[:width] @ head.probe.flatten()
    weight[:width] = 0
    tensors |= {f"{last}.qkv.weight": weight, f"{last}.qkv.bias": bias}
    return Blueprint(TowerConfig(**shape, blocks=last + 1, pool="probe", patch=patches.stride[0]), tensors)


def _siglip_text(name: str, model: Any) -> PortableText:
    tokenizer, length = load_tokenizer(name), model.config.text_config.max_position_embeddings
    if isinstance(tokenizer, transformers.GemmaTokenizer):
        # SigLIP 2's. As tokenizer.json, its quarter of a million tokens take twenty times as long to load.
        tokenizing = Tokenizing(name, "tokenizer.model", "lower-case", length, tokenizer.pad_token_id)
    else:
        tokenizing = Tokenizing(name, "tokenizer.json", "no-punctuation", length, tokenizer.pad_token_id)
    table = model.text_model.embeddings.token_embedding
    return PortableText(tokenizing, table, lambda tokens: model.get_text_features(tokens).pooler_output)
