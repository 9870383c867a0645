"""How much a recording looks like the references at all, whatever its steps. That decides how far to trust the rest."""

from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.store.shard import Entry
from reelseek.verify.learned.procedure import Procedure

# A row is foreign if it lies this many times farther from the references than good takes do, and than its own take.
_FOREIGN_FROM = 2.5
_LEAST_STRAYING = 0.03


@dataclass(frozen=True)
class Familiarity:
    """What an attempt's distance from the references says.

    Attributes:
        rows: A mask that leaves out foreign rows, such as black, a title or a passer-by.
        is_strange: It is less like the references than they are like each other, so their limits do not hold for it.
        is_foreign: Even its most familiar rows are foreign.
    """

    rows: Array
    is_strange: bool
    is_foreign: bool


def strays(entry: Entry, scenes: Array) -> Array:
    """How far each row is from the nearest of the references' scenes."""
    return 1 - (unit(entry.frames) @ scenes.T).max(1)


def familiarity_of(procedure: Procedure, entry: Entry) -> Familiarity:
    straying, usual = strays(entry, procedure.scenes), max(procedure.limits.strays_to, _LEAST_STRAYING)
    own = float(np.quantile(straying, 0.2))
    rows = straying <= _FOREIGN_FROM * max(usual, own)
    # One reference cannot show how far good takes stray.
    is_strange = len(procedure.summary.references) > 1 and float(np.median(straying[rows])) > usual
    return Familiarity(rows, is_strange, is_foreign=own > _FOREIGN_FROM * usual)
