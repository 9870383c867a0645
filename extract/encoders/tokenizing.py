"""A model's tokenizer without its library, which takes seconds to import."""

import html
import string
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from reelseek.core.files import read_json, write_json

_WHOLE_WORDS = "whole-words.json"
_START, _END = "START", "END"
_NO_PUNCTUATION = str.maketrans("", "", string.punctuation)


@dataclass(frozen=True)
class Tokenizing:
    """How a library turns a text into token ids.

    Attributes:
        repository: Where on Hugging Face, or in which folder, ``file`` is.
        file: A ``.json`` of the ``tokenizers`` library, or a SentencePiece ``.model``.
        cleaning: What is done to a text first.
        length: The most tokens that the model reads, its end mark included.
        pad: The token to fill up with. A causal model needs none: later tokens cannot affect earlier ones.
    """

    repository: str
    file: str
    cleaning: Literal["repair", "no-punctuation", "lower-case", "as-typed"]
    length: int
    pad: int | None = None


class QuickTokenizer:
    def __init__(self, folder: Path, tokenizing: Tokenizing) -> None:
        self._tokenizing, self._path = tokenizing, folder / tokenizing.file
        known = folder / _WHOLE_WORDS
        self._whole_words: dict[str, int] = read_json(known) if known.exists() else {}

    @cached_property
    def _split(self) -> Callable[[str], list[int]]:
        return _json_splitter(self._path) if self._path.suffix == ".json" else _sentencepiece_splitter(self._path)

    def write_whole_words(self) -> None:
        """Loading CLIP's tokenizer is a fifth of a cold search, yet most words are one token each. List those."""
        if self._tokenizing.cleaning != "repair":
            return
        words = [token.removesuffix("</w>") for token in read_json(self._path)["model"]["vocab"]]
        splits = {word: self._split(word) for word in words if word.isascii() and word.isalpha()}
        start, end = self._split("")
        whole = {word: ids[1] for word, ids in splits.items() if len(ids) == 3}
        write_json(self._path.with_name(_WHOLE_WORDS), {_START: start, _END: end, **whole})

    def _cleaned(self, text: str) -> str:
        if self._tokenizing.cleaning == "as-typed":
            return text
        if self._tokenizing.cleaning == "lower-case":
            return text.lower()
        if self._tokenizing.cleaning == "no-punctuation":
            return " ".join(text.translate(_NO_PUNCTUATION).split())
        if text.isascii() and text.isprintable() and "&" not in text:
            return text
        import ftfy

        return html.unescape(html.unescape(ftfy.fix_text(text)))

    def _uncut(self, text: str) -> list[int]:
        """Every token of the text, with its marks and without padding."""
        cleaned = self._cleaned(text)
        words = [_START, *cleaned.lower().split(), _END]
        if all(word in self._whole_words for word in words):
            return [self._whole_words[word] for word in words]
        return self._split(cleaned)

    def count(self, text: str) -> int:
        """How many tokens the text itself takes."""
        return len(self._uncut(text)) - len(self._uncut(""))

    def share_read(self, text: str) -> float:
        return min(self._tokenizing.length / len(self._uncut(text)), 1.0)

    def __call__(self, text: str) -> list[int]:
        *body, end_mark = self._uncut(text)
        length, pad = self._tokenizing.length, self._tokenizing.pad
        tokens = [*body[: length - 1], end_mark]
        return tokens if pad is None else tokens + [pad] * (length - len(tokens))


def _json_splitter(path: Path) -> Callable[[str], list[int]]:
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_buffer(path.read_bytes())
    tokenizer.no_padding()
    tokenizer.no_truncation()
    return lambda text: tokenizer.encode(text).ids


def _sentencepiece_splitter(path: Path) -> Callable[[str], list[int]]:
    from sentencepiece import SentencePieceProcessor

    tokenizer = SentencePieceProcessor(model_proto=path.read_bytes())
    return lambda text: tokenizer.encode(text, add_eos=True)
