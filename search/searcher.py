"""Text search: the index proposes segments, the frames rescore the best, and hits come out."""

from collections.abc import Sequence
from functools import lru_cache, partial

import numpy as np
from torch import Tensor

from reelseek.core.arrays import Array
from reelseek.core.hardware import Hardware
from reelseek.index.lookup import Lookup
from reelseek.index.upkeep import current_index
from reelseek.search.filters import Filter
from reelseek.search.hits import Hit, hits_of, moments_of
from reelseek.search.scorer import CANDIDATES, Scorer

NO_FILTER = Filter()


class Searcher:
    """A scorer with its index, as the store stood when it was made. Safe to share between threads."""

    def __init__(self, scorer: Scorer, hardware: Hardware) -> None:
        self.scorer = scorer
        # The closure must not refer to `self`, or a replaced searcher would hold its memory until a collection.
        self.index = index = current_index(scorer.store, scorer)
        device = hardware.torch_device
        gpu = device.index if device.type == "cuda" else None

        @lru_cache(8)
        def lookup(where: Filter, exact: bool) -> Lookup:
            return Lookup(scorer, index, where.keys(scorer.features.values()), exact=exact, gpu=gpu)

        self.lookup = lookup

    def encode(self, texts: Sequence[str]) -> Tensor:
        return self.scorer.query_vectors(self.scorer.read(texts, keep=False))

    def hits(
        self,
        text: str,
        query: Tensor,
        k: int,
        where: Filter = NO_FILTER,
        *,
        exact: bool = False,
        all_moments: bool = False,
    ) -> list[Hit]:
        """``query`` is the text's row from ``encode``."""

        def enough(rows: Array) -> bool:
            return len(moments_of(rows, np.zeros(len(rows)), k, every=all_moments)) >= k

        rows, scores = self.lookup(where, exact).until(query, max(k, CANDIDATES), enough)
        if len(rows):
            scores[:CANDIDATES] += self.scorer.gains(query[None], rows[:CANDIDATES])[:, 0].numpy()
        order = np.argsort(-scores, kind="stable")
        moments = moments_of(rows[order], scores[order], k, every=all_moments)
        return hits_of(text, moments, self.scorer.features, partial(self.scorer.frame_scores, query))
