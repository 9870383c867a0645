"""The one way from a query to hits: the index proposes segments, frames rescore the best, and spans are chosen."""

from collections.abc import Iterable
from functools import lru_cache
from typing import Generic, TypeVar

import numpy as np

from reelseek.core.arrays import Array, groups_of, offsets_of, ranks_in_groups, slices, top_places
from reelseek.core.hardware import Hardware
from reelseek.index.lookup import Lookup, Scored, best_first
from reelseek.index.saved import Holder, Index, hold_here
from reelseek.index.truth import WANTED_ROWS
from reelseek.index.upkeep import current_index
from reelseek.search.corpus import StoredCorpus
from reelseek.search.filters import Filter
from reelseek.search.hits import Hit, hits_of
from reelseek.search.options import SearchOptions
from reelseek.search.query import Query
from reelseek.search.spans import moments_of

_SCORES_A_BLOCK = 16 << 20
_SEGMENTS_A_BATCH = 128

AnyCorpus = TypeVar("AnyCorpus", bound=StoredCorpus)


class Pipeline(Generic[AnyCorpus]):
    """A corpus with its index, as the store stood when it was made. Safe to share between threads."""

    def __init__(
        self,
        corpus: AnyCorpus,
        hardware: Hardware,
        previous: "Pipeline[AnyCorpus] | None" = None,
        holder: Holder = hold_here,
    ) -> None:
        gpu = hardware.cuda_number
        corpus, index = current_index(corpus, previous.index if previous else None, holder)
        self.corpus: AnyCorpus = corpus
        self.index: Index = index
        self.features = corpus.features

        # The closure must not refer to `self`, or a replaced pipeline would hold its memory until a collection.
        @lru_cache(8)
        def lookup(where: Filter, exact: bool) -> Lookup:
            return Lookup(corpus, index, where.keys(corpus.features.values()), exact=exact, gpu=gpu)

        self._lookup = lookup

    def lookup(self, options: SearchOptions) -> Lookup:
        """The first stage, among the videos that the options let through."""
        return self._lookup(Filter.of(options), options.exact)

    def ranked(self, query: Query, options: SearchOptions) -> Scored:
        """Segments after both stages, best first, from at least ``k`` videos if there are so many."""
        lookup, asked = self.lookup(options), self.corpus.for_first_stage(query.vector)
        videos = options.k if query.own_key is None else options.k + 1
        rows, scores = lookup.best(asked, max(videos, WANTED_ROWS))
        if len(np.unique(rows["key"])) < videos and len(rows) < lookup.rows:
            more_rows, more_scores = lookup.best_videos(asked, videos)
            new = ~np.isin(more_rows["key"], rows["key"])
            rows, scores = np.r_[rows, more_rows[new]], np.r_[scores, more_scores[new]]
        candidates = np.arange(min(len(rows), WANTED_ROWS))
        scores[candidates] += _second_stage(self.corpus, query.vector[None], rows, candidates[None])[0]
        own_start, own_end = query.own_span
        others = (rows["key"] != query.own_key) | (rows["end"] <= own_start) | (rows["start"] >= own_end)
        return best_first([(rows[others], scores[others])])

    def hits(self, query: Query, options: SearchOptions) -> list[Hit]:
        rows, scores = self.ranked(query, options)
        return hits_of(query.label, moments_of(self.corpus, query, rows, scores, options), self.corpus.features)


def score_matrix(corpus: StoredCorpus, blocks: Iterable[Array], keys: Array) -> Array:
    """``(queries, videos)``: the scores that an exact search among just these videos gives blocks of queries."""
    segments = corpus.cut(keys)
    vectors = corpus.embed(segments)
    bias, firsts = corpus.bias(vectors), np.flatnonzero(ranks_in_groups(segments["key"]) == 0)
    by_video = []
    for block in blocks:
        for part in slices(len(block), _SCORES_A_BLOCK // len(segments) + 1):
            scores = corpus.for_first_stage(block[part]) @ vectors.T - bias
            candidates = top_places(scores, WANTED_ROWS)
            scores[np.arange(len(scores))[:, None], candidates] += _second_stage(
                corpus, block[part], segments, candidates
            )
            by_video.append(scores if len(segments) == len(keys) else np.maximum.reduceat(scores, firsts, 1))
    return np.concatenate(by_video)


def _second_stage(corpus: StoredCorpus, queries: Array, segments: Array, candidates: Array) -> Array:
    """The gain of each query's ``candidates``, which are places among ``segments``.

    A segment's frames are read once for all its queries, and segments with as many queries are scored together.
    """
    chosen, counts = np.unique(candidates, return_counts=True)
    by_segment, starts = np.argsort(candidates, axis=None, kind="stable"), offsets_of(counts)
    gains = np.zeros(candidates.size, np.float32)
    for count, members in groups_of(counts):
        for part in slices(len(members), _SEGMENTS_A_BATCH):
            pairs = by_segment[starts[members[part], None] + np.arange(count)]
            gains[pairs] = corpus.gains(queries[pairs // candidates.shape[1]], segments[chosen[members[part]]])
    return gains.reshape(candidates.shape)
