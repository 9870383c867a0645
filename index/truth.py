"""The exact answers to sample queries, against which an approximate index is measured."""

from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array, top_places

WANTED_ROWS = 32
"""What a search asks of the index at least: the second stage's candidates."""


@dataclass(frozen=True)
class Truth:
    """Sample queries with their best rows so far, best first."""

    queries: Array
    scores: Array
    rows: Array

    @classmethod
    def of(cls, queries: Array) -> "Truth":
        return cls(queries, np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64))

    def extended(self, vectors: Array, first_row: int) -> "Truth":
        numbers = np.broadcast_to(first_row + np.arange(len(vectors)), (len(self.queries), len(vectors)))
        scores, rows = np.hstack([self.scores, self.queries @ vectors.T]), np.hstack([self.rows, numbers])
        best = top_places(scores, WANTED_ROWS)
        return Truth(self.queries, np.take_along_axis(scores, best, 1), np.take_along_axis(rows, best, 1))
