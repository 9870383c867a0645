"""A recording as a procedure reads it, and where its steps are."""

from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.store.shard import Entry
from reelseek.verify.verdict import Span

RUN = np.dtype([("step", int), ("first", int), ("stop", int)])
"""One doing of a step: rows ``first`` to ``stop - 1``."""

# Keeps a dimension that hardly varies from having its noise blown up.
_LEAST_SPREAD = 0.2


@dataclass(frozen=True)
class Take:
    """Row i shows from ``starts[i]`` to ``ends[i]``.

    Attributes:
        rows: Unit vectors, standardised within the recording, whose mean holds the room, light and person.
    """

    rows: Array
    starts: Array
    ends: Array

    def __len__(self) -> int:
        return len(self.rows)

    def span(self, first: int, stop: int) -> Span:
        return float(self.starts[first]), float(self.ends[stop - 1])


def row_ends(entry: Entry) -> Array:
    return np.append(entry.seconds[1:], [max(entry.duration_seconds, entry.seconds[-1])])


def take_of(entry: Entry, kept: Array | None = None) -> Take:
    chosen = slice(None) if kept is None else kept
    rows = unit(entry.frames[chosen])
    spreads = rows.std(0)
    standard = (rows - rows.mean(0)) / (spreads + _LEAST_SPREAD * spreads.mean() + 1e-9)
    return Take(unit(standard), entry.seconds[chosen], row_ends(entry)[chosen])


def runs_of(steps: Array | list[int], spans: Array) -> Array:
    """From steps in order and their ``(first, stop)``. A step that follows itself is one run."""
    runs: list[tuple[int, int, int]] = []
    for step, (first, stop) in zip(steps, spans.tolist(), strict=True):
        if runs and runs[-1][0] == step:
            runs[-1] = step, runs[-1][1], max(stop, runs[-1][2])
        else:
            runs.append((step, first, stop))
    return np.array(runs, RUN)


def labels_of(runs: Array, rows: int, steps: int) -> Array:
    """Each row's step, or ``steps`` where it belongs to none."""
    labels = np.full(rows, steps)
    for step, first, stop in runs.tolist():
        labels[first:stop] = step
    return labels
