"""One search over pictures and words."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np

from reelseek.core.arrays import Array, slices
from reelseek.search.filters import Filter
from reelseek.search.hits import Hits, Moment, hits_of
from reelseek.search.options import SearchOptions
from reelseek.search.text_pipeline import TextPipeline
from reelseek.search.wishes import Wish
from reelseek.store.feature import Feature

if TYPE_CHECKING:
    from reelseek.search.words.finder import Match, WordFinder

_TEXTS_A_BATCH = 256


@dataclass(frozen=True)
class TextSearch:
    """Either side may be absent."""

    pictures: TextPipeline | None
    words: "WordFinder | None"
    options: SearchOptions

    @cached_property
    def _features(self) -> dict[str, Feature]:
        return {name: each for side in (self.pictures, self.words) if side for name, each in side.features.items()}

    @cached_property
    def _allowed(self) -> Array | None:
        return Filter.of(self.options).keys(self._features.values())

    def hits(self, texts: Sequence[str]) -> Hits:
        hits = Hits(store=next(iter(self._features.values())).store.root)
        for part in slices(len(texts), _TEXTS_A_BATCH):
            wishes = [Wish.of(text, self.options) for text in texts[part]]
            asked = list(dict.fromkeys(text for wish in wishes for text in wish.texts))
            vectors = dict(zip(asked, self.pictures.corpus.encode(asked), strict=True)) if self.pictures else {}
            for wish in wishes:
                moments, notes = self._answer(wish, vectors)
                hits += hits_of(wish.text, moments, self._features)
                hits.notes += [f'"{wish.text[:60]}": {note}' if len(texts) > 1 else note for note in notes]
        return hits

    def _answer(self, wish: Wish, vectors: Mapping[str, Array]) -> tuple[list[Moment], list[str]]:
        matches = self._matches(self.words, wish) if self.words else []
        moments, notes = list[Moment](), list[str]()
        # Words in a language that the encoders do not know are an answer, where the pictures would refuse.
        if self.pictures and (not matches or self.pictures.corpus.reads(wish.text)):
            notes, moments = self.pictures.notes(wish), self.pictures.moments(wish, vectors, self.options)
        if self.words:
            from reelseek.search.words.fusing import fused

            moments = fused(wish.steps[0], moments, matches, self.options.k, every=self.options.all_moments)
        notes += wish.notes
        if not moments:
            notes.append("Nothing matches." + (" --then needs videos with stored frames." if self.options.then else ""))
        elif all(moment.weak for moment in moments):
            notes.append("Nothing matches well. These are only the nearest.")
        return moments, notes

    def _matches(self, words: "WordFinder", wish: Wish) -> "list[Match]":
        """A video that also has unwanted words is left out."""
        from reelseek.search.words.fusing import SURE_WORDS

        k = self.options.k
        matches = words.find(
            wish.steps[0], 4 * k if wish.unwanted else k, self._allowed, every=self.options.all_moments
        )
        for text in wish.unwanted:
            keys = np.array([match.key for match in matches], np.uint64)
            found = words.find(text, len(keys), keys) if matches else []
            unwanted = {match.key for match in found if match.strength >= SURE_WORDS}
            matches = [match for match in matches if match.key not in unwanted]
        return matches[:k]
