"""From a query to the moments at which its words are said or shown."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

import numpy as np
from tantivy import Occur, Query

from reelseek.core.arrays import Array
from reelseek.core.words import joined
from reelseek.search.words.layer import TERMS_IN_OVERLAP, combined, phrase_query
from reelseek.search.words.matching import Fit, Wanted, cues_of
from reelseek.search.words.terms import language_of
from reelseek.search.words.upkeep import LiveLayer, current_layers
from reelseek.store.feature import Feature
from reelseek.store.store import Store
from reelseek.store.timed_text import TimedText

_PASSAGES_A_HIT = 2
_FEWEST_PASSAGES = 16


@dataclass(frozen=True)
class Match:
    """``words`` in the video with this key, their span in seconds, and a ``strength`` from 0 to 1."""

    key: int
    start: float
    end: float
    words: str
    strength: float


@dataclass(frozen=True)
class _Found:
    key: int
    fit: Fit
    passage: TimedText
    language: str

    def match(self) -> Match:
        cues = cues_of(self.fit, self.passage, self.language)
        start, end = float(cues.seconds[0]), float(cues.end_seconds.max())
        return Match(self.key, start, end, joined(cues.lines()), self.fit.strength)


class WordFinder:
    """Text features with their indexes, as the store stood when it was made. Safe to share between threads."""

    def __init__(self, features: Mapping[str, Feature], layers: Sequence[LiveLayer]) -> None:
        self.features, self.layers = features, layers
        self.passages = sum(live.layer.passages for live in layers)

    @classmethod
    def of(cls, store: Store, previous: "WordFinder | None" = None, names: Sequence[str] = ()) -> "WordFinder":
        """Of the named text features, or all. Only text that no layer has yet is indexed."""
        features = {name: store.feature(name) for name in names or store.text_names()}
        if previous is not None and previous.features == features:
            return previous
        layers = []
        for name, feature in features.items():
            opened = [live.layer for live in previous.layers if live.feature.name == name] if previous else []
            layers += current_layers(feature, opened)
        return cls(features, layers)

    def find(self, text: str, k: int, keys: Array | None = None, *, every: bool = False) -> list[Match]:
        """The ``k`` best matches, among the videos with these ``keys``. Without ``every``, one a video."""
        count = cache(lambda term: sum(live.layer.passages_with(term) for live in self.layers))
        languages = sorted({language for live in self.layers for language in live.layer.languages})
        wanted = {language: Wanted(text, language, self.passages, count) for language in languages}
        found = [each for live in self.layers for each in _LayerSearch(live, wanted, keys).found(k)]
        matches, spans = list[Match](), dict[int, list[Match]]()
        for each in sorted(found, key=lambda each: -each.fit.strength):
            earlier = spans.setdefault(each.key, [])
            if len(matches) < k and (every or not earlier):
                match = each.match()
                if all(match.start > other.end or other.start > match.end for other in earlier):
                    matches.append(match)
                    earlier.append(match)
        return matches


class _LayerSearch:
    """Tantivy proposes the passages that have the phrase, and then those with its rarer terms. Each is judged here."""

    def __init__(self, live: LiveLayer, wanted: Mapping[str, Wanted], keys: Array | None) -> None:
        self._live, self._wanted, self._is_filtered = live, wanted, keys is not None
        self._open = live.positions >= 0
        if keys is not None:
            self._open &= np.isin(live.layer.entries["key"], keys)
        self._judged: dict[tuple[int, int], list[_Found]] = {}

    def found(self, k: int) -> list[_Found]:
        for query in self._queries():
            if len(self._entries_found()) < k:
                self._gather(query, k)
        return [each for found in self._judged.values() for each in found]

    def _entries_found(self) -> set[int]:
        return {entry for (entry, _), found in self._judged.items() if found}

    def _queries(self) -> Iterator[Query]:
        wanted = (self._wanted[language] for language in self._live.layer.languages)
        distinct = list({tuple(each.terms): each for each in wanted if each.terms}.values())
        if not distinct:
            return
        yield combined([phrase_query(each.terms) for each in distinct], Occur.Should)
        if distinct[0].phrases:
            if distinct[0].phrases != [distinct[0].terms]:
                spellings = [combined(list(map(phrase_query, each.phrases)), Occur.Must) for each in distinct]
                yield combined(spellings, Occur.Should)
        elif len(distinct[0].terms) > 1:
            terms = dict.fromkeys(term for each in distinct for term in each.telling_terms)
            yield combined([phrase_query([term]) for term in terms], Occur.Should)
            if halves := [phrase_query(half) for each in distinct for half in each.halves]:
                yield combined(halves, Occur.Should)

    def _gather(self, query: Query, k: int) -> None:
        """A few videos may fill the list, so it is asked again without them for as long as that brings others."""
        count, among = max(_PASSAGES_A_HIT * k, _FEWEST_PASSAGES), self._open.copy()
        # A clause about entries slows Tantivy, so those that are merely out of date are first passed over here.
        mask = among if self._is_filtered else None
        while among.any():
            best = self._live.layer.best(query, count, mask)
            for _, entry, first, stop in best:
                if among[entry] and (entry, first) not in self._judged:
                    self._judged[entry, first] = self._judge(entry, first, stop)
            found = self._entries_found()
            has_weak_tail = any(among[entry] and entry not in found for _, entry, _, _ in best)
            if len(best) < count or has_weak_tail or len(found) >= k:
                return
            among[list(found)] = False
            mask = among

    def _judge(self, entry: int, first: int, stop: int) -> list[_Found]:
        feature, position = self._live.feature, self._live.positions[entry]
        text = feature.text(position)
        language = language_of(text.tracks[first])
        wanted = self._wanted[language]
        if len(wanted.terms) > TERMS_IN_OVERLAP:
            stop += int(np.count_nonzero(text.tracks[stop : stop + len(wanted.terms)] == text.tracks[first]))
        passage = text.part(first, stop)
        fits = wanted.fits(passage.content.tobytes().decode(errors="replace")) if wanted.terms else []
        return [_Found(int(feature.keys[position]), fit, passage, language) for fit in fits]
