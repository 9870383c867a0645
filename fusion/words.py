"""Words, vocabularies and word vectors."""

from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import regex

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.core.tables import numbered_lines
from reelseek.core.words import STOP_WORDS
from reelseek.store.exchange.bigfile import is_bigfile, open_bigfile

MOST_WORDS_A_TEXT = 64
_FEWEST_USES = 5
# Scripts written without spaces are read a character at a time.
_UNSPACED = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]"
_WORD = regex.compile(rf"{_UNSPACED}\p{{M}}*|[[\p{{L}}\p{{M}}\p{{N}}]--{_UNSPACED}]+", regex.V1)


def words_of(text: str) -> list[str]:
    return _WORD.findall(text.casefold())[:MOST_WORDS_A_TEXT]


def vocabulary(texts: Sequence[str], *, keep_stop_words: bool) -> list[str]:
    """Words used at least five times, commonest first; on a tiny corpus, all of them."""
    counts = Counter(word for text in texts for word in words_of(text) if keep_stop_words or word not in STOP_WORDS)
    fewest = _FEWEST_USES if len(texts) >= 500 else 1
    return [word for word, uses in counts.most_common() if uses >= fewest]


def padded(rows: Sequence[Sequence[int]]) -> Array:
    """``(rows, longest) int32``, padded with 0."""
    table = np.zeros((len(rows), max([1, *map(len, rows)])), np.int32)
    for number, row in enumerate(rows):
        table[number, : len(row)] = row
    return table


def read_word_vectors(path: Path) -> tuple[list[str], Array]:
    """A BigFile folder, or word2vec's or GloVe's text format."""
    if is_bigfile(path):
        return open_bigfile(path)
    words, vectors = list[str](), list[Array]()
    for place, line in numbered_lines(path):
        word, *numbers = line.replace("\t", " ").split(" ")
        if not words and len(numbers) == 1 and word.isdigit():
            continue  # word2vec's header of counts.
        try:
            vector = np.array([number for number in numbers if number], np.float32)
        except ValueError as error:
            raise ReelseekError(f"{place}: expected a word and then numbers.") from error
        if not (len(vector) and np.isfinite(vector).all()) or (vectors and len(vector) != len(vectors[0])):
            raise ReelseekError(f"{place}: expected a word and as many finite numbers as on the first line.")
        words.append(word)
        vectors.append(vector)
    if not words:
        raise ReelseekError(f"No word vectors in '{path}'.")
    return words, np.stack(vectors)
