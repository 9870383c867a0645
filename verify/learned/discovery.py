"""Finding the steps of references that nobody marked."""

from collections.abc import Sequence

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.verify.alignment import cheapest_path
from reelseek.verify.learned.lattice import Lattice
from reelseek.verify.learned.looks import Looks, fit_looks, margins_between
from reelseek.verify.learned.order import order_of
from reelseek.verify.learned.readings import read, steps_in
from reelseek.verify.learned.takes import Take, labels_of, runs_of
from reelseek.verify.learned.timing import timing_of
from reelseek.verify.steps import best_cuts

_CUT_COST = 0.5
_ROUNDS = 2
# Neighbours are one step unless, in a take that was left out, each one's rows favour it by this many nats.
_JOINED_BELOW = 2.5
_MOST_CELLS = 400
_MOST_STEPS = 60
# In a longer recording, a step must fill more rows to be worth its name.
_CELLS_AT_CUT_COST = 40


def discovered(takes: Sequence[Take]) -> list[Array]:
    """Each take's runs. The takes are aligned to the most typical one, and cut where all of them change."""
    edges = [np.linspace(0, len(take), min(len(take), _MOST_CELLS) + 1).round().astype(int) for take in takes]
    cells = [unit(np.add.reduceat(take.rows, own[:-1])) for take, own in zip(takes, edges, strict=True)]
    central = int(np.argmax([sum(np.mean(own * _along(own, other)) for other in cells) for own in cells]))
    aligned = np.array([_along(cells[central], other) for other in cells])
    total = aligned.sum(0)
    products = total @ total.T
    if len(takes) > 1:  # Only what two takes share counts, and not one take's own flicker.
        products -= sum(each @ each.T for each in aligned)
    price = _CUT_COST * max(products.diagonal().mean(), 1e-3) * max(len(total) / _CELLS_AT_CUT_COST, 1) ** 0.5
    cuts = best_cuts(products, price)
    while len(cuts) - 1 > min(_MOST_STEPS, *map(len, takes)):
        price *= 1.3
        cuts = best_cuts(products, price)
    rows = edges[central][cuts]
    runs = runs_of(np.arange(len(rows) - 1), np.c_[rows[:-1], rows[1:]])
    return _joined_where_alike(takes, carried_over(takes, {central: runs}, len(runs), fixed=False))


def _joined_where_alike(takes: Sequence[Take], runs: list[Array]) -> list[Array]:
    while True:
        steps = runs[0]["step"].max() + 1
        labels = [labels_of(own, len(take), steps) for own, take in zip(runs, takes, strict=True)]
        _, by_others = fit_looks([take.rows for take in takes], labels, steps)
        margins = margins_between(
            [looks.evidence(take.rows) for looks, take in zip(by_others, takes, strict=True)], runs
        )
        apart = np.minimum(margins.diagonal(1)[:-1], margins.diagonal(-1))
        if steps <= 2 or apart.min() >= _JOINED_BELOW:
            return runs
        first = apart.argmin()
        renumbered = np.r_[: first + 1, first : steps - 1]
        runs = [runs_of(renumbered[own["step"]], np.c_[own["first"], own["stop"]]) for own in runs]


def _along(guide: Array, rows: Array) -> Array:
    """For each row of ``guide``, the one of ``rows`` that matches it, in order."""
    return rows[cheapest_path(-guide @ rows.T)]


def carried_over(takes: Sequence[Take], marked: dict[int, Array], steps: int, *, fixed: bool = True) -> list[Array]:
    """Runs for every take, from those of some. Each take is labelled by the others, so none confirms itself.

    Args:
        fixed: Whether the given runs are the user's, and stay as they are.
    """
    runs = dict(marked)
    open_takes = [number for number in range(len(takes)) if number not in marked]
    order = order_of([each["step"].tolist() for each in marked.values()])
    readings = {number: tuple(order.slots_of(place)) for place, number in enumerate(marked)}
    for round_number in range(_ROUNDS + 1 if open_takes else 0):
        labels = [labels_of(own, len(takes[number]), steps) for number, own in runs.items()]
        looks, held_out = fit_looks([takes[number].rows for number in runs], labels, steps)
        by_others: dict[int, Looks] = dict(zip(runs, held_out, strict=True))
        timing = timing_of(list(runs.values()), [len(takes[number]) for number in runs], steps)
        for number in open_takes if fixed or not round_number else range(len(takes)):
            lattice = Lattice(by_others.get(number, looks).evidence(takes[number].rows), timing)
            if number not in readings or round_number == _ROUNDS:
                found = read(lattice, order)
                readings[number] = found.readings[found.best(found.complete)]
            sequence = steps_in(readings[number], order)
            runs[number] = runs_of(sequence, lattice.cut(sequence))
    return [runs[number] for number in range(len(takes))]
