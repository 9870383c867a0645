"""What every way of searching a store shares."""

from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np

from reelseek.core.arrays import Array, distinct, slices
from reelseek.core.files import digest
from reelseek.store import segments as cut
from reelseek.store.feature import Feature
from reelseek.store.store import Store


@dataclass(frozen=True)
class StoredCorpus(ABC):
    """Some features' videos as they stood at one time: an index's ``Corpus``, and what the pipeline asks besides.

    Attributes:
        name: Names its index.
    """

    name: str
    store: Store
    features: Mapping[str, Feature]

    @property
    def folder(self) -> Path | None:
        folder = self.store.index_folder(self.name)
        return folder if self.store.owns(folder) else None

    @property
    def feature_names(self) -> list[str]:
        return list(self.features)

    @property
    def signature(self) -> str:
        return digest({name: asdict(feature.identity) for name, feature in self.features.items()})

    @cached_property
    def contents(self) -> dict[str, list[str]]:
        return {name: sorted(feature.shards.names) for name, feature in self.features.items()}

    def changed_since(self, contents: Mapping[str, list[str]]) -> Array | None:
        changed = [feature.keys_since(contents[name]) for name, feature in self.features.items()]
        known = [keys for keys in changed if keys is not None]
        return distinct(np.concatenate(known)) if len(known) == len(changed) else None

    def lock(self) -> Any:
        return self.store.lock(f"index-{self.name}")

    def renewed(self) -> Self:
        features = {name: self.store.feature(name) for name in self.features}
        return self if features == self.features else replace(self, features=features)

    def keys(self) -> Array:
        keys = cut.keys_in_any(self.features.values())
        return keys[self.holds(keys)]

    def holds(self, keys: Array) -> Array:
        return np.any([feature.find(keys) >= 0 for feature in self.features.values()], 0)

    def stamps(self, keys: Array) -> Array:
        stamps = np.zeros(len(keys), np.int64)
        for feature in self.features.values():
            positions = feature.find(keys)
            stamps[positions >= 0] += feature.revisions_at(positions[positions >= 0])
        return stamps

    def segments(self, keys: Array) -> Array:
        """In the order of the first feature's shards, which are then read from end to end."""
        first = next(iter(self.features.values()))
        if len(first):
            shards, rows = first.places(first.find(keys))
            keys = keys[np.argsort(shards.astype(np.int64) << 32 | rows)]
        return np.concatenate([cut.whole(keys[:0]), *(self.cut(keys[part]) for part in slices(len(keys), 1 << 20))])

    def cut(self, keys: Array) -> Array:
        """The segments of these videos, in the order given."""
        return cut.windows(self.features.values(), keys)

    @abstractmethod
    def embed(self, segments: Array) -> Array: ...

    def bias(self, vectors: Array) -> Array:
        return np.zeros(len(vectors), np.float32)

    @abstractmethod
    def sample_queries(self) -> Array: ...

    def for_first_stage(self, queries: Array) -> Array:
        """What is multiplied with ``embed``'s vectors."""
        return queries

    def gains(self, queries: Array, segments: Array) -> Array:
        """What the second stage adds: ``(segments, queries, dim)`` to ``(segments, queries)``, never negative."""
        return np.zeros(queries.shape[:2], np.float32)

    def directions(self, query: Array) -> dict[str, Array]:
        """For each feature that can tell, the vector whose product with a unit row is its part of the score curve."""
        return {}
