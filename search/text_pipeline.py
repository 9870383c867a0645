"""The moments whose pictures show what a text asks for."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError
from reelseek.extract.encoders.languages import is_in_another_script
from reelseek.search.chance import Chance
from reelseek.search.hits import Moment
from reelseek.search.options import SearchOptions
from reelseek.search.ordering import moments_in_order
from reelseek.search.pipeline import Pipeline
from reelseek.search.query import Query
from reelseek.search.scorer import Scorer
from reelseek.search.spans import moments_of
from reelseek.search.wishes import Wish
from reelseek.store.segments import SEGMENT


class TextPipeline(Pipeline[Scorer]):
    @cached_property
    def chance(self) -> Chance:
        return Chance(self.corpus)

    def moments(self, wish: Wish, vectors: Mapping[str, Array], options: SearchOptions) -> list[Moment]:
        """``vectors`` has one for each of the wish's texts."""
        scorer, unwanted = self.corpus, [vectors[text] for text in wish.unwanted]
        steps = [scorer.without(vectors[text], unwanted) for text in wish.steps]
        if len(steps) > 1:
            moments, spans = moments_in_order(self, steps, options)
        else:
            query = Query(wish.text, steps[0])
            moments = moments_of(scorer, query, *self.ranked(query, options), options)
            spans = np.array([(moment.key, moment.start, moment.end) for moment in moments], SEGMENT)[:, None]
        if options.plain or not moments:
            return moments
        searched, weak = self.lookup(options).rows, np.zeros(len(moments), bool)
        for text, own_spans in zip(wish.steps, spans.T, strict=True):
            weak |= not scorer.reads(text) or self.chance.are_weak(vectors[text], own_spans, searched)
        for moment, is_weak in zip(moments, weak.tolist(), strict=True):
            moment.weak = is_weak
        return moments

    def notes(self, wish: Wish) -> list[str]:
        """What could not be read. A text in a script that no encoder knows is refused: its hits would be noise."""
        scorer, notes = self.corpus, []
        for text in wish.texts:
            if not scorer.reads(text):
                names, command = " and ".join(f"'{name}'" for name in scorer.shares), "extract --features siglip2"
                limit = f"{names} reads English only. For other languages, run {scorer.store.command(command)}."
                if is_in_another_script(text):
                    raise ReelseekError(f"The store's {limit}")
                notes.append(f"This does not look like English, and {limit}")
            share = min((side.share_read(text) for side in scorer.sides.values()), default=1)
            if share < 1:
                notes.append(f"The query is cut short: only about the first {share:.0%} of it is read.")
        return notes
