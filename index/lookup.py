"""The first stage of a search: the best rows for one query, with exact scores."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import torch
from torch import Tensor

from reelseek.core.arrays import Array, slices
from reelseek.index.layer import Layer
from reelseek.index.space import Space, with_last_column
from reelseek.index.upkeep import Index

_ROWS_A_CHUNK = 8192
# Rows this few are quicker scored one by one than looked for.
_SCAN_UP_TO_ROWS = 1024


@dataclass(frozen=True)
class _Part:
    layer: Layer
    allowed: Array | None

    @cached_property
    def count(self) -> int:
        return len(self.layer.rows) if self.allowed is None else int(self.allowed.sum())

    @cached_property
    def bitmap(self) -> Array | None:
        return None if self.allowed is None else np.packbits(self.allowed, bitorder="little")


class Lookup:
    """Searches an index, or with ``keys`` only those videos' rows. ``exact`` scores every row from the store."""

    def __init__(
        self, space: Space, index: Index, keys: Array | None = None, *, exact: bool = False, gpu: int | None = None
    ) -> None:
        self._space, self._effort, self._exact, self._gpu = space, index.effort, exact, gpu
        self._parts = []
        for layer, alive in ((index.base, index.alive), (index.recent, None)):
            if layer is not None:
                wanted = (
                    alive if keys is None else np.isin(layer.rows["key"], keys) & (True if alive is None else alive)
                )
                self._parts.append(_Part(layer, wanted))
        self.rows = sum(part.count for part in self._parts)

    def best(self, query: Tensor, count: int) -> tuple[Array, Array]:
        """The table rows and scores of the best ``count`` segments, best first."""
        found = [self._best_in(part, self._space.weighted(query), min(count, part.count)) for part in self._parts]
        rows, scores = (np.concatenate(arrays) for arrays in zip(*found, strict=True))
        order = np.lexsort((rows["key"], -scores))[:count]
        return rows[order], scores[order]

    def until(self, query: Tensor, count: int, enough: Callable[[Array], bool]) -> tuple[Array, Array]:
        """Like ``best``, but with ever more rows until there are enough or no more."""
        while True:
            rows, scores = self.best(query, count)
            if count >= self.rows or enough(rows):
                return rows, scores
            count *= 4

    def proposals(self, queries: Tensor, count: int) -> tuple[Array, Array]:
        """For many queries at once, ``(queries, rows)`` keys and rough scores, best first. Padding scores -inf."""
        keys, scores, folded = [], [], with_last_column(self._space.weighted(queries), 1.0)
        for part in self._parts:
            found, numbers = part.layer.nearest(folded, count, self._probes(part), part.bitmap, self._gpu)
            keys.append(part.layer.rows["key"][numbers])
            scores.append(np.where(numbers >= 0, found, -np.inf))
        order = np.argsort(-np.hstack(scores), 1)[:, :count]
        return np.take_along_axis(np.hstack(keys), order, 1), np.take_along_axis(np.hstack(scores), order, 1)

    def _probes(self, part: _Part) -> int:
        """A filter leaves fewer rows in each list, so more lists are needed for the same recall."""
        return round(self._effort.probes * len(part.layer.rows) / max(part.count, 1))

    def _best_in(self, part: _Part, query: Tensor, count: int) -> tuple[Array, Array]:
        layer = part.layer
        if not layer.is_exact and (self._exact or part.count <= _SCAN_UP_TO_ROWS):
            return self._scored(layer.rows if part.allowed is None else layer.rows[part.allowed], query)
        probes, fetch = self._probes(part), count if layer.is_exact else count * self._effort.fetch
        folded = with_last_column(query[None], 1.0)
        while True:
            scores, numbers = layer.nearest(folded, fetch, probes, part.bitmap, self._gpu)
            scores, numbers = scores[numbers >= 0], numbers[numbers >= 0]
            if len(numbers) >= count or (fetch >= len(layer.rows) and probes >= layer.most_probes):
                break
            fetch, probes = 4 * fetch, 4 * probes
        return (layer.rows[numbers], scores) if layer.is_exact else self._scored(layer.rows[numbers], query)

    def _scored(self, rows: Array, query: Tensor) -> tuple[Array, Array]:
        products = [(self._space.embed(rows[part]) * query).sum(1) for part in slices(len(rows), _ROWS_A_CHUNK)]
        return rows, torch.cat([torch.empty(0), *products]).numpy() - rows["bias"]
