"""The index of some of a corpus's videos. It is built, tuned, updated and searched without regard to the others."""

import itertools
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from reelseek.core.arrays import Array, distinct, positions_in
from reelseek.index.building import FLAT_UP_TO_VALUES, build, chunks_of
from reelseek.index.codes import Codes
from reelseek.index.corpus import Corpus
from reelseek.index.layer import Layer
from reelseek.index.recall import Effort, Measured, tune

DEFAULT_RECALL = 0.98
PARTITION_SEGMENTS = 1 << 20
"""So many take about a minute to build on two cores, 300 MB to hold and 3 ms to search."""

_MOST_RECENT_VALUES = FLAT_UP_TO_VALUES // 2
_MOST_DEAD_SHARE = 0.25
_MOST_GROWTH = 4
_MOST_SLOWDOWN = 2


@dataclass(frozen=True)
class Settings:
    """What the user asked of an index. Updates keep to it."""

    factory: str | None = None
    target_recall: float = DEFAULT_RECALL
    partition_size: int = PARTITION_SEGMENTS


@dataclass(frozen=True)
class Review:
    """What an update looks at.

    Attributes:
        suspects: The videos that may have changed or gone, or ``None`` for all.
        keys: Those of them that the corpus has now, sorted, with their ``stamps``.
    """

    suspects: Array | None
    keys: Array
    stamps: Array

    def suspects_in(self, layer: Layer) -> tuple[Array, Array]:
        """The numbers of a layer's suspect rows, and for each its video's place in ``keys``, or -1 if it is stale."""
        numbers = np.arange(len(layer.rows)) if self.suspects is None else layer.rows_of(self.suspects)
        numbers = numbers[np.argsort(layer.rows["key"][numbers])]  # Sorted keys are found several times as fast.
        places = positions_in(self.keys, layer.rows["key"][numbers])
        if len(self.keys):
            places[self.stamps[places] != layer.rows["stamp"][numbers]] = -1
        return numbers, places


@dataclass(frozen=True)
class Partition:
    """A base layer, a small flat layer of recent additions, and the base's rows that are out of date.

    Attributes:
        kind: The base layer's FAISS factory string.
        trained_on: How many rows the base layer had, and ``trained_probes`` what effort it needed, when it was made.
    """

    base: Layer
    kind: str
    trained_on: int
    recent: Layer | None = None
    dead: Array = field(default_factory=lambda: np.empty(0, np.int64))
    trained_probes: int = 1
    effort: Effort = field(default_factory=Effort)
    recall: float = 1.0

    @classmethod
    def built(
        cls, corpus: Corpus, keys: Array, settings: Settings, *, measure: bool = False
    ) -> tuple["Partition", Measured | None]:
        """A flat one is measured only on request."""
        base, kind = build(corpus, keys, settings.factory, measure=measure)
        partition, measured = cls(base, kind, len(base.rows)), tune(base.codes.here(), settings.target_recall)
        if measured:
            effort = measured.effort
            partition = replace(partition, effort=effort, trained_probes=effort.probes, recall=measured.recall)
        return partition, measured

    @property
    def size(self) -> int:
        """Its rows, dead ones included."""
        return len(self.base.rows) + (len(self.recent.rows) if self.recent else 0)

    @cached_property
    def alive(self) -> Array | None:
        """A mask of the base layer's rows, or ``None`` if all are current."""
        if not len(self.dead):
            return None
        alive = np.ones(len(self.base.rows), bool)
        alive[self.dead] = False
        return alive

    def keys(self) -> Array:
        """Its videos that are current, sorted."""
        base = self.base.rows["key"] if self.alive is None else self.base.rows["key"][self.alive]
        return distinct(np.concatenate([base, self.recent.rows["key"]]) if self.recent else base)

    def without_stale(self, review: Review) -> tuple["Partition", Array]:
        """Itself without the rows that are out of date, and the places in ``review.keys`` of the videos it has."""
        numbers, places = review.suspects_in(self.base)
        if len(numbers) and self.alive is not None:
            places[~self.alive[numbers]] = -1
        held, partition = places[places >= 0], self
        if len(held) < len(places):
            partition = replace(self, dead=distinct(np.concatenate([self.dead, numbers[places < 0]])))
        if self.recent:
            numbers, places = review.suspects_in(self.recent)
            held = np.concatenate([held, places[places >= 0]])
            kept = np.delete(np.arange(len(self.recent.rows)), numbers[places < 0])
            if len(kept) < len(self.recent.rows):
                recent = self._no_rows().extended([self.recent.chunk(kept)], 0) if len(kept) else None
                partition = replace(partition, recent=recent)
        return partition, held

    def _no_rows(self) -> Layer:
        return Layer(Codes.flat(self.base.codes.shape.dim))

    def extended(self, corpus: Corpus, new: Array, settings: Settings, *, seal: bool = False) -> "Partition | None":
        """With the ``new`` segments, or ``None`` if it is time to build it again. ``seal`` leaves no recent layer."""
        recent, dim = self.recent or self._no_rows(), self.base.codes.shape.dim
        added = len(recent.rows) + len(new)
        if len(self.dead) > _MOST_DEAD_SHARE * len(self.base.rows) or self._is_outgrown(self.size + len(new), settings):
            return None
        if not (len(new) or (seal and added)):
            return self
        if added * dim <= _MOST_RECENT_VALUES and not seal:
            return replace(self, recent=recent.extended(chunks_of(corpus, new, dim), len(new)))
        earlier = [recent.chunk(np.arange(len(recent.rows)))] if self.recent else []
        base = self.base.extended(itertools.chain(earlier, chunks_of(corpus, new, dim)), added)
        grown = replace(self, base=base, recent=None)
        measured = tune(base.codes.here(), settings.target_recall, self.effort.probes)
        if measured is None:
            return grown
        is_spoiled = measured.recall < min(settings.target_recall, self.recall)
        if is_spoiled or measured.effort.probes > _MOST_SLOWDOWN * self.trained_probes:
            return None
        return replace(grown, effort=measured.effort, recall=measured.recall)

    def _is_outgrown(self, rows: int, settings: Settings) -> bool:
        shape = self.base.codes.shape
        if settings.factory == "Flat":
            return False
        return rows * shape.dim > FLAT_UP_TO_VALUES if shape.is_flat else rows > _MOST_GROWTH * self.trained_on
