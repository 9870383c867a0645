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
from reelseek.core.words import STOP_WORDS
from reelseek.extract.encoders.spec import PRESETS, Spec
from reelseek.extract.encoders.trust import trust_encoder
from reelseek.fusion.bert import bert_text
from reelseek.fusion.words import padded, read_word_vectors, vocabulary, words_of
from reelseek.search.text_vectors import TextSides
from reelseek.store.store import Store

BERT = "google-bert/bert-base-uncased"
GRU_START, GRU_END, GRU_UNKNOWN, GRU_FIRST_WORD = 1, 2, 3, 4
_MOST_WORD_VECTORS = 50_000
_TEXT_ENCODERS = ("clip", "siglip", "siglip2")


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
            trust_encoder(Spec("transformers", argument or BERT))
            inputs.append(TextInput(kind, "bert", argument or BERT))
        elif text in ("bow", "gru"):
            if not (words := vocabulary(texts, keep_stop_words=text == "gru")):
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

    def __init__(self, text_sides: TextSides) -> None:
        self._sides = text_sides
        self._bert = cache(lambda model: bert_text(model, text_sides))

    def read(self, inputs: Sequence[TextInput], texts: Sequence[str], *, keep: bool) -> list[Tensor]:
        return [torch.from_numpy(self._read(each, texts, keep)) for each in inputs]

    def read_timed_text(self, inputs: Sequence[TextInput], texts: Sequence[str]) -> Tensor:
        """Videos' own words as vectors, by the first of the inputs that is an encoder. No words give zeros."""
        encoder = next((each for each in inputs if each.kind in ("aligned", "encoder", "bert")), None)
        if encoder is None:
            raise ReelseekError("A head reads timed text with a text encoder. Add one, as in --text clip,bow.")
        distinct, places = np.unique(np.array(["", *texts], object), return_inverse=True)
        vectors = self._read(encoder, ["words", *distinct[1:]], keep=False).astype(np.float32)
        vectors[0] = 0
        return torch.from_numpy(vectors[places[1:]])

    def _read(self, each: TextInput, texts: Sequence[str], keep: bool) -> Array:
        if each.kind == "aligned":
            return self._sides.of_feature(self._sides.store.feature(each.source)).encode(texts, keep=keep)
        if each.kind == "encoder":
            return self._sides.of_encoder(each.name, each.source).encode(texts, keep=keep)
        if each.kind == "bert":
            return self._bert(each.source).encode(texts, keep=keep)
        return padded([each.word_numbers(text) for text in texts])
