"""How far two frame sequences are from showing the same things in the same order.

Each frame of one video is matched to a frame of the other, never going back in time. What counts is how
much worse those matches are than the best that either frame could have had in any order. That cancels the
difference between two people or two rooms, and leaves the difference between two procedures.
"""

from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.store.shard import Entry
from reelseek.verify.verdict import Span

MOST_FRAMES = 4096
CENTRING = 0.4
SMOOTHING = 0.15
SMOOTHED_FROM_ROWS = 13
"""Smoothing quietens frame noise; among a few stills it would only blur the steps together."""
REDUNDANCY_WIDTH = 0.7
POWER = 1.5
FREE_SHARE = 0.95
LEAST_SCALE = 0.05
"""Keeps two copies of one unchanging scene from having their noise blown up."""
UNRELATED_FROM = 0.65
"""Where frames match their nearest hardly better than they match any, the videos show different things altogether."""
_STILL_COSINE = 0.997


@dataclass(frozen=True)
class Rows:
    """Row i shows from ``starts[i]`` to ``ends[i]``. In a video of ``stills``, such as slides, each may be a step."""

    vectors: Array
    starts: Array
    ends: Array
    stills: bool = False


@dataclass(frozen=True)
class Sequenced:
    """``Rows`` made ready to align.

    Attributes:
        rows: ``(rows, dim)`` unit vectors.
        frames: The same, smoothed and with part of the video's mean removed.
        weights: They sum to 1. Rows like many others weigh less, so a slow step counts no more than a quick one.
    """

    rows: Array
    frames: Array
    weights: Array
    starts: Array
    ends: Array
    stills: bool

    def span(self, first: int, stop: int) -> Span:
        """When rows ``first`` to ``stop - 1`` show. With none between them, the instant where they would be."""
        if stop > first:
            return float(self.starts[first]), float(self.ends[stop - 1])
        instant = float(self.ends[first - 1] if first else self.starts[0])
        return instant, instant

    def outline(self) -> Array:
        """One vector for an index: what the video shows, then what it shows early rather than late."""
        progress = self.weights.cumsum() - self.weights / 2
        return (np.stack([self.weights, self.weights * 2 * np.cos(np.pi * progress)]) @ self.frames).ravel()


@dataclass(frozen=True)
class Alignment:
    """Costs are in units of the mean cost between any two frames of the videos.

    Attributes:
        partners: For each row of ``a``, its row in ``b``; then the same for ``b``.
        excess: For each row of ``a``, and then of ``b``, what keeping the order costs it.
        unmatched: The mean cost of the best matches in any order: how unlike the recordings look.
        disorder: The excess over the whole of the worse side.
    """

    partners: tuple[Array, Array]
    excess: tuple[Array, Array]
    unmatched: float
    disorder: float

    @property
    def unrelatedness(self) -> float:
        return max(self.unmatched - UNRELATED_FROM, 0)

    @property
    def distance(self) -> float:
        return self.disorder + self.unrelatedness


def changes(frames: Array) -> Array:
    """Whether each row shows something other than the row before it. The first does."""
    rows = unit(frames)
    return np.r_[True, np.sum(rows[1:] * rows[:-1], 1) < _STILL_COSINE]


def distinct_rows(entry: Entry) -> Rows:
    """Each still stretch becomes one row, and a still lead-in or tail is dropped."""
    firsts = np.flatnonzero(changes(entry.frames))
    still = np.diff(firsts, append=len(entry.frames)) > 1
    starts = entry.seconds[firsts]
    ends = np.r_[starts[1:], max(entry.duration_seconds, entry.seconds[-1])]
    stills = bool(len(firsts) <= 4 or still.mean() >= 0.5)
    kept = np.ones(len(firsts), bool)
    if not stills:
        kept[[0, -1]] = ~still[[0, -1]]
    vectors, starts, ends = np.array(entry.frames[firsts[kept]], np.float32), starts[kept], ends[kept]
    if len(vectors) > MOST_FRAMES:
        edges = np.linspace(0, len(vectors), MOST_FRAMES + 1).astype(int)
        vectors, starts, ends = np.add.reduceat(vectors, edges[:-1]), starts[edges[:-1]], ends[edges[1:] - 1]
    return Rows(vectors, starts, ends, stills)


def sequenced(video: Rows) -> Sequenced:
    frames = rows = unit(video.vectors)
    if len(rows) >= SMOOTHED_FROM_ROWS:
        padded = np.r_[rows[:1], rows, rows[-1:]]
        frames = unit(rows + SMOOTHING * (padded[:-2] + padded[2:]))
    frames = unit(frames - CENTRING * frames.mean(0))
    weights = 1 / np.exp((frames @ frames.T - 1) / REDUNDANCY_WIDTH).sum(1)
    return Sequenced(rows, frames, weights / weights.sum(), video.starts, video.ends, video.stills)


def cheapest_path(costs: Array) -> Array:
    """A column for each row, and never an earlier one, at the least total cost."""
    totals = costs.copy()
    for row in range(1, len(totals)):
        totals[row] += np.minimum.accumulate(totals[row - 1])
    path, column = np.empty(len(totals), int), totals.shape[1] - 1
    for row in reversed(range(len(totals))):
        column = path[row] = totals[row, : column + 1].argmin()
    return path


def ordered_pairs(gains: Array) -> Array:
    """``(pairs, 2)``: the one-to-one pairs of row and column, of most total gain, that keep the order of both."""
    best = np.zeros((len(gains) + 1, gains.shape[1] + 1), gains.dtype)
    for above, gain in enumerate(gains):
        best[above + 1, 1:] = np.maximum.accumulate(np.maximum(best[above, 1:], best[above, :-1] + gain))
    pairs, (row, column) = [], gains.shape
    while row and column:
        if best[row, column] == best[row - 1, column]:
            row -= 1
        elif best[row, column] == best[row, column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            pairs.append((row, column))
    return np.array(pairs[::-1], int).reshape(-1, 2)


def align(a: Sequenced, b: Sequenced) -> Alignment:
    costs = np.maximum(1 - a.frames @ b.frames.T, 0)
    costs /= a.weights @ costs @ b.weights + LEAST_SCALE
    a_best, b_best = costs.min(1), costs.min(0)
    excess = np.maximum(costs - FREE_SHARE * (a_best[:, None] + b_best) / 2, 0)
    raised = excess**POWER
    a_partners = cheapest_path(raised * a.weights[:, None])
    b_partners = cheapest_path((raised * b.weights).T)
    a_excess, b_excess = excess[np.arange(len(a_best)), a_partners], excess[b_partners, np.arange(len(b_best))]
    disorder = max(a_excess**POWER @ a.weights, b_excess**POWER @ b.weights) ** (1 / POWER)
    unmatched = (a_best @ a.weights + b_best @ b.weights) / 2
    return Alignment((a_partners, b_partners), (a_excess, b_excess), float(unmatched), float(disorder))
