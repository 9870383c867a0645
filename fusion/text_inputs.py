"""The text features that a head takes: an encoder's vectors, a bag of words, word vectors, a GRU or BERT."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, unknown
from reelseek.core.hardware import Hardware
from reelseek.extract.encoders.spec import PRESETS, Spec
from reelseek.fusion.words import STOP_WORDS, padded, read_word_vectors, vocabulary, words_of
from reelseek.search.text_vectors import TextVectors, aligned_text, bert_text, encoder_text
from reelseek.store.store import Store

BERT = "google-bert/bert-base-uncased"
GRU_START, GRU_END, GRU_UNKNOWN, GRU_FIRST_WORD = 1, 2, 3, 4
_MOST_WORD_VECTORS = 50_000
_TEXT_ENCODERS = ("clip", "siglip")


@dataclass(frozen=True)
class TextInput:
    """One text feature, as a model records it. ``source`` names a stored feature, an encoder or a BERT."""

    name: str
    kind: Literal["aligned", "encoder", "bert", "bow", "w2v", "gru"]
    source: str = ""
    words: list[str] = field(default_factory=list)

    @cached_property
    def number_of(self) -> dict[str, int]:
        return {word: number for number, word in enumerate(self.words, GRU_FIRST_WORD if self.kind == "gru" else 1)}

    def word_numbers(self, text: str) -> list[int]:
        numbers, words = self.number_of, words_of(text)
        if self.kind == "gru":
            return [GRU_START, *(numbers.get(word, GRU_UNKNOWN) for word in words), GRU_END]
        known = [numbers[word] for word in words if word in numbers and word not in STOP_WORDS]
        return known if self.kind == "bow" else sorted(set(known))


def parse_text_inputs(store: Store, names: Sequence[str], texts: Sequence[str]) -> tuple[list[TextInput], Array | None]:
    """The inputs named by ``--text``, and the rows of word vectors for the ``w2v`` one's words."""
    aligned = [name for name in store.feature_names() if store.identity(name).text_aligned]
    inputs, table = [], None
    for text in names:
        kind, _, argument = text.partition(":")
        if text in aligned:
            inputs.append(TextInput(text, "aligned", text))
        elif text in _TEXT_ENCODERS:
            inputs.append(TextInput(text, "encoder", PRESETS[text]))
        elif kind == "bert":
            inputs.append(TextInput(kind, "bert", argument or BERT))
        elif text in ("bow", "gru"):
            if not (words := vocabulary(texts, stop_words=text == "gru")):
                raise ReelseekError(f"The training captions repeat no word often enough for '{text}'.")
            inputs.append(TextInput(text, "bow" if text == "bow" else "gru", words=words))
        elif kind == "w2v" and argument:
            # The model carries its words: those of the captions, and the file's first, which are its commonest.
            words, vectors = read_word_vectors(Path(argument).expanduser())
            used = {word for caption in texts for word in words_of(caption)}
            rows = [row for row, word in enumerate(words) if row < _MOST_WORD_VECTORS or word in used]
            inputs.append(TextInput(kind, "w2v", words=[words[row] for row in rows]))
            table = np.asarray(vectors[rows])
        else:
            raise unknown(
                "text feature", text, {*aligned, *_TEXT_ENCODERS, "bow", "gru", "bert", "bert:MODEL", "w2v:FILE"}
            )
    if len({each.name for each in inputs}) < len(inputs):
        raise ReelseekError("A text feature is named twice.")
    return inputs, table


class TextReader:
    """Turns texts into each input's tensor: float16 vectors, or word numbers padded with 0."""

    def __init__(self, store: Store, hardware: Hardware) -> None:
        self._store = store
        # Keyed by identity too, since a feature may be removed and made anew under a long-lived reader.
        self._aligned = cache(lambda feature, _identity: aligned_text(store, feature, hardware))
        self._encoder = cache(lambda name, spec: encoder_text(store, name, Spec.parse(spec), "", hardware))
        self._bert = cache(lambda model: bert_text(model, hardware))

    def read(self, inputs: Sequence[TextInput], texts: Sequence[str], *, keep: bool) -> dict[str, Tensor]:
        arrays = {}
        for each in inputs:
            if each.source:
                vectors = self._vectors(each)
                arrays[each.name] = vectors.kept(texts) if keep else vectors.fresh(texts)
            else:
                arrays[each.name] = padded([each.word_numbers(text) for text in texts])
        return {name: torch.from_numpy(array) for name, array in arrays.items()}

    def _vectors(self, each: TextInput) -> TextVectors:
        if each.kind == "bert":
            return self._bert(each.source)
        if each.kind == "encoder":
            return self._encoder(each.name, each.source)
        return self._aligned(each.source, repr(self._store.identity(each.source)))
