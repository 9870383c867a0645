"""What an index can hold."""

from collections.abc import Mapping
from typing import Protocol

import numpy as np
import torch
from torch import Tensor

from reelseek.core.arrays import Array
from reelseek.store.feature import Feature
from reelseek.store.segments import SEGMENT

ROW = np.dtype([*SEGMENT.descr, ("stamp", "<i8"), ("bias", "<f4")])
"""An indexed segment. ``stamp`` tells whether the store's entries for its video have changed since."""


class Space(Protocol):
    """Segments as vectors, where a query scores ``weighted(query) . embed(segment) - bias``."""

    @property
    def name(self) -> str: ...

    @property
    def signature(self) -> str: ...

    @property
    def features(self) -> Mapping[str, Feature]: ...

    def keys(self) -> Array: ...

    def segments(self, keys: Array) -> Array: ...

    def embed(self, segments: Array) -> Tensor: ...

    def bias(self, vectors: Tensor) -> Tensor: ...

    def weighted(self, queries: Tensor) -> Tensor: ...

    def sample_queries(self) -> Tensor: ...


def stamps_of(space: Space, keys: Array) -> Array:
    stamps = np.zeros(len(keys), np.int64)
    for feature in space.features.values():
        positions = feature.find(keys)
        stamps[positions >= 0] += feature.revisions[positions[positions >= 0]]
    return stamps


def with_last_column(vectors: Tensor, column: Tensor | float) -> Tensor:
    """The bias folds into the inner product as one more column: -bias on videos, 1 on queries."""
    return torch.cat([vectors, torch.as_tensor(column).expand(len(vectors))[:, None]], 1)
