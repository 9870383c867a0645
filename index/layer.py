"""Codes with the table of what their rows are."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from reelseek.core.arrays import Array, among, positions_in
from reelseek.core.progress import task
from reelseek.index.codes import HeldCodes
from reelseek.index.corpus import ROW

Chunk = tuple[Array, Array]
"""Some table rows, and their vectors with the bias folded in."""


@dataclass(frozen=True, eq=False)
class Layer:
    """A layer never changes, so searches may share it."""

    codes: HeldCodes
    rows: Array = field(default_factory=lambda: np.empty(0, ROW))

    def extended(self, chunks: Iterable[Chunk], total: int) -> "Layer":
        """A copy in this process, with ``total`` more rows."""
        tables = [self.rows]

        def blocks() -> Iterator[Array]:
            with task("Indexing", total, "segments") as advance:
                for rows, vectors in chunks:
                    yield vectors
                    tables.append(rows)
                    advance(len(rows), "")

        codes = self.codes.here().extended(blocks())
        return Layer(codes, np.concatenate(tables))

    def chunk(self, numbers: Array) -> Chunk:
        """Some rows of a flat layer."""
        return self.rows[numbers], self.codes.here().vectors(numbers)

    @cached_property
    def video_numbers(self) -> Array:
        """A number for each row, counting up from 0, that only the rows of one video share."""
        keys, stamps = self.rows["key"], self.rows["stamp"]
        return np.cumsum(np.r_[False, (keys[1:] != keys[:-1]) | (stamps[1:] != stamps[:-1])], dtype=np.int32)

    @cached_property
    def _sorted_keys(self) -> Array:
        return np.sort(self.rows["key"])

    def rows_of(self, keys: Array) -> Array:
        """The numbers of these videos' rows. Where it has none, as with new videos, no row is read."""
        held = keys[positions_in(self._sorted_keys, keys) >= 0]
        return np.flatnonzero(among(held)(self.rows["key"])) if len(held) else np.empty(0, int)
