"""Pairing the steps of two videos one to one, where steps are clearly cut. Whatever is left over is a difference."""

import numpy as np
from scipy.optimize import linear_sum_assignment

from reelseek.core.arrays import Array
from reelseek.verify.alignment import LEAST_SCALE, ordered_pairs
from reelseek.verify.steps import Finding, Steps
from reelseek.verify.verdict import Difference

# What leaving a step out costs, as a share of how unlike its neighbours it is. One step cut in two costs little.
_SKIP_COST = 0.6
# Two leftover steps are one that moved, if they are this much more alike than two steps usually are.
_MOVED_FROM = 0.1
_EQUALLY_SUSPECT = 0.4
# Paired steps are two different ones as far as they match worse than this many times the other pairs' mismatch.
_REPLACED_FROM = 2.0


def pair_steps(a: Steps, b: Steps) -> tuple[Array, list[Finding]]:
    """The ``(pairs, 2)`` steps that match in order, and the evidence against the rest."""
    cosines = a.vectors @ b.vectors.T
    scale = 1 - min(np.quantile(cosines, 0.4), 0.5) + LEAST_SCALE
    costs = (1 - cosines) / scale
    excess = costs - (costs.min(1)[:, None] + costs.min(0)) / 2
    pairs = ordered_pairs((_skip_costs(a)[:, None] + _skip_costs(b)) / scale - excess)
    usual = np.median(costs[pairs[:, 0], pairs[:, 1]])
    lacking, added = _left_over(a, b, pairs, scale), _left_over(b, a, pairs[:, ::-1], scale)
    for row, column in pairs.tolist():
        replaced = (costs[row, column] - _REPLACED_FROM * usual) * min(a.trust[row], b.trust[column])
        lacking[row] = added[column] = max(float(excess[row, column]), float(replaced), 0)
    return pairs, _named(a, b, pairs, lacking, added, costs)


def _skip_costs(steps: Steps) -> Array:
    apart = np.r_[2, 1 - np.sum(steps.vectors[1:] * steps.vectors[:-1], 1), 2]
    return _SKIP_COST * steps.trust * np.minimum(apart[:-1], apart[1:])


def _left_over(own: Steps, other: Steps, pairs: Array, scale: float) -> Array:
    """For each unpaired step, how unlike the paired steps around it it is, in both videos."""
    strengths = np.zeros(len(own))
    for step in np.setdiff1d(np.arange(len(own)), pairs[:, 0]):
        after = int(np.searchsorted(pairs[:, 0], step))
        around = pairs[max(after - 1, 0) : after + 1]
        likeness = np.r_[own.vectors[around[:, 0]], other.vectors[around[:, 1]]] @ own.vectors[step]
        strengths[step] = _SKIP_COST * own.trust[step] * (1 - likeness.max()) / scale
    return strengths


def _named(a: Steps, b: Steps, pairs: Array, lacking: Array, added: Array, costs: Array) -> list[Finding]:
    """Each suspect step once: as moved if the other video has it elsewhere, else as missing or extra."""
    # Two steps belong together as far as both are suspect, and they are alike.
    gains = np.minimum(lacking[:, None], added) * np.maximum(1 - costs - _MOVED_FROM, 0)
    for row, column in pairs.tolist():  # A paired step has moved only to somewhere that suits it better.
        gains[row, costs[row] >= costs[row, column]] = 0
        gains[costs[:, column] >= costs[row, column], column] = 0
    gains[np.minimum(lacking[:, None], added) < _EQUALLY_SUSPECT * np.maximum(lacking[:, None], added)] = 0
    rows, columns = linear_sum_assignment(gains, maximize=True)
    moved = {row: column for row, column in zip(rows, columns, strict=True) if gains[row, column] > 0}
    findings = [
        Finding(max(lacking[row], added[column]), Difference.between("out_of_order", a.span(row), b.span(column)))
        for row, column in moved.items()
    ]
    for row in np.setdiff1d(np.flatnonzero(lacking), list(moved)):
        belonged = b.start_of(pairs[pairs[:, 0] < row, 1].max(initial=-1) + 1)
        findings.append(Finding(lacking[row], Difference.between("missing", a.span(row), belonged)))
    for column in np.setdiff1d(np.flatnonzero(added), list(moved.values())):
        beside = a.start_of(pairs[pairs[:, 1] < column, 0].max(initial=-1) + 1)
        findings.append(Finding(added[column], Difference.between("extra", beside, b.span(column))))
    return findings
