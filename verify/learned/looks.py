"""What each step looks like: ridge regression from rows to steps, made honest by leaving one reference out."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.linalg import solve
from scipy.special import log_softmax

from reelseek.core.arrays import Array, groups_of

_RIDGE = 4.0
# The few rows of one step say little about how well it stands out, so that is drawn towards the mean of all steps.
_POOLING = 0.2
# Beyond what neighbouring rows share, a whole take has habits of its own.
_TRUST = 0.5
_STRAY_SHARES = 0.002, 0.05
_HARMLESS_ERROR = 0.2
_MOST_TRAINING_ROWS = 8000
_SHARPNESSES = np.geomspace(0.05, 4, 20)


@dataclass(frozen=True)
class Looks:
    """A column for each step, and a last one for what belongs to none.

    Attributes:
        shares: How much of a recording each column takes.
        trust: What one row's evidence counts for. Neighbouring rows err together, so it is under 1.
        error_rate: How often a row looks like another step than its own, which bounds what one row can say.
    """

    weights: Array
    offsets: Array
    shares: Array
    trust: float
    error_rate: float

    def evidence(self, rows: Array) -> Array:
        """``(rows, steps + 1)`` log-likelihoods, against those of any row."""
        chances = np.exp(log_softmax(rows @ self.weights + self.offsets, 1))
        stray = np.clip(self.error_rate, *_STRAY_SHARES)
        return self.trust * np.log((1 - stray) * chances / self.shares + stray)


def fit_looks(rows: Sequence[Array], labels: Sequence[Array], steps: int) -> tuple[Looks, list[Looks]]:
    """The looks from all the takes, and from all but each one. A lone take's steps are halved to test each other."""
    if len(rows) == 1:
        early = _in_first_half(labels[0])
        halves = [early, ~early]
        looks, _ = fit_looks([rows[0][half] for half in halves], [labels[0][half] for half in halves], steps)
        return looks, [looks]
    every_row, every_label = np.concatenate(rows), np.concatenate(labels)
    owners, trained = np.repeat(np.arange(len(rows)), [len(each) for each in rows]), _thinned(every_label, steps)
    targets = np.eye(steps + 1, dtype=np.float32)[every_label]
    folds = [trained[owners[trained] != left_out] for left_out in range(len(rows))]
    whole, *partial = (_ridge(every_row[chosen], targets[chosen]) for chosen in (trained, *folds))
    held_out = np.concatenate([own @ weights for own, weights in zip(rows, partial, strict=True)])
    scales, offsets = _as_likelihoods(held_out, targets)
    scores, shares = held_out * scales + offsets, np.maximum(targets.mean(0), 1e-3)
    sharpness = max(_SHARPNESSES, key=lambda each: np.sum(targets * log_softmax(each * scores + np.log(shares), 1)))
    trust = _TRUST * _independent_share(scores, targets)
    offsets = sharpness * offsets + np.log(shares)
    error_rate = float(np.mean(scores.argmax(1) != every_label))
    weights = [(sharpness * scales * each).astype(np.float32) for each in (whole, *partial)]
    looks, *others = (Looks(each, offsets, shares, trust, error_rate) for each in weights)
    return looks, others


def margins_between(evidence: Sequence[Array], runs: Sequence[Array]) -> Array:
    """``[step, column]``: by how many nats one doing of a step favours it over another step, or over none."""
    steps = evidence[0].shape[1] - 1
    totals, counts = np.zeros((steps, steps + 1)), np.zeros((steps, 1))
    for rows, own in zip(evidence, runs, strict=True):
        for step, first, stop in own.tolist():
            totals[step] += rows[first:stop].sum(0)
            counts[step] += 1
    return (totals.diagonal()[:, None] - totals) / np.maximum(counts, 1)


def _in_first_half(labels: Array) -> Array:
    early = np.zeros(len(labels), bool)
    for _, members in groups_of(labels):
        early[members[: (len(members) + 1) // 2]] = True
    early[-1] &= not early.all()
    return early


def _thinned(labels: Array, steps: int) -> Array:
    most = _MOST_TRAINING_ROWS // (steps + 1)
    return np.concatenate([members[:: len(members) // most + 1] for _, members in groups_of(labels)])


def _ridge(rows: Array, targets: Array) -> Array:
    """Solved among the rows or among their columns, whichever are fewer."""
    targets = targets - targets.mean(0)
    penalty = _RIDGE * np.eye(min(rows.shape), dtype=np.float32)
    if len(rows) < rows.shape[1]:
        return rows.T @ solve(rows @ rows.T + penalty, targets, assume_a="pos")
    return solve(rows.T @ rows + penalty, rows.T @ targets, assume_a="pos")


def _as_likelihoods(scores: Array, targets: Array) -> tuple[Array, Array]:
    """A scale and an offset for each column, taking its score to be normal both within its step and outside."""
    outside = np.sqrt(np.sum(scores**2 * (1 - targets), 0) / np.maximum(np.sum(1 - targets, 0), 1))
    inside = np.sum(scores * targets, 0) / np.maximum(targets.sum(0), 1)
    noise = np.maximum(outside, np.abs(inside) / 8) + 1e-6
    apart = np.maximum(inside / noise, 0)
    apart[:-1] = (1 - _POOLING) * apart[:-1] + _POOLING * apart[:-1].mean()
    return apart / noise, -(apart**2) / 2


def _independent_share(scores: Array, targets: Array) -> float:
    """How many independent looks a row is worth, from how its error follows the last row's."""
    expected = targets @ (targets.T @ scores / np.maximum(targets.sum(0), 1)[:, None])
    errors = scores - expected
    # Errors far too small to change a row's step leave nothing to discount.
    harmless = _HARMLESS_ERROR * np.sum((expected - expected.mean(0)) ** 2)
    carried = np.sum(errors[1:] * errors[:-1]) / (np.sum(errors**2) + harmless + 1e-9)
    return float((1 - max(carried, 0)) / (1 + max(carried, 0)))
