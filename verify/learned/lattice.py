"""How likely a recording is under any sequence of steps, summed over every way of cutting it into them.

Time is a row of cells. A step is a matrix whose entry (i, j) is the likelihood that the step, and any pause after it,
fills cells i to j - 1. A sequence's likelihood is a product of such matrices, so all the sequences one edit away from
a given one share their prefixes and suffixes, and are scored together.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.linalg import toeplitz
from scipy.special import stdtr

from reelseek.core.arrays import Array
from reelseek.verify.learned.timing import Timing

_CELLS_A_STEP = 12
_FEWEST_CELLS, _MOST_CELLS = 128, 512
# Lengths have heavy tails: a step that takes ten times as long is rare, but is still that step.
_DEGREES_OF_FREEDOM = 4
_PAUSE_SPREAD = 1.0
# A pause can explain anything at a bounded cost, which keeps every sequence's likelihood within a float's range.
_MOST_NATS_A_CELL, _MOST_NATS_A_PAUSE = 6.0, 500.0
_TINY = 1e-300


@dataclass(frozen=True)
class _Scaled:
    """Rows of likelihoods, each divided by its largest, whose log is kept."""

    rows: Array
    logs: Array

    def __getitem__(self, part: slice) -> "_Scaled":
        return _Scaled(self.rows[part], self.logs[part])


def _scaled(rows: Array, logs: Array) -> _Scaled:
    largest = np.maximum(rows.max(1), _TINY)
    return _Scaled(rows / largest[:, None], logs + np.log(largest))


class Edits(NamedTuple):
    """Log-likelihoods of a sequence and of its neighbours.

    Attributes:
        dropped: ``[i]``, without its i-th step.
        moved: ``[i, j]``, with its i-th step taken out and put in again so as to be j-th.
        added: ``[step, j]``, with one more step as the j-th.
    """

    unchanged: float
    dropped: Array
    moved: Array
    added: Array


class Lattice:
    """``evidence`` is ``(rows, steps + 1)`` log-likelihoods, the last column for belonging to no step."""

    def __init__(self, evidence: Array, timing: Timing) -> None:
        rows, steps = len(evidence), evidence.shape[1] - 1
        timing = timing.paced_for(rows)
        wanted = max(_CELLS_A_STEP * steps, rows / np.exp(timing.lengths.min()))
        cells = min(rows, int(np.clip(wanted, _FEWEST_CELLS, _MOST_CELLS)))
        self.edges = np.linspace(0, rows, cells + 1).round().astype(int)
        pooled = np.add.reduceat(evidence.astype(float), self.edges[:-1])
        pooled = np.maximum(pooled - pooled.max(1, keepdims=True), -_MOST_NATS_A_CELL)
        pooled[:, -1] = np.maximum(pooled[:, -1], -_MOST_NATS_A_PAUSE / cells)
        totals = np.vstack([np.zeros(steps + 1), pooled.cumsum(0)]).T
        self._totals, self._timing, self._shift = totals, timing, np.log(cells / rows)
        pause = self._stretches(steps, timing.pause_length, _PAUSE_SPREAD)
        self._pause = timing.pause_chance * pause + (1 - timing.pause_chance) * np.eye(cells + 1)
        self._matrices = [self._step(step) @ self._pause for step in range(steps)]

    def _step(self, step: int) -> Array:
        return self._stretches(step, self._timing.lengths[step], self._timing.spread)

    def _stretches(self, column: int, length: float, spread: float) -> Array:
        totals = self._totals[column]
        limits = np.log(np.arange(1, len(totals)) + 0.5)
        chances = np.diff(stdtr(_DEGREES_OF_FREEDOM, (limits - length - self._shift) / spread), prepend=0)
        likelihoods = np.exp(np.minimum(totals - totals[:, None], 0))
        return likelihoods * toeplitz(np.zeros(len(totals)), np.r_[0, chances])

    def _prefixes(self, sequence: Sequence[int]) -> _Scaled:
        return _chain(self._pause[0], [self._matrices[step] for step in sequence])

    def _suffixes(self, sequence: Sequence[int]) -> _Scaled:
        """Last first: row i covers the last i steps."""
        return _chain(np.eye(len(self.edges))[-1], [self._matrices[step].T for step in reversed(sequence)])

    def edits(self, sequence: Sequence[int]) -> Edits:
        before, after = self._prefixes(sequence), self._suffixes(sequence)
        matrices = [self._matrices[step] for step in sequence]
        later = _moved_on(before, after[::-1], matrices)
        earlier = _moved_on(after, before[::-1], [matrix.T for matrix in reversed(matrices)])[::-1, ::-1]
        after = after[::-1]
        return Edits(
            unchanged=float(_joined(before[:1], after[:1])[0]),
            dropped=_joined(before[:-1], after[1:]),
            moved=np.maximum(later, earlier),
            added=np.array([_joined(_Scaled(before.rows @ matrix, before.logs), after) for matrix in self._matrices]),
        )

    def cut(self, sequence: Sequence[int]) -> Array:
        """``(len(sequence), 2)``: each step's first row and the row after its last, at the medians of their chances."""
        before, after = self._prefixes(sequence).rows, self._suffixes(sequence).rows[::-1]
        spans, reached = np.zeros((len(sequence), 2), int), 0
        for place, step in enumerate(sequence):
            start = _median(before[place] * after[place])
            end = _median((before[place] @ self._step(step)) * (self._pause @ after[place + 1]))
            start = min(max(start, reached), len(self.edges) - 2)
            reached = max(end, start + 1)
            spans[place] = start, reached
        return self.edges[spans]


def _median(weights: Array) -> int:
    totals = weights.cumsum()
    return int(np.searchsorted(totals, totals[-1] / 2))


def _chain(first: Array, matrices: Sequence[Array]) -> _Scaled:
    links = [_scaled(first[None], np.zeros(1))]
    for matrix in matrices:
        links.append(_scaled(links[-1].rows @ matrix, links[-1].logs))
    return _Scaled(np.vstack([link.rows for link in links]), np.concatenate([link.logs for link in links]))


def _joined(before: _Scaled, after: _Scaled) -> Array:
    return np.log(np.maximum(np.sum(before.rows * after.rows, 1), _TINY)) + before.logs + after.logs


def _moved_on(before: _Scaled, after: _Scaled, matrices: Sequence[Array]) -> Array:
    """``[i, j]`` for j > i: the log-likelihood with step i put off until after step j."""
    count, cells = len(matrices), before.rows.shape[1]
    passed, logs = np.zeros((count, count, cells)), np.zeros((count, count))
    rows, row_logs = before.rows.copy(), before.logs.copy()
    for j in range(1, count):
        onward = _scaled(rows[:j] @ matrices[j], row_logs[:j])
        rows[:j] = passed[:j, j] = onward.rows
        row_logs[:j] = logs[:j, j] = onward.logs
    moved = np.full((count, count), -np.inf)
    for i in range(count - 1):
        moved[i, i + 1 :] = _joined(_Scaled(passed[i, i + 1 :] @ matrices[i], logs[i, i + 1 :]), after[i + 2 :])
    return moved
