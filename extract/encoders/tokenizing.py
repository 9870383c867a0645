"""A model's tokenizer without its library, which takes seconds to import."""

import html
import string
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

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
        self._tokenizing = tokenizing
        path = folder / tokenizing.file
        self._split = _json_splitter(path) if path.suffix == ".json" else _sentencepiece_splitter(path)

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
        return self._split(self._cleaned(text))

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
