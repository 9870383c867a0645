"""Frozen text features, computed once and kept."""

import secrets
from collections.abc import Callable, Sequence
from functools import cached_property
from pathlib import Path

import numpy as np
import torch

from reelseek.core.arrays import Array, positions_in, slices, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.files import atomic, cache_folder, digest, hash64
from reelseek.core.hardware import Hardware
from reelseek.core.progress import task
from reelseek.extract.encoders.protocol import weights_of
from reelseek.extract.encoders.spec import Spec
from reelseek.extract.encoders.text_tower import load_text_encoder
from reelseek.store.store import Store

Encode = Callable[[Sequence[str]], Array]
_TEXTS_A_FILE = 2048


class TextVectors:
    """Texts to ``(texts, dim) float16``. The encoder is loaded only when a text is not in the cache."""

    def __init__(self, name: str, folder: Path, load: Callable[[], Encode]) -> None:
        self._name, self._folder, self._load = name, folder, load

    @cached_property
    def _encode(self) -> Encode:
        return self._load()

    def fresh(self, texts: Sequence[str]) -> Array:
        """Encode without the cache, which is quicker for a few queries and leaves no trace of them."""
        return self._encode(texts).astype(np.float16)

    def kept(self, texts: Sequence[str]) -> Array:
        hashes = np.array([hash64(text.encode(errors="replace")) for text in texts], np.uint64)
        keys, first, inverse = np.unique(hashes, return_index=True, return_inverse=True)
        found: list[tuple[Array, Array]] = []
        missing = np.ones(len(keys), bool)
        for file in self._folder.glob("*.npy"):
            table = np.load(file, mmap_mode="r")
            at = positions_in(keys, table["key"])
            found.append((at[at >= 0], table["vector"][at >= 0]))
            missing[at[at >= 0]] = False
        # In order of length, so that batches need little padding.
        todo = np.flatnonzero(missing)
        todo = todo[np.argsort([len(texts[number]) for number in first[todo]], kind="stable")]
        with task(f"Encoding text with {self._name}", len(todo), "texts") as advance:
            for part in slices(len(todo), _TEXTS_A_FILE):
                blocks = []
                for block in np.array_split(todo[part], 1 + len(todo[part]) // 256):
                    blocks.append(self.fresh([texts[number] for number in first[block]]))
                    advance(len(block), "")
                found.append((todo[part], np.concatenate(blocks)))
                self._save(keys[todo[part]], found[-1][1])
        vectors = np.empty((len(keys), found[0][1].shape[1]), np.float16)
        for rows, block in found:
            vectors[rows] = block
        return vectors[inverse]

    def _save(self, keys: Array, vectors: Array) -> None:
        table = np.empty(len(keys), [("key", "<u8"), ("vector", "<f2", vectors.shape[1:])])
        table["key"], table["vector"] = keys, vectors
        with atomic(self._folder / f"{secrets.token_hex(8)}.npy") as aside, aside.open("wb") as file:
            np.save(file, table)


def aligned_text(store: Store, feature: str, hardware: Hardware) -> TextVectors:
    """Unit vectors from the text side of whatever made ``feature``."""
    identity = store.identity(feature)
    if not identity.text_aligned:
        raise ReelseekError(f"Feature '{feature}' has no text encoder.")
    return encoder_text(store, feature, Spec.parse(identity.encoder), identity.weights, hardware)


def encoder_text(store: Store, feature: str, spec: Spec, weights: str, hardware: Hardware) -> TextVectors:
    """Unit vectors from an encoder's text side, which must have the checksum ``weights`` if one is given."""

    def load() -> Encode:
        encoder = load_text_encoder(spec.located(store.root), hardware)
        if weights and weights_of(encoder) != weights:
            raise ReelseekError(f"The weights of '{spec}' are not those that made the feature '{feature}'.")
        return lambda texts: unit(encoder.encode_text(texts))

    is_public = spec.library != "python" and not spec.weights_file
    root = cache_folder() if is_public else store.feature_folder(feature)
    return TextVectors(feature, root / "text" / digest([str(spec), weights, str(hardware.dtype)]), load)


def bert_text(model_name: str, hardware: Hardware) -> TextVectors:
    """The pooler output of a BERT-like model."""

    def load() -> Encode:
        from reelseek.extract.encoders.transformers_models import load_model, load_tokenizer

        device = hardware.torch_device
        model, tokenizer = load_model(model_name).to(device), load_tokenizer(model_name)

        @torch.inference_mode()
        def encode(texts: Sequence[str]) -> Array:
            batch = tokenizer(list(texts), padding=True, truncation=True, max_length=128, return_tensors="pt")
            return model(**batch.to(device)).pooler_output.cpu().numpy()

        return encode

    return TextVectors(model_name, cache_folder() / "text" / digest(["bert", model_name]), load)
