"""Array type names, and the few array idioms that recur."""

from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]


def unit(vectors: Array) -> Array:
    """Float32 rows scaled to length 1. Zero rows stay zero."""
    vectors = np.asarray(vectors, np.float32)
    lengths = np.sqrt(np.einsum("...d,...d->...", vectors, vectors))[..., None]
    return vectors / np.maximum(lengths, 1e-12)


def offsets_of(counts: Array | list[int]) -> Array:
    """Where each of several joined runs starts, followed by their total length."""
    return np.concatenate([[0], np.cumsum(counts, dtype=np.int64)])


def joined_ranges(starts: Array, counts: Array) -> Array:
    """``range(start, start + count)`` for every pair, end to end."""
    offsets = offsets_of(counts)
    return np.repeat(starts - offsets[:-1], counts) + np.arange(offsets[-1])


def positions_in(sorted_keys: Array, wanted: Array) -> Array:
    """The position of each wanted key, or -1."""
    if not len(sorted_keys):
        return np.full(len(wanted), -1)
    found = np.minimum(np.searchsorted(sorted_keys, wanted), len(sorted_keys) - 1)
    return np.where(sorted_keys[found] == wanted, found, -1)


def distinct(values: Array) -> Array:
    """Like ``np.unique``, which is many times slower on millions of hashes."""
    ordered = np.sort(values)
    return ordered[np.r_[True, ordered[1:] != ordered[:-1]][: len(ordered)]]


def among(hashes: Array) -> Callable[[Array], Array]:
    """A quick ``np.isin`` for many arrays in turn. Most values are turned away by their low bits alone."""
    wanted, sieve = np.sort(hashes), np.zeros(1 << 20, bool)
    sieve[wanted & (len(sieve) - 1)] = True

    def test(values: Array) -> Array:
        passing = sieve.take((values & (len(sieve) - 1)).astype(np.intp))
        passing[passing] = positions_in(wanted, values[passing]) >= 0
        return passing

    return test


def groups_of(labels: Array) -> Iterator[tuple[int, Array]]:
    """Each distinct label with the positions that hold it."""
    if len(labels):
        order = np.argsort(labels, kind="stable")
        ordered = labels[order]
        edges = [0, *(np.flatnonzero(ordered[1:] != ordered[:-1]) + 1).tolist(), len(labels)]
        for start, stop in pairwise(edges):
            yield int(ordered[start]), order[start:stop]


def slices(total: int, size: int) -> Iterator[slice]:
    """Consecutive slices of at most ``size`` that cover ``total`` items."""
    return (slice(start, min(start + size, total)) for start in range(0, total, size))


def lowest_cosine(first: Array, second: Array) -> float:
    """Between rows in the same place."""
    return float(np.sum(unit(first) * unit(second), -1).min()) if first.shape == second.shape else 0.0


def ranks_in_groups(labels: Array) -> Array:
    """For each item, how many before it have the same label."""
    order = np.argsort(labels, kind="stable")
    ranks = np.empty(len(labels), int)
    ranks[order] = np.arange(len(labels)) - np.searchsorted(labels[order], labels[order])
    return ranks


def top_places(scores: Array, count: int) -> Array:
    """The columns of each row's ``count`` highest scores, best first."""
    count = min(count, scores.shape[1])
    places = np.argpartition(scores, -count, axis=1)[:, -count:]
    return np.take_along_axis(places, np.argsort(-np.take_along_axis(scores, places, 1), 1, kind="stable"), 1)
