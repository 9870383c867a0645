"""One FAISS index with the table of what its rows are. Its files never change once written."""

import secrets
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

import faiss
import numpy as np
import torch
from safetensors.torch import load_file, save
from torch import Tensor

from reelseek.core.arrays import Array
from reelseek.core.errors import ReelseekError, first_line
from reelseek.core.files import atomic, write_bytes
from reelseek.index.gpu import GPU_KINDS, GpuCopies
from reelseek.index.projection import Projection
from reelseek.index.space import ROW

_FILTERING_KINDS = (*GPU_KINDS, faiss.IndexIVFPQFastScan)


@contextmanager
def _at_most_threads(count: int) -> Iterator[None]:
    """A second thread does not speed up a lone query, and its spinning afterwards takes a core from torch."""
    before = faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(min(count, before))
    try:
        yield
    finally:
        faiss.omp_set_num_threads(before)


@dataclass(frozen=True)
class Effort:
    """How hard an approximate index tries: lists or graph steps to visit, and rows to fetch for each one wanted."""

    probes: int = 1
    fetch: int = 1


@dataclass
class Layer:
    """Ids in ``index`` are row numbers. ``projection`` is ``None`` where vectors are held as they are."""

    index: Any
    rows: Array = field(default_factory=lambda: np.empty(0, ROW))
    projection: Projection | None = None
    _setting: threading.Lock = field(default_factory=threading.Lock)

    @classmethod
    def flat(cls, dim: int) -> "Layer":
        return cls(faiss.IndexFlatIP(dim))

    @classmethod
    def trained(cls, factory: str, sample: Tensor, projection: Projection | None) -> "Layer":
        vectors = projection.videos(sample) if projection else sample
        if "IDMap" in factory:
            raise ReelseekError("Leave IDMap out of the factory string: reelseek keeps the ids itself.")
        try:
            layer = cls(
                faiss.index_factory(vectors.shape[1], factory, faiss.METRIC_INNER_PRODUCT), projection=projection
            )
            if layer.lists:
                layer.lists.cp.niter, layer.lists.cp.min_points_per_centroid = 6, 1
            layer.index.train(vectors.numpy())
        except RuntimeError as error:
            cause = first_line(error).rpartition(": ")[2]
            raise ReelseekError(
                f"FAISS cannot make '{factory}' for {len(sample):,} vectors of {vectors.shape[1]}: {cause}"
            ) from error
        return layer

    @cached_property
    def lists(self) -> Any:
        """The inverted lists, if it has any."""
        return faiss.try_extract_index_ivf(self.index)

    @property
    def is_exact(self) -> bool:
        return self.projection is None and isinstance(self.index, faiss.IndexFlat)

    @property
    def most_probes(self) -> int:
        return self.lists.nlist if self.lists else 4096 if isinstance(self.index, faiss.IndexHNSW) else 1

    def add(self, vectors: Tensor) -> None:
        self.index.add((self.projection.videos(vectors) if self.projection else vectors).numpy())

    def vectors(self, rows: Array) -> Tensor:
        """Some rows of an exact layer."""
        return torch.from_numpy(self.index.reconstruct_batch(rows))

    @cached_property
    def _on_gpu(self) -> GpuCopies:
        return GpuCopies(self.index)

    def nearest(
        self, queries: Tensor, count: int, probes: int, allowed: Array | None = None, gpu: int | None = None
    ) -> tuple[Array, Array]:
        """``(queries, count)`` scores and row numbers, padded with row -1. ``allowed`` has a bit for each row."""
        count, probes = min(count, len(self.rows)), min(probes, self.most_probes)
        if not count:
            return np.empty((len(queries), 0), np.float32), np.empty((len(queries), 0), np.int64)
        vectors = (self.projection.queries(queries) if self.projection else queries).numpy()
        found = self._on_gpu.search(gpu, vectors, count, probes) if gpu is not None and allowed is None else None
        with _at_most_threads(len(vectors)):
            scores, rows = found or self._search_on_cpu(vectors, count, probes, allowed)
        return scores + (queries @ self.projection.centre).numpy()[:, None] if self.projection else scores, rows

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
            scores, rows = self.index.search(vectors, count)
        return scores, rows if allowed is None else np.where(allowed[rows >> 3] >> (rows & 7) & 1, rows, -1)

    def save(self, folder: Path) -> str:
        name = secrets.token_hex(8)
        with atomic(folder / f"{name}.faiss") as aside, aside.open("wb") as file:
            faiss.write_index(self.index, faiss.PyCallbackIOWriter(file.write))
        with atomic(folder / f"{name}.rows") as aside, aside.open("wb") as file:
            np.save(file, self.rows)
        if self.projection:
            write_bytes(folder / f"{name}.projection", save(vars(self.projection)))
        return name

    @classmethod
    def load(cls, folder: Path, name: str, *, writable: bool = False) -> "Layer":
        """Memory-mapped and shared with whoever has it open, unless it is to be added to."""
        if not writable and (shared := _open_layers.get(folder / name)):
            return shared
        rows = np.asarray(np.load(folder / f"{name}.rows", mmap_mode="r"))
        maps = folder / f"{name}.projection"
        projection = Projection(**load_file(maps)) if maps.exists() else None
        index = faiss.read_index(str(folder / f"{name}.faiss"), 0 if writable else faiss.IO_FLAG_MMAP_IFC)
        if index.ntotal != len(rows):
            raise ValueError("an index and its table differ in length")
        layer = cls(index, rows, projection)
        return layer if writable else _open_layers.setdefault(folder / name, layer)


_open_layers: WeakValueDictionary[Path, Layer] = WeakValueDictionary()
