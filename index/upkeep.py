"""Bringing an index up to date with its corpus."""

import itertools
import logging
from contextlib import ExitStack
from dataclasses import replace
from typing import TypeVar

import numpy as np

from reelseek.core.arrays import Array, positions_in
from reelseek.core.errors import ReelseekError
from reelseek.index.building import FLAT_UP_TO_VALUES, build, chunks_of
from reelseek.index.corpus import Corpus
from reelseek.index.layer import Layer
from reelseek.index.recall import tune
from reelseek.index.saved import Index, Wishes, read_index, read_wishes, write_index

_MOST_RECENT_VALUES = FLAT_UP_TO_VALUES // 2
_MOST_DEAD_SHARE = 0.25
_MOST_GROWTH = 4
_MOST_SLOWDOWN = 2

AnyCorpus = TypeVar("AnyCorpus", bound=Corpus)


def current_index(corpus: AnyCorpus, previous: Index | None = None) -> tuple[AnyCorpus, Index]:
    """The corpus and its index, which is built or updated first if it is behind.

    Where it cannot be kept, as on a read-only or full disk, it serves from memory. ``previous`` is then what an
    update starts from.
    """
    folder = corpus.folder
    index = read_index(folder) if folder else None
    if index and _is_current(index, corpus):
        return corpus, index
    with ExitStack() as held:
        try:
            held.enter_context(corpus.lock())
        except OSError:
            folder = None
        # Under the lock, the corpus as it stands is at least as new as any index on disk, and cannot rewind it.
        corpus = corpus.renewed()
        index = (read_index(folder) if folder else previous) or index or previous
        if index and _is_current(index, corpus):
            return corpus, index
        updated = _updated(index, corpus) if index and index.signature == corpus.signature else None
        index = updated or _built(corpus, read_wishes(corpus.folder) if corpus.folder else Wishes(), measure=False)
        try:
            if folder:
                write_index(folder, index)
        except OSError as error:
            logging.getLogger("reelseek").warning("The index is not kept in '%s': %s.", folder, error.strerror)
    return corpus, index


def rebuilt_index(corpus: Corpus, wishes: Wishes) -> Index:
    """Build the index afresh, measure it and keep it."""
    if not 0 < wishes.target_recall <= 1:
        raise ReelseekError(f"--recall must be above 0 and at most 1, not {wishes.target_recall}.")
    if corpus.folder is None:
        raise ReelseekError("The store's folder of indexes is a link that leads out of it. Remove the link.")
    if wishes.target_recall == 1:
        wishes = replace(wishes, factory=wishes.factory or "Flat")
    with corpus.lock():
        index = _built(corpus.renewed(), wishes, measure=True)
        write_index(corpus.folder, index)
    return index


def _is_current(index: Index, corpus: Corpus) -> bool:
    return (index.signature, index.contents) == (corpus.signature, corpus.contents)


def _built(corpus: Corpus, wishes: Wishes, *, measure: bool) -> Index:
    if not len(corpus.keys()):
        raise ReelseekError(f"No video in the store has {' and '.join(corpus.feature_names)}.")
    base, kind = build(corpus, wishes.factory, measure=measure)
    index = _tuned(Index(base, corpus.signature, corpus.contents, corpus.feature_names, kind, len(base.rows), wishes))
    return replace(index, trained_probes=index.effort.probes)


def _tuned(index: Index) -> Index:
    if index.base.truth is None:
        return index
    measured = tune(index.base, index.base.truth, index.wishes.target_recall)
    return replace(index, effort=measured.effort, recall=measured.recall, latency_ms=measured.latency_ms)


def _places_if_current(layer: Layer, keys: Array, stamps: Array) -> Array:
    """For each row, its video's place among ``keys``, or -1 if that has gone or changed."""
    order = np.argsort(layer.rows["key"])  # Sorted keys are found several times as fast.
    places = np.empty(len(order), int)
    places[order] = positions_in(keys, layer.rows["key"][order])
    return np.where(stamps[places] == layer.rows["stamp"], places, -1)


def _is_outgrown(index: Index, rows: int) -> bool:
    if index.wishes.factory == "Flat":
        return False
    return rows * index.base.dim > FLAT_UP_TO_VALUES if index.base.is_flat else rows > _MOST_GROWTH * index.trained_on


def _updated(index: Index, corpus: Corpus) -> Index | None:
    """The index with rows added and retired, or ``None`` if it is time to rebuild."""
    base, recent, keys = index.base, index.recent or Layer.flat(index.base.dim), corpus.keys()
    if not len(keys):
        return None
    stamps = corpus.stamps(keys)
    in_base, in_recent = _places_if_current(base, keys, stamps), _places_if_current(recent, keys, stamps)
    dead, kept = np.flatnonzero(in_base < 0), np.flatnonzero(in_recent >= 0)
    lacking = np.ones(len(keys), bool)
    lacking[in_base[in_base >= 0]] = lacking[in_recent[kept]] = False
    new = corpus.segments(keys[lacking])
    added = len(kept) + len(new)
    if len(dead) > _MOST_DEAD_SHARE * len(base.rows) or _is_outgrown(index, len(base.rows) + added):
        return None
    masked = replace(index, contents=corpus.contents, dead=dead, recent=None)
    if not added:
        return masked
    chunks = itertools.chain([recent.chunk(kept)] if len(kept) else [], chunks_of(corpus, new, base.dim))
    if added * base.dim <= _MOST_RECENT_VALUES:
        return replace(masked, recent=Layer.flat(base.dim).extended(chunks, added))
    grown = _tuned(replace(masked, base=base.extended(chunks, added)))
    spoiled = grown.recall < min(index.wishes.target_recall, index.recall)
    return None if spoiled or grown.effort.probes > _MOST_SLOWDOWN * index.trained_probes else grown
