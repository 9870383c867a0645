"""One FAISS index, and how it is asked."""

import threading
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from functools import cache, cached_property, partial
from typing import Any, NamedTuple, Protocol

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.hardware import core_count
from reelseek.index.gpu import GPU_KINDS, GpuCopies
from reelseek.index.library import at_most_threads, faiss
from reelseek.index.projection import Projection
from reelseek.index.truth import Truth

_FILTERING_KINDS = (*GPU_KINDS, faiss.IndexIVFPQFastScan)
_MOST_GRAPH_STEPS = 4096


@dataclass(frozen=True)
class Request:
    """For the ``count`` best rows of each query. ``allowed`` has a bit for each row."""

    queries: Array
    count: int
    probes: int
    allowed: Array | None = None
    gpu: int | None = None


Found = tuple[Array, Array]
"""``(queries, count)`` scores and row numbers, best first, padded with row -1."""


class Shape(NamedTuple):
    """``dim`` is the width of the vectors that codes are given. Flat ones give true scores."""

    rows: int
    dim: int
    is_flat: bool
    most_probes: int


class HeldCodes(Protocol):
    """Codes in this process, or in another."""

    @property
    def shape(self) -> Shape: ...

    @property
    def is_gone(self) -> bool:
        """Whether they will never answer again."""

    def start(self, request: Request, *, beside_others: bool) -> Callable[[], Found | None]:
        """Begin a search. What it returns waits for the result, which is ``None`` if the codes are out of reach."""

    def here(self) -> "Codes":
        """The same codes in this process."""


@cache
def _threads() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(core_count())


@dataclass(frozen=True)
class Codes:
    """Ids in ``index`` count from 0. Codes never change, so searches may share them.

    Attributes:
        projection: ``None`` where vectors are held as they are.
        truth: ``None`` where their recall is not measured.
    """

    index: Any
    projection: Projection | None = None
    truth: Truth | None = None
    is_gone: bool = field(default=False, init=False)
    _setting: threading.Lock = field(default_factory=threading.Lock, init=False)

    @classmethod
    def flat(cls, dim: int, truth: Truth | None = None) -> "Codes":
        return cls(faiss.IndexFlatIP(dim), truth=truth)

    @classmethod
    def trained(cls, factory: str, sample: Array, projection: Projection, truth: Truth) -> "Codes":
        vectors = projection.videos(sample)
        if "IDMap" in factory:
            raise ReelseekError("Leave IDMap out of the factory string: reelseek keeps the ids itself.")
        try:
            index = faiss.index_factory(vectors.shape[1], factory, faiss.METRIC_INNER_PRODUCT)
            codes = cls(index, projection, truth)
            if codes.lists:
                codes.lists.cp.niter, codes.lists.cp.min_points_per_centroid = 6, 1
            with at_most_threads():
                index.train(vectors)
        except RuntimeError as error:
            cause = first_line(error).rpartition(": ")[2]
            raise ReelseekError(
                f"FAISS cannot make '{factory}' for {len(sample):,} vectors of {vectors.shape[1]}: {cause}"
            ) from error
        return codes

    def extended(self, blocks: Iterable[Array]) -> "Codes":
        """A copy with more vectors."""
        index, truth = faiss.deserialize_index(faiss.serialize_index(self.index)), self.truth
        with at_most_threads():
            for vectors in blocks:
                truth = truth.extended(vectors, index.ntotal) if truth else None
                index.add(self.projection.videos(vectors) if self.projection else vectors)
        return replace(self, index=index, truth=truth)

    @cached_property
    def lists(self) -> Any:
        """The inverted lists, if there are any."""
        return faiss.try_extract_index_ivf(self.index)

    @cached_property
    def shape(self) -> Shape:
        graph_steps = _MOST_GRAPH_STEPS if isinstance(self.index, faiss.IndexHNSW) else 1
        dim = len(self.projection.centre) if self.projection else self.index.d
        return Shape(self.index.ntotal, dim, self.projection is None, self.lists.nlist if self.lists else graph_steps)

    def here(self) -> "Codes":
        return self

    def vectors(self, numbers: Array) -> Array:
        """Some rows of flat codes."""
        with at_most_threads():
            return self.index.reconstruct_batch(numbers)

    @cached_property
    def _on_gpu(self) -> GpuCopies:
        return GpuCopies(self.index)

    def start(self, request: Request, *, beside_others: bool) -> Callable[[], Found]:
        # Many queries at once keep all cores busy by themselves.
        if beside_others and len(request.queries) == 1:
            return _threads().submit(self.nearest, request).result
        return partial(self.nearest, request)

    def nearest(self, request: Request) -> Found:
        queries, allowed, gpu = request.queries, request.allowed, request.gpu
        count, probes = min(request.count, self.index.ntotal), min(request.probes, self.shape.most_probes)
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

    def _search_on_cpu(self, vectors: Array, count: int, probes: int, allowed: Array | None) -> Found:
        if type(self.index) in _FILTERING_KINDS:
            selector = None if allowed is None else faiss.IDSelectorBitmap(len(allowed), faiss.swig_ptr(allowed))
            options = faiss.SearchParametersIVF(nprobe=probes) if self.lists else faiss.SearchParameters()
            options.sel = selector
            return self.index.search(vectors, count, params=options)
        # Kinds that a user's factory string can name do not all take a selector, so they are filtered afterwards.
        # Nor do they all take parameters with the call, and setting one is not safe beside a search.
        with self._setting:
            if self.shape.most_probes > 1:
                faiss.ParameterSpace().set_index_parameter(self.index, "nprobe" if self.lists else "efSearch", probes)
            scores, numbers = self.index.search(vectors, count)
        if allowed is not None:
            numbers[np.unpackbits(allowed, bitorder="little")[numbers] == 0] = -1
        return scores, numbers
