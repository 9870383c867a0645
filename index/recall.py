"""Measuring an approximate index against the exact answers to sample queries, and tuning it to a recall."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from reelseek.core.arrays import Array, top_places
from reelseek.index.codes import Codes, Found, Request
from reelseek.index.truth import WANTED_ROWS

_AT = 10
_FETCHES = (1, 2, 4, 8, 16)


@dataclass(frozen=True)
class Effort:
    """How hard an approximate index tries: lists or graph steps to visit, and rows to fetch for each one wanted."""

    probes: int = 1
    fetch: int = 1


def joint_fetch(efforts: Sequence[Effort]) -> int:
    """The rows to rescore for each one wanted. The best of several partitions lie closer together than one's do."""
    return max(effort.fetch for effort in efforts) * min(len(efforts), 2)


@dataclass(frozen=True)
class Measured:
    """How one partition does on the sample queries. The arrays have a row for each.

    Attributes:
        rough: The scores of the rows that it fetches.
        best: The true scores of its ten best rows, and ``best_rough`` those it gives them, or -inf if it misses them.
    """

    effort: Effort
    latency_ms: float
    rough: Array
    best: Array
    best_rough: Array

    @property
    def recall(self) -> float:
        return joint_recall([self])


def joint_recall(partitions: Sequence[Measured]) -> float:
    """The share of the true ten best rows of all partitions that a search fetches for rescoring."""
    rough = np.sort(np.hstack([each.rough for each in partitions]), 1)
    lowest_rescored = rough[:, -WANTED_ROWS * joint_fetch([each.effort for each in partitions]) :][:, :1]
    best = top_places(np.hstack([each.best for each in partitions]), _AT)
    given = np.take_along_axis(np.hstack([each.best_rough for each in partitions]), best, 1)
    return float(np.mean(np.isfinite(given) & (given >= lowest_rescored)))


def tune(codes: Codes, target: float, fewest_probes: int = 4) -> Measured | None:
    """The least effort that reaches the target, or else the best that the codes can do. They need a truth."""
    truth, shape = codes.truth, codes.shape
    if truth is None:
        return None
    # A quarter of the allowed misses are kept in hand, for real queries differ from the sample.
    # The second stage can lift any of its candidates into the top ten, so all of them count.
    aim = target + (1 - target) / 4
    probes = min(fewest_probes, shape.most_probes)
    while True:
        scores, found = _fetch(codes, truth.queries, Effort(probes, 1 if shape.is_flat else _FETCHES[-1]))
        recalls = {fetch: _recall(found[:, : fetch * WANTED_ROWS], truth.rows) for fetch in _FETCHES}
        best = max(recalls.values())
        if best >= aim or probes == shape.most_probes:
            break
        growth = 1.25 if best > 0.9 else 2
        probes = min(max(round(probes * growth), probes + 1), shape.most_probes)
    reachable = min(aim, best) - 1e-3
    effort = Effort(probes, next(fetch for fetch in _FETCHES if recalls[fetch] >= reachable))
    started = time.perf_counter()
    timed = [_fetch(codes, query[None], effort) for query in truth.queries[:32]]
    latency_ms = 1000 * (time.perf_counter() - started) / len(timed)
    fetched = slice(effort.fetch * WANTED_ROWS)
    rough = np.where(found >= 0, scores, -np.inf)[:, fetched]
    best_rough = np.where(found[:, None, fetched] == truth.rows[:, :_AT, None], rough[:, None], -np.inf).max(2)
    return Measured(effort, latency_ms, rough, truth.scores[:, :_AT], best_rough)


def _fetch(codes: Codes, queries: Array, effort: Effort) -> Found:
    return codes.nearest(Request(queries, WANTED_ROWS * effort.fetch, effort.probes))


def _recall(found: Array, best: Array) -> float:
    return float((found[:, None] == best[:, :, None]).any(2).mean())
