"""Two edits of one recording. Their rows pair off so closely that a cut shows even among steps that look alike."""

from typing import NamedTuple

import numpy as np

from reelseek.core.arrays import Array
from reelseek.verify.alignment import Sequenced, ordered_pairs
from reelseek.verify.steps import Finding
from reelseek.verify.verdict import Difference

# In the same footage, a row is nearer to one of the other video than this share of the way to its own next row.
_NEARER_THAN = 0.8
_IDENTICAL_WITHIN = 0.15
_IN_STEP_SHARE = 0.7
# Where steps are clearly cut, a stretch within this many jumps of its neighbours only shortens their step.
_SAME_STEP_JUMPS = 3.0
_STRENGTH = 0.5


class _Gap(NamedTuple):
    """Unpaired rows of one video, and the row of the other video that they would come before."""

    rows: slice
    before: int


def edits_between(a: Sequenced, b: Sequenced, *, clear_steps: bool) -> list[Finding] | None:
    """What was cut, added or moved, or ``None`` if these are two recordings."""
    if min(len(a.rows), len(b.rows)) < 4:
        return None
    costs = np.maximum(1 - a.rows @ b.rows.T, 0)
    from_shorter = costs if len(a.rows) <= len(b.rows) else costs.T
    nearest = np.median(from_shorter.min(1))
    jump = min(float(np.median(1 - np.sum(video.rows[1:] * video.rows[:-1], 1))) for video in (a, b))
    if not _is_same_footage(from_shorter.argmin(1), nearest / max(jump, 1e-6)):
        return None
    tolerance = 2.5 * nearest + 0.05 * jump
    pairs = ordered_pairs(tolerance - costs)
    least_apart = _SAME_STEP_JUMPS * jump if clear_steps else 0
    cut, added = _gaps(a, pairs, least_apart), _gaps(b, pairs[:, ::-1], least_apart)
    findings = []
    for gap in cut:
        in_a = a.span(gap.rows.start, gap.rows.stop)
        moved = [each for each in added if np.median(costs[gap.rows, each.rows].min(1)) < tolerance]
        if moved:
            added.remove(moved[0])
            difference = Difference.between("out_of_order", in_a, b.span(moved[0].rows.start, moved[0].rows.stop))
        else:
            difference = Difference.between("missing", in_a, b.span(gap.before, gap.before))
        findings.append(Finding(_STRENGTH, difference))
    for gap in added:
        in_a, in_b = a.span(gap.before, gap.before), b.span(gap.rows.start, gap.rows.stop)
        findings.append(Finding(_STRENGTH, Difference.between("extra", in_a, in_b)))
    return findings


def _is_same_footage(nearest_rows: Array, nearness: float) -> bool:
    """Two takes of a repeated movement have close rows too, but theirs do not advance in step."""
    strides = np.diff(nearest_rows)
    in_step = (strides > 0) & (np.abs(strides - np.median(strides)) <= 1)
    return nearness < _IDENTICAL_WITHIN or (nearness < _NEARER_THAN and in_step.mean() >= _IN_STEP_SHARE)


def _gaps(video: Sequenced, pairs: Array, least_apart: float) -> list[_Gap]:
    """The runs of unpaired rows that a change of speed does not explain."""
    paired = np.r_[-1, pairs[:, 0], len(video.rows)]
    strides = np.diff(paired)
    gaps = []
    for number in np.flatnonzero(strides > 2 * np.quantile(strides, 0.7, method="lower")):
        rows = slice(paired[number] + 1, paired[number + 1])
        around = video.rows[pairs[max(number - 2, 0) : number + 2, 0]]
        if np.median(1 - (video.rows[rows] @ around.T).max(1)) >= least_apart:
            gaps.append(_Gap(rows, pairs[number - 1, 1] + 1 if number else 0))
    return gaps
