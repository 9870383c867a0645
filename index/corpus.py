"""What an index holds."""

from pathlib import Path
from typing import Any, Protocol, Self

import numpy as np

from reelseek.core.arrays import Array

ROW = np.dtype([("key", "<u8"), ("start", "<f4"), ("end", "<f4"), ("stamp", "<i8"), ("bias", "<f4")])
"""An indexed segment: its video's key, its times, its video's stamp when it was indexed, and its bias."""

Contents = dict[str, list[str]]
"""What a corpus was made of at one time."""


class Corpus(Protocol):
    """Videos' segments as vectors, as they stood at one time. A query scores ``query . embed(segment) - bias``."""

    @property
    def folder(self) -> Path | None:
        """Where its index is kept, if anywhere."""

    @property
    def feature_names(self) -> list[str]: ...

    @property
    def signature(self) -> str:
        """Changes when every vector would."""

    @property
    def contents(self) -> Contents:
        """Changes when any video does."""

    def changed_since(self, contents: Contents) -> Array | None:
        """The sorted keys of the videos that may have come, changed or gone, or ``None`` if any may have."""

    def lock(self) -> Any:
        """Keeps other processes from writing to ``folder``."""

    def renewed(self) -> Self:
        """The same corpus as it stands now."""

    def keys(self) -> Array:
        """Its videos, sorted."""

    def holds(self, keys: Array) -> Array:
        """A mask of the keys that are among its videos."""

    def stamps(self, keys: Array) -> Array:
        """A number for each video that changes when the video does."""

    def segments(self, keys: Array) -> Array:
        """Records of ``key``, ``start`` and ``end``. Those of one video are together, and in order."""

    def embed(self, segments: Array) -> Array: ...

    def bias(self, vectors: Array) -> Array: ...

    def sample_queries(self) -> Array:
        """Queries like those to come, for fitting and tuning an index."""


def with_last_column(vectors: Array, column: Array | float) -> Array:
    """The bias folds into the inner product as one more column: -bias on videos, 1 on queries."""
    widened = np.empty((len(vectors), vectors.shape[1] + 1), np.float32)
    widened[:, :-1], widened[:, -1] = vectors, column
    return widened
