"""How well a passage matches a query, and which of its cues do.

A strength is on one scale for every query and store, so that it can be set against the pictures' ranks.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from rapidfuzz import fuzz

from reelseek.search.words.terms import quoted_phrases, stop_terms, terms_of
from reelseek.store.timed_text import TimedText

WEAKEST = 0.15

_VERBATIM = (0.75, 0.85, 1.0)
"""The strength of the query's terms in a row: of one, of two, and of more."""
_INFLECTED = 0.98
_TOGETHER = 0.6
"""The strength of all the terms that matter near each other, in any order."""
_NEARLY = {0.6: 0.0, 0.85: 0.85}
"""From the share of letters that agree to the strength of a phrase that was misheard or misread."""
_SHORTEST_NEAR_PHRASE = 10
_SPARE_TERMS = 12
_STOP_TERM_WEIGHT = 0.2
# In a small store every word is rare, or else is in every passage.
_FEWEST_PASSAGES = 1000
_END_OF_CUE = "q0q0q0q0"
_CONTEXT_SECONDS = 1.0


@dataclass(frozen=True)
class Fit:
    """``first`` and ``stop`` count a passage's terms."""

    strength: float
    first: int
    stop: int


class Wanted:
    """A query in the terms of one language.

    Args:
        passages_with: How many of the ``passages`` in the store have a term.
    """

    def __init__(self, text: str, language: str, passages: int, passages_with: Callable[[str], int]) -> None:
        self.language, self.terms = language, terms_of(text, language)
        self.phrases = [terms for phrase in quoted_phrases(text) if (terms := terms_of(phrase, language))]
        self._line, self._words = _line(self.terms), [word.strip('"') for word in text.casefold().split()]
        self._passages, self._passages_with = max(passages, _FEWEST_PASSAGES), passages_with

    @cached_property
    def telling_terms(self) -> list[str]:
        distinct = list(dict.fromkeys(self.terms))
        return [term for term in distinct if term not in stop_terms(self.language)] or distinct

    @property
    def halves(self) -> list[list[str]]:
        """If the store has some term nowhere, it may have been misheard, and the rest of the phrase leads there."""
        length = len(self.terms) // 2 + 1
        if length >= len(self.terms) or all(map(self._passages_with, self.telling_terms)):
            return []
        return [self.terms[:length], self.terms[-length:]]

    @cached_property
    def _weights(self) -> dict[str, float]:
        rarities = {term: math.log(1 + self._passages / (self._passages_with(term) + 1)) for term in self.telling_terms}
        return dict.fromkeys(self.terms, _STOP_TERM_WEIGHT) | rarities

    def fits(self, passage: str) -> list[Fit]:
        """Each place where the passage has the query verbatim, or else the one that comes nearest."""
        terms = terms_of(passage, self.language)
        line = _line(terms)
        if any(_line(phrase) not in line for phrase in self.phrases):
            return []
        if self._line in line:
            strength, lower = _VERBATIM[min(len(self.terms), len(_VERBATIM)) - 1], passage.casefold()
            strength *= 1 if all(word in lower for word in self._words) else _INFLECTED
            return [Fit(strength, first, first + len(self.terms)) for first in _occurrences(self._line, line)]
        best = max(self._together(terms), self._nearly(line), key=lambda fit: fit.strength)
        if self.phrases:
            first = next(_occurrences(_line(self.phrases[0]), line))
            strength = _VERBATIM[0] + (1 - _VERBATIM[0]) * best.strength
            return [Fit(strength, first, first + len(self.phrases[0]))]
        return [best] if best.strength >= WEAKEST else []

    def _together(self, terms: list[str]) -> Fit:
        """The short stretch that holds most of the query, counting each term by its rarity."""
        weights, reach = self._weights, len(self.terms) + _SPARE_TERMS
        latest, best = dict[str, int](), (0.0, 0, 0)
        for place, term in enumerate(terms):
            if term in weights:
                latest[term] = place
                near = {term: seen for term, seen in latest.items() if seen > place - reach}
                weight = sum(map(weights.__getitem__, near))
                if weight > best[0]:
                    telling = [seen for term, seen in near.items() if term in self.telling_terms] or [place]
                    best = weight, min(telling), max(telling) + 1
        return Fit(_TOGETHER * (best[0] / sum(weights.values())) ** 2, best[1], best[2])

    def _nearly(self, line: str) -> Fit:
        wanted = self._line.strip()
        # Padding keeps a passage that is a mere part of the query from counting as all of it.
        padding = "\0" * len(wanted)
        found = fuzz.partial_ratio_alignment(wanted, padding + line + padding, score_cutoff=100 * min(_NEARLY))
        if found is None or len(wanted) < _SHORTEST_NEAR_PHRASE:
            return Fit(0, 0, 0)
        start, end = (min(max(place - len(padding), 1), len(line) - 1) for place in (found.dest_start, found.dest_end))
        strength = float(np.interp(found.score / 100, list(_NEARLY), list(_NEARLY.values())))
        return Fit(strength, line.count(" ", 0, start + 1) - 1, line.count(" ", 0, end - 1))


def _line(terms: list[str]) -> str:
    return f" {' '.join(terms)} "


def _occurrences(phrase: str, line: str) -> Iterator[int]:
    """The number of each term at which a phrase starts."""
    place = line.find(phrase)
    while place >= 0:
        yield line.count(" ", 0, place)
        place = line.find(phrase, place + len(phrase) - 1)


def cues_of(fit: Fit, passage: TimedText, language: str) -> TimedText:
    """The cues that hold the matching terms. Where cues are single words, those of the second around come too."""
    terms = terms_of(f" {_END_OF_CUE} ".join(passage.lines()), language)
    ends = np.flatnonzero(np.array(terms) == _END_OF_CUE)
    places = np.searchsorted(ends - np.arange(len(ends)), [fit.first, max(fit.stop - 1, fit.first)], "right")
    first, last = places.clip(max=len(passage) - 1).tolist()
    starts, finishes = passage.seconds, passage.end_seconds
    is_close = (starts >= starts[first] - _CONTEXT_SECONDS) & (finishes <= finishes[last] + _CONTEXT_SECONDS)
    is_context = is_close & (finishes - starts < _CONTEXT_SECONDS)
    while first > 0 and is_context[first - 1]:
        first -= 1
    while last + 1 < len(passage) and is_context[last + 1]:
        last += 1
    return passage.part(first, last + 1)
