"""Search by example: a video, an image or a stored id."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from reelseek.core.arrays import Array, unit
from reelseek.core.errors import ReelseekError
from reelseek.core.files import digest
from reelseek.index.lookup import Lookup
from reelseek.index.upkeep import current_index
from reelseek.search.filters import Filter
from reelseek.search.hits import Hit, hits_of, moments_of
from reelseek.search.untrained import aligned_features
from reelseek.store import segments as cut
from reelseek.store.feature import Feature
from reelseek.store.shard import Entry, key_of
from reelseek.store.store import Store


def visual_feature(store: Store, name: str | None = None) -> Feature:
    """The named feature, or else the one with most videos, text-aligned ones first."""
    if name:
        return store.feature(name)
    if not (names := [*aligned_features(store), *store.feature_names()]):
        raise ReelseekError("The store has no features yet. Run `reelseek extract VIDEOS`.")
    return max(map(store.feature, names), key=lambda feature: len(feature.usable))


@dataclass(frozen=True)
class Likeness:
    """The cosine between one feature's pooled vectors. Its queries are videos, so videos tune its index."""

    feature: Feature

    @property
    def name(self) -> str:
        return f"like-{self.feature.name}"

    @property
    def signature(self) -> str:
        return digest(asdict(self.feature.identity))

    @property
    def features(self) -> Mapping[str, Feature]:
        return {self.feature.name: self.feature}

    def keys(self) -> Array:
        return self.feature.keys[self.feature.usable]

    def segments(self, keys: Array) -> Array:
        return cut.windows([self.feature], keys)

    def embed(self, segments: Array) -> Tensor:
        return functional.normalize(cut.pooled(self.feature, segments))

    def bias(self, vectors: Tensor) -> Tensor:
        return torch.zeros(len(vectors))

    def weighted(self, queries: Tensor) -> Tensor:
        return queries

    def sample_queries(self) -> Tensor:
        segments = self.segments(self.keys()[:2000])
        return self.embed(segments[:: len(segments) // 4000 + 1])


def search_like(
    store: Store, feature: Feature, label: str, example: Entry, k: int, where: Filter, *, exact: bool, all_moments: bool
) -> list[Hit]:
    """The videos most like ``example``, which is left out if it is one of them."""
    space, query = Likeness(feature), unit(example.pooled)
    own = feature.get(example.video.id)
    own_key = np.uint64(key_of(own.video.id) if own and own.video.path == example.video.path else 0)

    def enough(rows: Array) -> bool:
        others = rows[rows["key"] != own_key]
        return len(moments_of(others, np.zeros(len(others)), k, every=all_moments)) >= k

    def frame_scores(key: int, start: float, end: float) -> tuple[Array, Array]:
        frames, seconds = cut.rows_of(feature, key, start, end)
        return seconds, unit(frames) @ query

    lookup = Lookup(space, current_index(store, space), where.keys([feature]), exact=exact)
    rows, scores = lookup.until(torch.from_numpy(query), max(k + 1, 32), enough)
    others = rows["key"] != own_key
    return hits_of(label, moments_of(rows[others], scores[others], k, every=all_moments), space.features, frame_scores)
