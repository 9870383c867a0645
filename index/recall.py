"""Measuring an approximate index against the exact answers to sample queries, and tuning it to a recall."""

import time
from dataclasses import dataclass

from reelseek.core.arrays import Array
from reelseek.index.layer import Effort, Layer
from reelseek.index.truth import WANTED_ROWS, Truth

_AT = 10
_FETCHES = (1, 2, 4, 8, 16)


@dataclass(frozen=True)
class Measured:
    """``recall`` is the share of the true ten best rows that the index fetches for rescoring."""

    effort: Effort
    recall: float
    latency_ms: float


def tune(layer: Layer, truth: Truth, target: float) -> Measured:
    """The least effort that reaches the target, or else the best that the index can do."""
    # A quarter of the allowed misses are kept in hand, for real queries differ from the sample.
    # The second stage can lift any of its candidates into the top ten, so all of them count.
    aim = target + (1 - target) / 4
    probes = min(4, layer.most_probes)
    while True:
        found = _fetch(layer, truth.queries, Effort(probes, 1 if layer.is_flat else _FETCHES[-1]))
        recalls = {fetch: _recall(found[:, : fetch * WANTED_ROWS], truth.rows) for fetch in _FETCHES}
        best = max(recalls.values())
        if best >= aim or probes == layer.most_probes:
            break
        growth = 1.25 if best > 0.9 else 2
        probes = min(max(round(probes * growth), probes + 1), layer.most_probes)
    reachable = min(aim, best) - 1e-3
    effort = Effort(probes, next(fetch for fetch in _FETCHES if recalls[fetch] >= reachable))
    started = time.perf_counter()
    timed = [_fetch(layer, query[None], effort) for query in truth.queries[:32]]
    latency_ms = 1000 * (time.perf_counter() - started) / len(timed)
    return Measured(effort, _recall(found[:, : effort.fetch * WANTED_ROWS], truth.rows[:, :_AT]), latency_ms)


def _fetch(layer: Layer, queries: Array, effort: Effort) -> Array:
    return layer.nearest(queries, WANTED_ROWS * effort.fetch, effort.probes)[1]


def _recall(found: Array, best: Array) -> float:
    return float((found[:, None] == best[:, :, None]).any(2).mean())
