"""Which texts an encoder can read, and a second text side for those that OpenAI's CLIP cannot.

Language detectors take seconds to load and call "pizza" Italian. What matters here is whether the model knows the
words, and its vocabulary tells that: it shatters foreign words that a multilingual vocabulary holds whole.
"""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache, cached_property

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.extract.encoders.hub import hub_file
from reelseek.extract.encoders.protocol import TextEncoder, weights_checksum_of
from reelseek.extract.encoders.spec import PRESETS, Spec
from reelseek.extract.encoders.tokenizing import QuickTokenizer, Tokenizing

MULTILINGUAL_CLIP = Spec("transformers", "sentence-transformers/clip-ViT-B-32-multilingual-v1")
"""A text model that was taught to give, in some fifty languages, the vectors that ``clip`` gives in English."""
MULTILINGUAL_TOKENIZING = Tokenizing(MULTILINGUAL_CLIP.model, "tokenizer.json", "as-typed", 128)

_MAKES_MANY_LANGUAGES = re.compile(r"siglip2|multilingual|i18n|xlm|nllb|worldwide|metaclip-?2|chinese", re.IGNORECASE)
_MOST_PIECES_A_WORD = 1.25
_LONGEST_NAME = 4
_WORD = re.compile(r"[^\W\d_]+")
# Common English words that CLIP happens to hold in two pieces.
_SPLIT_ENGLISH = frozenset({"computer", "computers", "technique", "techniques", "unique"})
# Only those that are no common word of another language.
_ENGLISH_WORDS = frozenset(
    """about and are at being by from her his how into it not onto out people some someone something that the their
    there they this two up what while who with woman""".split()  # noqa: SIM905
)


def is_english_only(spec: Spec) -> bool:
    return spec.library != "python" and not _MAKES_MANY_LANGUAGES.search(spec.model)


def is_in_another_script(text: str) -> bool:
    """Whether a third of its letters are not Latin. A Chinese character says as much as three of those."""
    if text.isascii():
        return False
    letters = "".join(_WORD.findall(unicodedata.normalize("NFKC", text)))
    others = [letter for letter in letters if not unicodedata.name(letter, "").startswith("LATIN")]
    weight = sum(3 if unicodedata.east_asian_width(letter) == "W" else 1 for letter in others)
    return 2 * weight > len(letters) - len(others)


def may_be_foreign(text: str) -> bool:
    """Most English is known for what it is at a glance, without loading anything."""
    words = _WORD.findall(text.lower())
    has_verb = "is" in words and ("a" in words or any(word.endswith("ing") for word in words))
    return is_in_another_script(text) or not (has_verb or _ENGLISH_WORDS.intersection(words))


@cache
def _multilingual_tokenizer() -> QuickTokenizer | None:
    try:
        return QuickTokenizer(hub_file(MULTILINGUAL_CLIP.model, "tokenizer.json").parent, MULTILINGUAL_TOKENIZING)
    except ReelseekError:
        return None  # Without a network, a rare English word must still be searchable.


def is_foreign(text: str, tokenizer: QuickTokenizer | None) -> bool:
    """For an English-only encoder with this tokenizer."""
    if is_in_another_script(text):
        return True
    if tokenizer is None or not may_be_foreign(text):
        return False
    words = [word for word in _WORD.findall(unicodedata.normalize("NFC", text)) if word.lower() not in _SPLIT_ENGLISH]
    joined = " ".join(words)
    pieces = tokenizer.count(joined)
    multilingual = _multilingual_tokenizer() if pieces > _MOST_PIECES_A_WORD * len(words) else None
    if multilingual is None:
        return False
    fewest = min(map(multilingual.count, {joined, joined.lower(), joined.title()}))
    # A name is as strange to one as to the other, but a whole sentence is not.
    return fewest <= pieces if len(words) > _LONGEST_NAME else fewest < pieces


class AnyLanguage:
    """A text side that hands what it cannot read to its multilingual twin, if it has one."""

    def __init__(self, spec: Spec, load: Callable[[Spec], TextEncoder]) -> None:
        self._spec, self._load, self._own = spec, load, load(spec)
        self.weights = weights_checksum_of(self._own)

    @cached_property
    def _twin(self) -> TextEncoder:
        return self._load(MULTILINGUAL_CLIP)

    def _is_foreign(self, text: str) -> bool:
        return is_english_only(self._spec) and is_foreign(text, getattr(self._own, "tokenizer", None))

    def _reader_of(self, text: str) -> TextEncoder:
        return self._twin if has_twin(self._spec) and self._is_foreign(text) else self._own

    def reads(self, text: str) -> bool:
        """Whether the encoder's own text side does."""
        return not self._is_foreign(text)

    def share_read(self, text: str) -> float:
        """How much of the text fits into the model."""
        tokenizer = getattr(self._reader_of(text), "tokenizer", None)
        return tokenizer.share_read(text) if tokenizer else 1.0

    def encode_text(self, texts: Sequence[str]) -> Array:
        is_own = np.array([self._reader_of(text) is self._own for text in texts])
        if is_own.all():
            return self._own.encode_text(texts)
        vectors = self._twin.encode_text([texts[place] for place in np.flatnonzero(~is_own).tolist()])
        if is_own.any():
            own = self._own.encode_text([texts[place] for place in np.flatnonzero(is_own).tolist()])
            vectors = np.concatenate([vectors, own])
        return vectors[np.argsort(np.argsort(is_own, kind="stable"))]


def has_twin(spec: Spec) -> bool:
    return str(spec) == PRESETS["clip"]
