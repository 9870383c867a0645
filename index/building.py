"""Filling a layer from the store, a chunk at a time."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from reelseek.core.arrays import Array, slices
from reelseek.core.hardware import reuse_freed_memory
from reelseek.core.progress import task
from reelseek.index.gpu import has_gpu_support
from reelseek.index.layer import Layer
from reelseek.index.projection import fit_projection
from reelseek.index.recall import Truth
from reelseek.index.space import ROW, Space, stamps_of, with_last_column

EXACT_UP_TO_VALUES = 8 << 20
"""An exact search of this many values takes about a millisecond."""

_FAST_SCAN_FROM_VALUES = 32 << 20
_VALUES_A_CHUNK = 4 << 20
_SAMPLE_VALUES = 32 << 20
_TUNING_QUERIES = 200


def embed_rows(space: Space, segments: Array) -> Iterator[tuple[Array, Tensor]]:
    """Chunks of table rows with their vectors, bias included."""
    reuse_freed_memory()
    dim = space.embed(segments[:1]).shape[1]
    for part in slices(len(segments), _VALUES_A_CHUNK // dim + 1):
        vectors = space.embed(segments[part])
        bias, rows = space.bias(vectors), np.empty(len(vectors), ROW)
        rows[["key", "start", "end"]] = segments[part]
        rows["stamp"], rows["bias"] = stamps_of(space, rows["key"]), bias.numpy()
        yield rows, with_last_column(vectors, -bias)


def fill(layer: Layer, truth: Truth | None, chunks: Iterator[tuple[Array, Tensor]], total: int) -> None:
    tables = [layer.rows]
    with task("Indexing", total, "segments") as advance:
        for rows, vectors in chunks:
            if truth:
                truth.observe(vectors, layer.index.ntotal)
            layer.add(vectors)
            tables.append(rows)
            advance(len(rows), "")
    layer.rows = np.concatenate(tables)


def build(space: Space, segments: Array, factory: str | None, *, measure: bool) -> tuple[Layer, Truth | None, str]:
    """A new layer, its truth unless it is exact and need not be measured, and its FAISS factory string."""
    dim = space.embed(segments[:1]).shape[1] + 1
    exact = factory == "Flat" or (factory is None and len(segments) * dim <= EXACT_UP_TO_VALUES)
    random, truth = np.random.default_rng(0), None
    if measure or not exact:
        queries = with_last_column(space.weighted(space.sample_queries()), 1.0)
        queries = queries[random.permutation(len(queries))]
        held_out = min(_TUNING_QUERIES, (len(queries) + 1) // 2)
        truth = Truth.of(queries[:held_out])
    if exact:
        layer, factory = Layer.flat(dim), "Flat"
    else:
        chosen = np.sort(random.permutation(len(segments))[: max(_SAMPLE_VALUES // dim, 16_384)])
        sample = torch.cat([vectors for _, vectors in embed_rows(space, segments[chosen])])
        projection = fit_projection(sample, queries[held_out:])
        factory = factory or _choose_factory(len(segments), projection.for_videos.shape[1], len(sample))
        layer = Layer.trained(factory, sample, projection)
        del sample
    fill(layer, truth, embed_rows(space, segments), len(segments))
    return layer, truth, factory


def _choose_factory(rows: int, dim: int, sample: int) -> str:
    """Text queries must visit about a quarter of the lists, so at scale the speed of the scan decides.

    Four-bit fast-scan codes are the quickest on a CPU, but do not exist on a GPU and cannot be memory-mapped.
    """
    lists = min(2 ** round(np.log2(2 * np.sqrt(rows))), 2 ** int(np.log2(max(sample // 16, 1))))
    fast_scan = rows * dim > _FAST_SCAN_FROM_VALUES and not has_gpu_support()
    return f"IVF{lists},PQ{dim}x4fs" if fast_scan else f"IVF{lists},SQ8"
