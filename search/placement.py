"""Where one video's rows lie in another's.

Every stretch of a fixed camera looks alike, and an alteration moves all of a copy's vectors the same way. So rows are
matched on how they change, as well as on how they look.
"""

import itertools
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import numpy as np

from reelseek.core.arrays import Array, offsets_of, unit
from reelseek.store.shard import Entry

SAME_LENGTH_SECONDS = 0.4
PHASES = 4
"""An excerpt may start anywhere between two of its source's rows, so it is tried from so many starts in a second."""

# The shorter video is stood for by a few runs of rows, so the cost is linear in the longer one's length.
_MOST_RUNS = 10
_SHORTEST_RUN, _LONGEST_RUN = 5, 9
_CHANGE_WEIGHT = 0.2
# A run that changes this much more alike elsewhere was moved there by an edit.
_MOVED_CHANGE = 0.3
_RHYTHM_PARTS = 32
_STILL_SPREAD = 0.05
_STILL_LOOK = 0.98
# On validation footage, no two different recordings changed more alike than 0.55.
_SAME_LOOK, _SAME_CHANGE = 0.9, 0.7
_HINT_WEIGHT, _LEAST_HINT = 0.3, 0.5
_ROUNDING = 0.01


def stride_of(rows: Array, duration_seconds: Array) -> Array:
    """Of videos with so many rows, every how many to take so that they lie about a second apart, or more."""
    return np.maximum(np.round(rows / np.maximum(duration_seconds, 1) - 0.25), 1).astype(int)


