"""Cutting one video into steps where its frames change."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.verify.alignment import Sequenced
from reelseek.verify.verdict import Difference, Span

CLEAR_FROM = 0.7
"""The clarity from which steps count as clearly cut."""
_DRIFTING_ROWS = 25
_CENTRING = 0.8
# A cut must explain this much of one row's variation. A share of the whole video's would hide steps in a long one.
_CUT_COST = 0.5


class Finding(NamedTuple):
    """A possible difference, and how strong the evidence for it is."""

    strength: float
    difference: Difference


@dataclass(frozen=True)
class Steps:
    """Step i is rows ``edges[i]`` to ``edges[i + 1] - 1`` of ``video``.

    Attributes:
        vectors: ``(steps, dim)`` unit vectors.
        clarity: Near 1 where the picture jumps between steps and holds within them; near 0.5 where it drifts.
    """

    video: Sequenced
    edges: Array
    vectors: Array
    clarity: float

    def __len__(self) -> int:
        return len(self.vectors)

    def span(self, step: int) -> Span:
        return self.video.span(self.edges[step], self.edges[step + 1])

    def start_of(self, step: int) -> Span:
        """The instant where a step starts, or where the last one ends."""
        return self.video.span(self.edges[step], self.edges[step])

    @property
    def trust(self) -> Array:
        """For each step, under 1: a step of a row or two may be a flicker."""
        lengths = np.diff(self.edges)
        return lengths / (lengths + 0.5)


def best_cuts(products: Array, price: float) -> Array:
    """The edges of the runs with least scatter, at a price for each. ``products`` holds the rows' inner products."""
    count = len(products)
    sums = np.zeros((count + 1, count + 1))
    np.cumsum(products.cumsum(1, dtype=float), 0, out=sums[1:, 1:])
    squares = sums.diagonal().copy()
    gain, start_of = np.zeros(count + 1), np.zeros(count + 1, int)
    for end in range(1, count + 1):
        totals = gain[:end] - price + (squares[end] - 2 * sums[end, :end] + squares[:end]) / np.arange(end, 0, -1)
        start_of[end] = totals.argmax()
        gain[end] = totals[start_of[end]]
    edges = [count]
    while edges[-1]:
        edges.append(start_of[edges[-1]])
    return np.array(edges[::-1])


def steps_of(video: Sequenced) -> Steps:
    rows = unit(video.rows - _CENTRING * (video.weights @ video.rows))
    variation = 1 - np.sum((video.weights @ rows) ** 2)
    jumps = 1 - np.sum(rows[1:] * rows[:-1], 1)
    # Among stills every jump is a change of step, and none is noise.
    noise = 0 if video.stills or len(rows) < 6 else np.quantile(jumps, 0.25)
    products, price = rows @ rows.T, _CUT_COST * variation + noise + 1e-3
    edges = best_cuts(products, price)
    between, within = jumps[edges[1:-1] - 1], np.delete(jumps, edges[1:-1] - 1)
    clarity = 1 - within.mean() / max(between.mean(), 1e-6) if len(between) and len(within) else 1
    if clarity < CLEAR_FROM:  # Every turn of the head would be a step.
        edges = best_cuts(products, price * max(len(rows) / _DRIFTING_ROWS, 1) ** 0.5)
    return Steps(video, edges, unit(np.add.reduceat(rows, edges[:-1])), float(clarity))
