"""Encoders that run on a ``Tower``."""

import html
import string
from collections.abc import Sequence

import numpy as np
import torch

from reelseek.core.arrays import Array, groups_of, slices
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.tower import Blueprint, Tower
from reelseek.extract.sampling import Framing

# On a CPU, batches are as large as stays in cache.
_TOKENS_A_BATCH = {"cpu": 600, "cuda": 25_600}
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


class TowerEncoder:
    def __init__(self, blueprint: Blueprint, framing: Framing, weights: str, hardware: Hardware) -> None:
        self.framing, self.weights = framing, weights
        self._tower = Tower(blueprint, hardware)
        self.batch_size = max(_TOKENS_A_BATCH[self._tower.device.type] // len(blueprint.tensors["position"]), 1)

    def encode(self, pixels: Array) -> Array:
        return self._tower(torch.from_numpy(pixels)).cpu().numpy()


class TowerTextEncoder:
    def __init__(self, blueprint: Blueprint, tokenizer_json: str, weights: str, hardware: Hardware) -> None:
        from tokenizers import Tokenizer

        self.weights = weights
        self._tower = Tower(blueprint, hardware)
        self._tokenizer = Tokenizer.from_str(tokenizer_json)
        length, config = len(blueprint.tensors["position"]), blueprint.config
        self._tokenizer.enable_truncation(length)
        if config.causal:
            self._tokenizer.no_padding()
        else:
            self._tokenizer.enable_padding(length=length, pad_id=config.pad)

    def _clean(self, text: str) -> str:
        """What each library does to a text before its tokenizer proper."""
        if self._tower.config.cleaning == "punctuation":
            return " ".join(text.translate(_NO_PUNCTUATION).split())
        if text.isascii() and text.isprintable() and "&" not in text:
            return text
        import ftfy

        return html.unescape(html.unescape(ftfy.fix_text(text)))

    def encode_text(self, texts: Sequence[str]) -> Array:
        """Texts of one length go together, so a causal tower sees no padding at all."""
        tokens = [self._tokenizer.encode(self._clean(text)).ids for text in texts]
        order, vectors = [], []
        for length, members in groups_of(np.array([len(ids) for ids in tokens])):
            for part in slices(len(members), 2 * _TOKENS_A_BATCH[self._tower.device.type] // length + 1):
                order.append(members[part])
                vectors.append(self._tower(torch.tensor([tokens[member] for member in members[part]])))
        return torch.cat(vectors).cpu().numpy()[np.argsort(np.concatenate(order))]
