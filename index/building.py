"""Making a layer from a corpus, a chunk at a time."""

from collections.abc import Iterator

import numpy as np

from reelseek.core.arrays import Array, slices
from reelseek.core.hardware import reuse_freed_memory
from reelseek.index.codes import Codes
from reelseek.index.corpus import ROW, Corpus, with_last_column
from reelseek.index.gpu import has_gpu_support
from reelseek.index.layer import Chunk, Layer
from reelseek.index.projection import fit_projection
from reelseek.index.truth import Truth

FLAT_UP_TO_VALUES = 8 << 20
"""A flat search of this many values takes about a millisecond."""

_FAST_SCAN_FROM_VALUES = 32 << 20
_VALUES_A_CHUNK = 4 << 20
_SAMPLE_VALUES = 32 << 20
_TUNING_QUERIES = 200


def chunks_of(corpus: Corpus, segments: Array, dim: int) -> Iterator[Chunk]:
    reuse_freed_memory()
    for part in slices(len(segments), _VALUES_A_CHUNK // dim + 1):
        vectors = corpus.embed(segments[part])
        rows = np.empty(len(vectors), ROW)
        rows[["key", "start", "end"]] = segments[part]
        rows["stamp"], rows["bias"] = corpus.stamps(rows["key"]), corpus.bias(vectors)
        yield rows, with_last_column(vectors, -rows["bias"])


def build(corpus: Corpus, keys: Array, factory: str | None, *, measure: bool) -> tuple[Layer, str]:
    """A layer of these videos, and its FAISS factory string. A flat one has a truth only with ``measure``."""
    segments = corpus.segments(keys)
    dim = corpus.embed(segments[:1]).shape[1] + 1
    if factory == "Flat" or (factory is None and len(segments) * dim <= FLAT_UP_TO_VALUES):
        empty, factory = Codes.flat(dim, _split_queries(corpus)[0] if measure else None), "Flat"
    else:
        empty, factory = _trained(corpus, segments, dim, factory)
    return Layer(empty).extended(chunks_of(corpus, segments, dim), len(segments)), factory


def _split_queries(corpus: Corpus) -> tuple[Truth, Array]:
    """The sample queries that measure an index, and the others, which may shape it."""
    queries = np.random.default_rng(0).permutation(with_last_column(corpus.sample_queries(), 1.0))
    held_out = min(_TUNING_QUERIES, (len(queries) + 1) // 2)
    return Truth.of(queries[:held_out]), queries[held_out:]


def _trained(corpus: Corpus, segments: Array, dim: int, factory: str | None) -> tuple[Codes, str]:
    truth, queries = _split_queries(corpus)
    chosen = np.sort(np.random.default_rng(0).permutation(len(segments))[: max(_SAMPLE_VALUES // dim, 16_384)])
    sample = np.concatenate([vectors for _, vectors in chunks_of(corpus, segments[chosen], dim)])
    projection = fit_projection(sample, queries)
    factory = factory or _choose_factory(len(segments), projection.for_videos.shape[1], len(sample))
    return Codes.trained(factory, sample, projection, truth), factory


def _choose_factory(rows: int, dim: int, sample: int) -> str:
    """Text queries must visit about a quarter of the lists, so at scale the speed of the scan decides.

    Four-bit fast-scan codes are the quickest on a CPU, but do not exist on a GPU.
    """
    lists = min(2 ** round(np.log2(2 * np.sqrt(rows))), 2 ** int(np.log2(max(sample // 16, 1))))
    fast_scan = rows * dim > _FAST_SCAN_FROM_VALUES and not has_gpu_support()
    return f"IVF{lists},PQ{dim}x4fs" if fast_scan else f"IVF{lists},SQ8"
