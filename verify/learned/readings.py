"""Searching for the sequences of steps that explain a recording, and weighing the right ones against the wrong."""

from dataclasses import dataclass, fields

import numpy as np
from scipy.special import softmax

from reelseek.core.arrays import Array
from reelseek.verify.learned.lattice import Lattice
from reelseek.verify.learned.order import Order

# What a reading must gain, in nats, to be preferred to one without the fault.
_MISSING_COST = 2.0
_MOVE_COST = 4.0
_REPEAT_COST = 7.0
_OPTIONAL_COST = 0.5
_EXCUSED_SHARE = 0.6
_MOST_EXPLORED = 40

Reading = tuple[int, ...]
"""Slots in the order of the recording. A step done once more than in any reference is numbered slots + step."""


@dataclass(frozen=True)
class Readings:
    """Every reading that the search met.

    Attributes:
        scores: Their log-probabilities, but for a constant.
        missing: ``(readings, slots)``, the required slots that each lacks.
        moved: ``(readings, slots)``, the slots that break an ordering which all references share.
        excused: Whether a reading breaks no more than references do, and only by steps whose order varies.
    """

    readings: Array
    scores: Array
    missing: Array
    moved: Array
    excused: Array

    @property
    def right(self) -> Array:
        return self.excused & self.complete

    @property
    def complete(self) -> Array:
        return np.asarray(~self.missing.any(1))

    @property
    def chances(self) -> Array:
        return softmax(self.scores)

    def best(self, among: Array) -> int:
        return int(np.where(among, self.scores, -np.inf).argmax())


def steps_in(reading: Reading, order: Order) -> list[int]:
    slots = len(order.steps)
    return [int(order.steps[slot]) if slot < slots else slot - slots for slot in reading]


def read(lattice: Lattice, order: Order) -> Readings:
    """Climb, one edit at a time, to the best right reading and to the best of all."""
    reading: Reading | None = tuple(order.slots_of(0))
    known: set[Reading] = set()
    explored: set[Reading] = set()
    parts = []
    while reading is not None:
        explored.add(reading)
        near = _neighbours(reading, lattice, order)
        parts.append(_weighed({each: likelihood for each, likelihood in near.items() if each not in known}, order))
        known.update(near)
        found = Readings(**{f.name: np.concatenate([getattr(p, f.name) for p in parts]) for f in fields(Readings)})
        leaders = found.readings[[found.best(found.right), int(found.scores.argmax())]]
        reading = next((each for each in leaders if each not in explored and len(explored) < _MOST_EXPLORED), None)
    return found


def _neighbours(reading: Reading, lattice: Lattice, order: Order) -> dict[Reading, float]:
    edits, slots = lattice.edits(steps_in(reading, order)), len(order.steps)
    near = {reading: edits.unchanged}
    for i, slot in enumerate(reading):
        rest = reading[:i] + reading[i + 1 :]
        near[rest] = edits.dropped[i]
        near |= {(*rest[:j], slot, *rest[j:]): edits.moved[i, j] for j in range(len(reading)) if j != i}
    for slot in sorted(set(range(slots)).difference(reading)):
        added = edits.added[order.steps[slot]]
        near |= {(*reading[:j], slot, *reading[j:]): added[j] for j in range(len(added))}
    for step, j in enumerate(edits.added.argmax(1).tolist()):
        near[(*reading[:j], slots + step, *reading[j:])] = edits.added[step, j]
    return near


def _weighed(likelihoods: dict[Reading, float], order: Order) -> Readings:
    slots, count = len(order.steps), len(likelihoods)
    places = np.full((count, 2 * slots), -1, np.int16)
    for row, reading in zip(places, likelihoods, strict=True):
        row[list(reading)] = np.arange(len(reading))
    repeated, places = places[:, slots + order.steps] >= 0, places[:, :slots]
    present = places >= 0
    missing = order.required & ~present
    owner, early, late = np.nonzero(order.precedes & (places[:, :, None] > places[:, None]) & present[:, None])
    broken = np.zeros((count, slots))
    for side in (early, late):
        np.add.at(broken, (owner, side), 1)
    # A broken ordering is blamed on the slot that breaks more, so a step that moves past many is one move.
    blamed = np.maximum(broken[owner, early], broken[owner, late])
    moved = np.zeros((count, slots), bool)
    for side in (early, late):
        is_blamed = broken[owner, side] == blamed
        moved[owner[is_blamed], side[is_blamed]] = True
    excused = np.bincount(owner, order.firmness[early, late], count) <= order.leeway
    costs = np.bincount(owner, (_MOVE_COST + np.log(blamed)) / blamed, count) * np.where(excused, _EXCUSED_SHARE, 1)
    costs += _MISSING_COST * missing.sum(1) + _OPTIONAL_COST * (present & ~order.required).sum(1)
    costs += _REPEAT_COST * (np.array([len(reading) for reading in likelihoods]) - present.sum(1))
    costs[(missing & repeated).any(1)] = np.inf  # That is the step itself, out of order.
    scores = np.fromiter(likelihoods.values(), float) - costs
    return Readings(np.fromiter(likelihoods, object), scores, missing, moved, excused)


def blind_odds(order: Order) -> float:
    """Roughly the log-odds of a fault for a recording that shows nothing either way."""
    swaps = 2 * np.count_nonzero(order.precedes.diagonal(1))
    return float(np.log(np.expm1(order.required.sum() * np.exp(-_MISSING_COST) + swaps * np.exp(-_MOVE_COST) + 1e-3)))


def fault_odds(found: Readings) -> float:
    """The log-odds that something is missing or out of order."""
    return float(np.logaddexp.reduce(found.scores[~found.right]) - np.logaddexp.reduce(found.scores[found.right]))
