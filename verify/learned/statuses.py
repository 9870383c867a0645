"""From the readings of an attempt to what is said of each step."""

from typing import NamedTuple

import numpy as np

from reelseek.core.arrays import Array
from reelseek.verify.learned.lattice import Lattice
from reelseek.verify.learned.procedure import Procedure
from reelseek.verify.learned.readings import Reading, Readings, fault_odds, read
from reelseek.verify.verdict import StepStatus

_SUSPECT_FROM = 0.3
_STATED_FROM = 0.9
# Where more frames than this are mistaken for another step, even a fault that seems certain is often not one.
_BLURRED_FROM = 0.25
# By how many nats the pictures must speak for a step that looks like another, for it to count as seen.
_SEEN_FROM = 0.5


class Assessment(NamedTuple):
    """``statuses`` and ``suspicion``, the chance of a fault, are by slot. ``reading`` is the one to show."""

    odds: float
    statuses: list[StepStatus]
    suspicion: Array
    reading: Reading


def is_blurred(procedure: Procedure) -> bool:
    return procedure.looks.error_rate >= _BLURRED_FROM


def assess(procedure: Procedure, lattice: Lattice, *, may_fail: bool) -> Assessment:
    """Where something is wrong, the likeliest fault is stated, and so are any others that are nearly certain."""
    found, limits = read(lattice, procedure.order), procedure.limits
    odds, suspicion = fault_odds(found), found.chances @ (found.missing | found.moved)
    right, wrong = found.best(found.right), found.best(~found.right)
    if odds <= limits.passes_to:
        unsure = found.moved[right] & (suspicion > 0.5)
    else:
        unsure = found.missing[wrong] | found.moved[wrong] | (suspicion > _SUSPECT_FROM)
    statuses: list[StepStatus] = ["unsure" if each else "done" for each in unsure | _unseen(procedure, lattice, found)]
    if odds <= limits.fails_from or not may_fail:
        # A step that is only suspected keeps its place, for somebody to look at.
        return Assessment(odds, statuses, suspicion, found.readings[right])
    faults = np.flatnonzero(found.missing[wrong] | found.moved[wrong])
    stated_from = 1 if is_blurred(procedure) else _STATED_FROM
    for slot in faults[suspicion[faults] >= min(stated_from, suspicion[faults].max())]:
        statuses[slot] = "missing" if found.missing[wrong, slot] else "out_of_order"
    return Assessment(odds, statuses, suspicion, found.readings[wrong])


def _unseen(procedure: Procedure, lattice: Lattice, found: Readings) -> Array:
    """The look-alike steps that only the clock vouches for: they would be as likely there with no picture at all."""
    looks_alike = np.array([step.required and bool(step.looks_like) for step in procedure.summary.steps])
    if not looks_alike.any():
        return looks_alike
    blind = read(Lattice(np.zeros((lattice.edges[-1], len(procedure.names) + 1)), procedure.timing), procedure.order)
    return np.asarray(
        looks_alike & (found.chances @ found.missing > blind.chances @ blind.missing * np.exp(-_SEEN_FROM))
    )
