"""Where two procedures differ. Each video is cut into steps, and the steps are paired one to one."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.optimize import linear_sum_assignment

from reelseek.core.arrays import Array, unit
from reelseek.verify.alignment import Sequenced

# A cut must explain this share of a video's variation; in a video of over 50 rows, somewhat less.
_CUT_COST = 0.05
# A pairing that keeps the order is believed over one that is only this much closer.
_ORDER_BONUS = 0.1
# Steps are paired if they are this much more alike than two of the videos' steps usually are.
_PAIRING_FLOOR = 0.03


@dataclass(frozen=True)
class Difference:
    """A stretch that the attempt ``b`` lacks, adds or has elsewhere. Where one video lacks it, start equals end."""

    kind: Literal["missing", "extra", "out_of_order"]
    a_start_seconds: float
    a_end_seconds: float
    b_start_seconds: float
    b_end_seconds: float


@dataclass(frozen=True)
class Steps:
    vectors: Array
    starts: Array
    ends: Array

    def span(self, step: int) -> tuple[float, float]:
        return round(float(self.starts[step]), 3), round(float(self.ends[step]), 3)

    def gap_after(self, step: int) -> tuple[float, float]:
        """The instant after a step, or before the first for -1."""
        return (self.span(step)[1] if step >= 0 else self.span(0)[0],) * 2


def steps_of(video: Sequenced) -> Steps:
    """The cuts that leave least scatter within steps, at a price for each cut."""
    frames = video.frames.cpu().numpy().astype(float)
    sums = np.cumsum(np.r_[np.zeros((1, frames.shape[1])), frames], 0)
    products = sums @ sums.T
    squares, count = products.diagonal(), len(frames)
    price = _CUT_COST * (count - squares[-1] / count) * min(50 / count, 1) ** 0.75 + 1e-3
    cost, start_of = np.zeros(count + 1), np.zeros(count + 1, int)
    for end in range(1, count + 1):
        lengths = np.arange(end, 0, -1)
        totals = cost[:end] + price + lengths - (squares[end] - 2 * products[end, :end] + squares[:end]) / lengths
        start_of[end] = totals.argmin()
        cost[end] = totals[start_of[end]]
    cuts = [count]
    while cuts[-1]:
        cuts.append(start_of[cuts[-1]])
    edges = np.array(cuts[::-1])
    return Steps(unit(np.diff(sums[edges], axis=0)), video.starts[edges[:-1]], video.ends[edges[1:] - 1])


def _ordered_pairs(gains: Array) -> set[tuple[int, int]]:
    """The one-to-one pairs of most total gain that keep both videos' order."""
    best = np.zeros((len(gains) + 1, gains.shape[1] + 1))
    for row, gain in enumerate(gains, 1):
        best[row, 1:] = np.maximum.accumulate(np.maximum(best[row - 1, 1:], best[row - 1, :-1] + gain))
    pairs, (row, column) = set(), gains.shape
    while row and column:
        if best[row, column] == best[row - 1, column]:
            row -= 1
        elif best[row, column] == best[row, column - 1]:
            column -= 1
        else:
            row, column = row - 1, column - 1
            pairs.add((row, column))
    return pairs


def differences(a: Steps, b: Steps) -> list[Difference]:
    """The clearest first."""
    alike = (a.vectors @ b.vectors.T).astype(float)
    usual = np.median(alike) if min(alike.shape) > 1 else min(alike.min(), 0)
    gains = (alike - usual) / max(1 - usual, 1e-6) - _PAIRING_FLOOR
    favoured = np.maximum(gains, 0)
    for pair in _ordered_pairs(gains):
        favoured[pair] += _ORDER_BONUS
    rows, columns = linear_sum_assignment(favoured, maximize=True)
    paired = np.zeros_like(gains)
    paired[rows, columns] = np.maximum(gains[rows, columns], 0)
    kept = _ordered_pairs(paired)
    found = []
    for row, column in zip(*np.nonzero(paired), strict=True):
        if (row, column) not in kept:
            # It is clear as far as the step fits its partner better than anything where it should have been.
            clearness = alike[row, column] - alike[row, _partners_around(row, kept)].max(initial=usual)
            found.append((clearness, Difference("out_of_order", *a.span(row), *b.span(column))))
    for clearness, step, before in _unpaired(a, paired, alike, kept):
        found.append((clearness, Difference("missing", *a.span(step), *b.gap_after(before))))
    for clearness, step, before in _unpaired(b, paired.T, alike.T, {(column, row) for row, column in kept}):
        found.append((clearness, Difference("extra", *a.gap_after(before), *b.span(step))))
    found.sort(key=lambda each: -each[0])
    return [difference for clearness, difference in found if clearness >= min(0.1, found[0][0])]


def _partners_around(step: int, kept: set[tuple[int, int]]) -> list[int]:
    """The partners of the nearest steps before and after that are in order."""
    before, after = [pair for pair in kept if pair[0] < step], [pair for pair in kept if pair[0] > step]
    return [pair[1] for pair in (max(before, default=None), min(after, default=None)) if pair]


def _unpaired(video: Steps, paired: Array, alike: Array, kept: set[tuple[int, int]]) -> list[tuple[float, int, int]]:
    """For each step without a partner: how clearly it is a step of its own, and the other video's step before it."""
    found = []
    for step in np.flatnonzero(~paired.any(1)).tolist():
        # One step cut in two looks like its neighbour.
        beside = [n for n in (step - 1, step + 1) if 0 <= n < len(paired) and paired[n].any()]
        likeness = max(
            (video.vectors[beside] @ video.vectors[step]).max(initial=-1),
            alike[step, _partners_around(step, kept)].max(initial=-1),
        )
        typical = alike[paired > 0].mean() if paired.any() else 1.0
        found.append((float(typical - likeness), step, max((c for r, c in kept if r < step), default=-1)))
    return found
