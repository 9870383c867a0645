"""The first look at a pair of videos spares work, and never loses a pair that placing would keep."""

import numpy as np
import pytest

from reelseek.core.arrays import unit
from reelseek.search.placement import Rows, place, worth_placing


def rows(vectors, step=1.0):
    return Rows(unit(vectors), step * np.arange(len(vectors)), step * len(vectors))


@pytest.mark.parametrize("least_overlap", [0.3, 0.8, 1])
def test_it_rules_out_other_footage_and_no_likely_copy(least_overlap):
    random = np.random.default_rng(0)
    scene = random.normal(size=64)

    def footage(count):
        return scene + random.normal(size=(count, 64))

    source = footage(17)
    shorter = rows(source)
    copies = [
        rows(np.concatenate([footage(before), source + random.normal(0, noise, source.shape), footage(after)]))
        for noise in np.linspace(0, 3, 25)
        for before, after in ((0, 0), (4, 0), (0, 7))
    ]
    others = [*copies, rows(source[::2], step=2.0), *(rows(footage(25)) for _ in range(20))]
    placements = [place(shorter, other) for other in others]

    worth = worth_placing(shorter, others, np.array([each.rhythm for each in placements]), least_overlap)

    likely = np.array([each.may_be_copy(least_overlap) for each in placements])
    assert 10 < likely.sum() < len(copies)
    assert worth[likely].all()
    assert not worth[-20:].any()
