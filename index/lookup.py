"""The first stage of a search: the best rows for one query, with their true scores."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from reelseek.core.arrays import Array, ranks_in_groups, slices
from reelseek.index.corpus import Corpus, with_last_column
from reelseek.index.layer import Layer
from reelseek.index.saved import Index

_ROWS_A_CHUNK = 8192
# Rows this few are quicker scored one by one than looked for.
_SCAN_UP_TO_ROWS = 1024
# Rough scores may put a video's best row a few places down among its own.
_ROUGH_ROWS_A_VIDEO = 4

Scored = tuple[Array, Array]
"""Table rows and their scores, best first."""


@dataclass(frozen=True)
class _Part:
    """The rows of a layer that a search may find: all, if ``allowed`` is ``None``."""

    layer: Layer
    allowed: Array | None

    @cached_property
    def count(self) -> int:
        return len(self.layer.rows) if self.allowed is None else int(np.count_nonzero(self.allowed))

    @cached_property
    def bitmap(self) -> Array | None:
        return None if self.allowed is None else np.packbits(self.allowed, bitorder="little")

    def only(self, mask: Array) -> "_Part":
        return _Part(self.layer, mask if self.allowed is None else mask & self.allowed)


def best_first(found: list[Scored]) -> Scored:
    rows, scores = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
    order = np.lexsort((rows["key"], -scores))
    return rows[order], scores[order]


class Lookup:
    """Searches an index, or with ``keys`` only those videos' rows. ``exact`` scores every row from the corpus."""

    def __init__(
        self, corpus: Corpus, index: Index, keys: Array | None = None, *, exact: bool = False, gpu: int | None = None
    ) -> None:
        self._corpus, self._effort, self._exact, self._gpu = corpus, index.effort, exact, gpu
        self._parts = [_Part(index.base, index.alive)]
        if index.recent is not None:
            self._parts.append(_Part(index.recent, None))
        if keys is not None:
            self._parts = [part.only(np.isin(part.layer.rows["key"], keys)) for part in self._parts]
        self.rows = sum(part.count for part in self._parts)

    def best(self, query: Array, count: int) -> Scored:
        """The best ``count`` segments."""
        found = []
        for part in self._parts:
            wanted = min(count, part.count)
            if self._is_scanned(part):
                found.append(self._scanned(part, query))
            else:
                fetch = wanted if part.layer.is_flat else wanted * self._effort.fetch
                numbers, scores = self._proposed(part, query, fetch, at_least=wanted)
                found.append(self._rescored(part.layer, numbers, scores, query))
        rows, scores = best_first(found)
        return rows[:count], scores[:count]

    def best_videos(self, query: Array, count: int) -> Scored:
        """The best segment of each of the best ``count`` videos, however many segments outrank it."""
        rows, scores = best_first([self._best_of_videos(part, query, count) for part in self._parts])
        firsts = np.flatnonzero(ranks_in_groups(rows["key"]) == 0)[:count]
        return rows[firsts], scores[firsts]

    def proposals(self, queries: Array, count: int) -> tuple[Array, Array]:
        """For many queries at once, ``(queries, rows)`` keys and rough scores, best first. Padding scores -inf."""
        keys, scores, folded = [], [], with_last_column(queries, 1.0)
        for part in self._parts:
            found, numbers = part.layer.nearest(folded, count, self._probes(part), part.bitmap, self._gpu)
            keys.append(part.layer.rows["key"][numbers])
            scores.append(np.where(numbers >= 0, found, -np.inf))
        order = np.argsort(-np.hstack(scores), 1)[:, :count]
        return np.take_along_axis(np.hstack(keys), order, 1), np.take_along_axis(np.hstack(scores), order, 1)

    def _best_of_videos(self, part: _Part, query: Array, count: int) -> Scored:
        """Each round leaves out the videos found so far, so a long video cannot crowd out the others."""
        if self._is_scanned(part):
            return self._scanned(part, query)
        layer, videos = part.layer, part.layer.video_numbers
        wanted = count if layer.is_flat else count * min(self._effort.fetch, 2)
        fetch, seen = count * self._effort.fetch, np.zeros(videos[-1] + 1, bool)
        chosen, rough = [np.empty(0, int)], [np.empty(0, np.float32)]
        while part.count and np.count_nonzero(seen) < wanted:
            numbers, scores = self._proposed(part, query, fetch, at_least=1)
            if not len(numbers):
                break
            leading = ranks_in_groups(videos[numbers]) < _ROUGH_ROWS_A_VIDEO
            chosen.append(numbers[leading])
            rough.append(scores[leading])
            seen[videos[numbers]] = True
            part, fetch = part.only(~seen[videos]), min(2 * fetch, max(fetch, 4 * _ROWS_A_CHUNK))
        return self._rescored(layer, np.concatenate(chosen), np.concatenate(rough), query)

    def _probes(self, part: _Part) -> int:
        """A filter leaves fewer rows in each list, so more lists are needed for the same recall."""
        return round(self._effort.probes * len(part.layer.rows) / max(part.count, 1))

    def _proposed(self, part: _Part, query: Array, fetch: int, *, at_least: int) -> tuple[Array, Array]:
        """Row numbers and the layer's own scores, best first. It tries harder while it finds too few."""
        layer, probes, folded = part.layer, self._probes(part), with_last_column(query[None], 1.0)
        while True:
            scores, numbers = layer.nearest(folded, fetch, probes, part.bitmap, self._gpu)
            real = numbers >= 0
            if real.sum() >= at_least or (fetch >= len(layer.rows) and probes >= layer.most_probes):
                return numbers[real], scores[real]
            fetch, probes = 4 * fetch, 4 * probes

    def _is_scanned(self, part: _Part) -> bool:
        return not part.layer.is_flat and (self._exact or part.count <= _SCAN_UP_TO_ROWS)

    def _scanned(self, part: _Part, query: Array) -> Scored:
        return self._scored(part.layer.rows if part.allowed is None else part.layer.rows[part.allowed], query)

    def _rescored(self, layer: Layer, numbers: Array, scores: Array, query: Array) -> Scored:
        return (layer.rows[numbers], scores) if layer.is_flat else self._scored(layer.rows[numbers], query)

    def _scored(self, rows: Array, query: Array) -> Scored:
        scores = -rows["bias"]
        for part in slices(len(rows), _ROWS_A_CHUNK):
            scores[part] += np.einsum("rd,d->r", self._corpus.embed(rows[part]), query)
        return rows, scores
