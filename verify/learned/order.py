"""Which steps a procedure has, and which of their orderings every reference keeps."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse.csgraph import connected_components

from reelseek.core.arrays import Array
from reelseek.verify.alignment import ordered_pairs

# An ordering within a group of steps whose order varies counts 1.
_BETWEEN_GROUPS = 3


@dataclass(frozen=True)
class Order:
    """A step has a slot for each time that it is done. Slots are numbered in their usual order.

    Attributes:
        steps: Each slot's step.
        places: ``(references, slots)``, where in each reference the slot comes, or -1.
    """

    steps: Array
    places: Array

    @cached_property
    def required(self) -> Array:
        return np.asarray((self.places >= 0).all(0))

    @cached_property
    def precedes(self) -> Array:
        """``[a, b]``: slot a comes before slot b in every reference, and both are required."""
        shared = (self.places[:, :, None] < self.places[:, None]).all(0)
        return shared & self.required & self.required[:, None]

    def slots_of(self, reference: int) -> list[int]:
        return [slot for slot in np.argsort(self.places[reference]).tolist() if self.places[reference, slot] >= 0]

    def without(self, reference: int) -> "Order":
        return Order(self.steps, np.delete(self.places, reference, 0))

    @cached_property
    def varies(self) -> Array:
        """``[a, b]``: both are required, and references differ on which comes first."""
        unordered = ~self.precedes & ~self.precedes.T & ~np.eye(len(self.steps), dtype=bool)
        return np.asarray(unordered & self.required & self.required[:, None])

    @cached_property
    def firmness(self) -> Array:
        """``[a, b]``: what breaking their ordering takes from the leeway. Three takes share some by chance."""
        _, groups = connected_components(self.varies)
        floats = np.asarray(self.varies.any(1))
        return np.where(groups == groups[:, None], 1, np.where(floats | floats[:, None], _BETWEEN_GROUPS, np.inf))

    @cached_property
    def leeway(self) -> int:
        """The most orderings that one reference breaks, of those that the others share."""
        if len(self.places) == 1:
            return 0
        broken = (self.without(left_out).precedes & self.varies for left_out in range(len(self.places)))
        return max(int(each.sum()) for each in broken)


def order_of(sequences: Sequence[Sequence[int]]) -> Order:
    """Each reference's steps are matched to the slots so far: in order where they can be, else out of order."""
    steps: list[int] = []
    filled: list[list[int]] = []
    for sequence in sequences:
        usual = _usual_order(filled)
        alike = np.array(sequence)[:, None] == np.array(steps, int)[usual]
        slots = {place: int(usual[column]) for place, column in ordered_pairs(np.where(alike, 1.0, -1.0)).tolist()}
        for place, step in enumerate(sequence):
            if place not in slots:
                free = [slot for slot, own in enumerate(steps) if own == step and slot not in slots.values()]
                slots[place] = free[0] if free else len(steps)
                if not free:
                    steps.append(step)
        filled.append([slots[place] for place in range(len(sequence))])
    places = np.full((len(sequences), len(steps)), -1)
    for reference, own_slots in enumerate(filled):
        places[reference, own_slots] = np.arange(len(own_slots))
    usual = _usual_order(filled)
    return Order(np.array(steps)[usual], places[:, usual])


def _usual_order(filled: Sequence[Sequence[int]]) -> Array:
    """The first reference's slots, with each of the others' put in after the slot that it followed."""
    usual: list[int] = []
    for slots in filled:
        for place, slot in enumerate(slots):
            if slot not in usual:
                usual.insert(usual.index(slots[place - 1]) + 1 if place else 0, slot)
    return np.array(usual, int)
