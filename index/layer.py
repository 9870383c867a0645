"""One FAISS index with the table of what its rows are."""

import threading
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.progress import task
from reelseek.index.corpus import ROW
from reelseek.index.gpu import GPU_KINDS, GpuCopies
from reelseek.index.library import at_most_threads, faiss
from reelseek.index.projection import Projection
from reelseek.index.truth import Truth

_FILTERING_KINDS = (*GPU_KINDS, faiss.IndexIVFPQFastScan)
_MOST_GRAPH_STEPS = 4096

Chunk = tuple[Array, Array]
"""Some table rows, and their vectors with the bias folded in."""


@dataclass(frozen=True)
class Effort:
    """How hard an approximate index tries: lists or graph steps to visit, and rows to fetch for each one wanted."""

    probes: int = 1
    fetch: int = 1


@dataclass(frozen=True)
class Layer:
    """Ids in ``index`` are row numbers. A layer never changes, so searches may share it.

    Attributes:
        projection: ``None`` where vectors are held as they are.
        truth: ``None`` where its recall is not measured.
    """

    index: Any
    rows: Array = field(default_factory=lambda: np.empty(0, ROW))
    projection: Projection | None = None
    truth: Truth | None = None
    _setting: threading.Lock = field(default_factory=threading.Lock, init=False)

    @classmethod
    def flat(cls, dim: int, truth: Truth | None = None) -> "Layer":
        return cls(faiss.IndexFlatIP(dim), truth=truth)

    @classmethod
    def trained(cls, factory: str, sample: Array, projection: Projection, truth: Truth) -> "Layer":
        vectors = projection.videos(sample)
        if "IDMap" in factory:
            raise ReelseekError("Leave IDMap out of the factory string: reelseek keeps the ids itself.")
        try:
            index = faiss.index_factory(vectors.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
            layer = cls(index, projection=projection, truth=truth)
            if layer.lists:
                layer.lists.cp.niter, layer.lists.cp.min_points_per_centroid = 6, 1
            with at_most_threads():
                index.train(vectors)
        except RuntimeError as error:
            cause = first_line(error).rpartition(": ")[2]
            raise ReelseekError(
                f"FAISS cannot make '{factory}' for {len(sample):,} vectors of {vectors.shape[1]}: {cause}"
            ) from error
        return layer

    def extended(self, chunks: Iterable[Chunk], total: int) -> "Layer":
        """A copy with ``total`` more rows."""
        index, tables, truth = faiss.deserialize_index(faiss.serialize_index(self.index)), [self.rows], self.truth
        with task("Indexing", total, "segments") as advance, at_most_threads():
            for rows, vectors in chunks:
                truth = truth.extended(vectors, index.ntotal) if truth else None
                index.add(self.projection.videos(vectors) if self.projection else vectors)
                tables.append(rows)
                advance(len(rows), "")
        return replace(self, index=index, rows=np.concatenate(tables), truth=truth)

    @cached_property
    def lists(self) -> Any:
        """The inverted lists, if it has any."""
        return faiss.try_extract_index_ivf(self.index)

    @cached_property
    def video_numbers(self) -> Array:
        """A number for each row, counting up from 0, that only the rows of one video share."""
        keys, stamps = self.rows["key"], self.rows["stamp"]
        return np.cumsum(np.r_[False, (keys[1:] != keys[:-1]) | (stamps[1:] != stamps[:-1])], dtype=np.int32)

    @property
    def dim(self) -> int:
        """The width of the vectors that it is given."""
        return len(self.projection.centre) if self.projection else self.index.d

    @property
    def is_flat(self) -> bool:
        """Whether its scores are the true ones."""
        return self.projection is None

    @property
    def most_probes(self) -> int:
        if self.lists:
            return self.lists.nlist
        return _MOST_GRAPH_STEPS if isinstance(self.index, faiss.IndexHNSW) else 1

    def chunk(self, numbers: Array) -> Chunk:
        """Some rows of a flat layer."""
        with at_most_threads():
            return self.rows[numbers], self.index.reconstruct_batch(numbers)

    @cached_property
    def _on_gpu(self) -> GpuCopies:
        return GpuCopies(self.index)

    def nearest(
        self, queries: Array, count: int, probes: int, allowed: Array | None = None, gpu: int | None = None
    ) -> tuple[Array, Array]:
        """``(queries, count)`` scores and row numbers, padded with row -1. ``allowed`` has a bit for each row."""
        count, probes = min(count, len(self.rows)), min(probes, self.most_probes)
        if not count:
            return np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64)
        vectors = self.projection.queries(queries) if self.projection else queries
        found = self._on_gpu.search(gpu, vectors, count, probes) if gpu is not None and allowed is None else None
        # A second thread does not speed up a lone query, and its spinning afterwards takes a core from the next.
        with at_most_threads(len(vectors)):
            scores, numbers = found or self._search_on_cpu(vectors, count, probes, allowed)
        if self.projection:
            scores += (queries @ self.projection.centre)[:, None]
        return scores, numbers

    def _search_on_cpu(self, vectors: Array, count: int, probes: int, allowed: Array | None) -> tuple[Array, Array]:
        if type(self.index) in _FILTERING_KINDS:
            selector = None if allowed is None else faiss.IDSelectorBitmap(len(allowed), faiss.swig_ptr(allowed))
            options = faiss.SearchParametersIVF(nprobe=probes) if self.lists else faiss.SearchParameters()
            options.sel = selector
            return self.index.search(vectors, count, params=options)
        # Kinds that a user's factory string can name do not all take a selector, so they are filtered afterwards.
        # Nor do they all take parameters with the call, and setting one is not safe beside a search.
        with self._setting:
            if self.most_probes > 1:
                faiss.ParameterSpace().set_index_parameter(self.index, "nprobe" if self.lists else "efSearch", probes)
            scores, numbers = self.index.search(vectors, count)
        if allowed is not None:
            numbers[np.unpackbits(allowed, bitorder="little")[numbers] == 0] = -1
        return scores, numbers