@dataclass(frozen=True, eq=False)
class Rows:
    """A video's ``(rows, dim) float32`` unit vectors and their times."""

    vectors: Array
    seconds: Array
    duration_seconds: float
    _spreads: dict[int, Array] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Entry) -> "Rows":
        return next(cls.phases_of(entry))

    @classmethod
    def phases_of(cls, entry: Entry) -> Iterator["Rows"]:
        """Each way to take the entry's rows about a second apart."""
        if not len(entry.frames):
            yield cls(unit(entry.pooled[None]), np.zeros(1), entry.duration_seconds)
            return
        stride = int(stride_of(np.array(len(entry.frames)), np.array(entry.duration_seconds)))
        for phase in range(0, stride, math.ceil(stride / PHASES)):
            yield cls(unit(entry.frames[phase::stride]), entry.seconds[phase::stride], entry.duration_seconds)

    def __len__(self) -> int:
        return len(self.seconds)

    @cached_property
    def step_seconds(self) -> float:
        """The usual time from one row to the next."""
        return float(self.seconds[-1] - self.seconds[0]) / max(len(self) - 1, 1) or max(self.duration_seconds, 1.0)

    @cached_property
    def rhythm(self) -> Array:
        """When it changes much and when little, as a unit vector. A turn or a mirror leaves that as it was."""
        if len(self) < _SHORTEST_RUN:
            return np.zeros(_RHYTHM_PARTS, np.float32)
        totals = np.append([0], np.cumsum(np.log(self.spreads(2) + 0.015)))
        parts = np.diff(np.interp(np.linspace(0, len(self) - 1, _RHYTHM_PARTS + 1), np.arange(len(self)), totals))
        return unit(parts - parts.mean())

    def at_pace(self, step_seconds: float) -> "Rows":
        """Rows that far apart, for videos that were sampled at different rates."""
        if abs(self.step_seconds - step_seconds) * (min(len(self), _LONGEST_RUN) - 1) < step_seconds:
            return self
        instants = np.arange(self.seconds[0], self.seconds[-1] + step_seconds / 2, step_seconds)
        chosen = np.searchsorted((self.seconds[1:] + self.seconds[:-1]) / 2, instants)
        return Rows(self.vectors[chosen], self.seconds[chosen], self.duration_seconds)

    def spreads(self, length: int) -> Array:
        """For each run of that many rows, the root of their summed squared distances from their mean."""
        if length not in self._spreads:
            count = len(self) - length + 1
            total = self.vectors[:count].copy()
            for shift in range(1, length):
                total += self.vectors[shift : shift + count]
            self._spreads[length] = np.sqrt(np.maximum(length - np.einsum("nd,nd->n", total, total) / length, 1e-5))
        return self._spreads[length]

    @cached_property
    def runs(self) -> Array:
        """``(runs, length)`` row numbers: from each equal part of the video, the run in which most happens."""
        count = min(max(len(self) // _SHORTEST_RUN, 1), _MOST_RUNS)
        length = min(len(self) // count, _LONGEST_RUN)
        spreads, parts = self.spreads(length), itertools.pairwise(np.arange(count + 1) * len(self) // count)
        firsts = [first + spreads[first : stop - length + 1].argmax() for first, stop in parts]
        return np.array(firsts)[:, None] + np.arange(length)


class Run(NamedTuple):
    """A stretch of the shorter video, and how well it fits the longer.

    Attributes:
        shift_seconds: What to add to its times to get those in the longer video.
        look: The mean cosine of rows that fall together.
        change: The correlation of how they change: near 0 for different footage, also from one camera.
        spread: How far its rows lie from their mean. Where that is tiny, ``change`` is that of noise.
    """

    start_seconds: float
    end_seconds: float
    shift_seconds: float
    look: float
    change: float
    spread: float

    @property
    def is_still(self) -> bool:
        return self.spread < _STILL_SPREAD

    @property
    def looks_same(self) -> bool:
        return self.look >= _STILL_LOOK

    @property
    def is_same(self) -> bool:
        return self.look >= _SAME_LOOK and self.change >= _SAME_CHANGE


class Placement(NamedTuple):
    """Where the shorter video fits best as a whole. Its ``runs`` lie there too, unless an edit has moved them.

    Attributes:
        step_seconds: The time between the rows that were compared.
        rhythm: The cosine of their rhythms, if they are of one length, or else 0.
    """

    shift_seconds: float
    look: float
    change: float
    runs: list[Run]
    step_seconds: float
    is_same_length: bool
    rhythm: float

    @property
    def merit(self) -> float:
        return self.look + _CHANGE_WEIGHT * self.change

    @property
    def looks_same(self) -> bool:
        return self.look >= _STILL_LOOK

    @property
    def is_vague(self) -> bool:
        """Whether the view is the same, but the encoder sees too little happen to tell when."""
        return self.looks_same and self.change < _SAME_CHANGE / 2

    def may_be_copy(self, least_overlap: float) -> bool:
        """Whether the pixels are worth reading. Altered copies fit hardly better than one camera's other recordings."""
        best = sorted(self.runs, key=lambda run: -run.change)[: math.ceil(least_overlap * len(self.runs))]
        look, change = np.mean([(run.look, run.change) for run in best], 0)
        return self.looks_same or bool(change + _HINT_WEIGHT * (look + self.rhythm) >= _LEAST_HINT)


def place(shorter: Rows, longer: Rows) -> Placement:
    is_same_length = abs(shorter.duration_seconds - longer.duration_seconds) <= SAME_LENGTH_SECONDS
    rhythm = float(shorter.rhythm @ longer.rhythm) if is_same_length else 0.0
    pace = max(shorter.step_seconds, longer.step_seconds) if len(shorter) > 1 else longer.step_seconds
    shorter, longer = shorter.at_pace(pace), longer.at_pace(pace)
    runs = shorter.runs[:, : len(longer)]
    numbers, firsts, length = np.arange(len(runs)), runs[:, 0], runs.shape[1]
    looks, changes = _fits(shorter, longer, runs)
    merits = looks + _CHANGE_WEIGHT * changes
    # Each run votes for a common shift. Where that would put it outside, it counts as an ordinary misfit.
    totals = np.zeros(firsts[-1] + merits.shape[1])
    for before, gains in zip(firsts[-1] - firsts, merits - merits.mean(1, keepdims=True), strict=True):
        totals[before : before + len(gains)] += gains + 1e-3
    wanted = firsts + int(totals.argmax()) - firsts[-1]
    common, own = wanted.clip(0, merits.shape[1] - 1), merits.argmax(1)
    inside = common == wanted
    moved = changes[numbers, own] - np.where(inside, changes[numbers, common], 0) >= _MOVED_CHANGE

    def shifts_to(places: Array) -> Array:
        return (longer.seconds[places[:, None] + np.arange(length)] - shorter.seconds[runs]).mean(1)

    shift, places = float(shifts_to(common)[inside].mean()), np.where(moved, own, common)
    columns = (
        shorter.seconds[firsts],
        np.minimum(shorter.seconds[runs[:, -1]] + pace, shorter.duration_seconds),
        np.where(moved, shifts_to(own), shift),
        looks[numbers, places],
        changes[numbers, places],
        shorter.spreads(length)[firsts] / np.sqrt(length),
    )
    look, change = (float(fits[numbers, common][inside].mean()) for fits in (looks, changes))
    placed = [Run._make(values) for values in np.column_stack(columns).tolist()]
    return Placement(shift, look, change, placed, pace, is_same_length, max(rhythm, 0))


def worth_placing(shorter: Rows, others: Sequence[Rows], rhythms: Array, least_overlap: float) -> Array:
    """A mask that spares ``place`` most of its work: false where no placement in that longer video ``may_be_copy``.

    It lets each run lie wherever it fits best, in all the videos at once. ``rhythms`` are as in ``Placement``.
    """
    worth, length = np.ones(len(others), bool), shorter.runs.shape[1]
    plain = [n for n, other in enumerate(others) if len(other) >= length > 1 and _keep_pace(shorter, other)]
    if plain:
        vectors = np.concatenate([others[number].vectors for number in plain])
        firsts = offsets_of([len(others[number]) for number in plain])[:-1]
        looks, changes = _fits(shorter, Rows(vectors, np.zeros(len(vectors)), 0), shorter.runs)
        hints = np.sort(np.maximum.reduceat(changes + _HINT_WEIGHT * looks, firsts, 1), 0)
        hint = hints[-math.ceil(least_overlap * len(hints)) :].mean(0) + _HINT_WEIGHT * rhythms[plain]
        look = np.maximum.reduceat(looks.max(0), firsts)
        worth[plain] = (hint >= _LEAST_HINT - _ROUNDING) | (look >= _STILL_LOOK - _ROUNDING)
    return worth


def _keep_pace(one: Rows, other: Rows) -> bool:
    """Whether ``place`` compares their rows as they are."""
    pace = max(one.step_seconds, other.step_seconds)
    return one.at_pace(pace) is one and other.at_pace(pace) is other


def _fits(shorter: Rows, longer: Rows, runs: Array) -> tuple[Array, Array]:
    """``(runs, places)``: the look and the change of each run against each run of the longer video."""
    length = runs.shape[1]
    count = len(longer) - length + 1
    cosines = (shorter.vectors[runs.ravel()] @ longer.vectors.T).reshape(*runs.shape, -1)
    means = cosines.mean(1)
    aligned = sum(cosines[:, row, row : row + count] for row in range(length))
    by_chance = sum(means[:, row : row + count] for row in range(length))
    spreads = shorter.spreads(length)[runs[:, :1]] * longer.spreads(length)
    return np.asarray(aligned) / length, (aligned - by_chance) / spreads
