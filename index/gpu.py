"""Searching on a GPU, with FAISS's GPU build."""

import threading
from functools import cache
from typing import Any

from reelseek.core.arrays import Array
from reelseek.index.library import faiss

GPU_KINDS = (faiss.IndexFlat, faiss.IndexFlatIP, faiss.IndexIVFFlat, faiss.IndexIVFScalarQuantizer)
_MOST_ROWS_OR_LISTS = 2048
# FAISS's scratch memory on a GPU serves one thread at a time, be it to search or to free an index.
_in_use = threading.RLock()


def has_gpu_support() -> bool:
    return faiss.get_num_gpus() > 0


@cache
def _resources() -> Any:
    """Each set of these takes over a gigabyte of the GPU, so all indexes share one."""
    return faiss.StandardGpuResources()


class GpuCopies:
    """An index's copies, each made when its GPU is first asked for."""

    def __init__(self, index: Any) -> None:
        self._index = index
        self._copies: dict[int, Any] = {}

    def search(self, gpu: int, queries: Array, count: int, probes: int) -> tuple[Array, Array] | None:
        """``None`` if this search cannot run on a GPU."""
        fits = type(self._index) in GPU_KINDS and max(count, probes) <= _MOST_ROWS_OR_LISTS
        if not fits or gpu >= faiss.get_num_gpus():
            return None
        with _in_use:
            if gpu not in self._copies:
                self._copies[gpu] = faiss.index_cpu_to_gpu(_resources(), gpu, self._index)
            options = faiss.SearchParametersIVF(nprobe=probes) if hasattr(self._index, "nlist") else None
            return self._copies[gpu].search(queries, count, params=options)

    def __del__(self) -> None:
        with _in_use:
            self._copies.clear()
