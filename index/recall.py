"""Measuring an approximate index against the exact answers to sample queries, and tuning it to a recall."""

import time
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from reelseek.core.arrays import Array
from reelseek.core.files import write_bytes
from reelseek.index.layer import Effort, Layer

WANTED_ROWS = 32
"""What a search asks of the index at least: the second stage's candidates."""

_AT = 10
_FETCHES = (1, 2, 4, 8, 16)


@dataclass
class Truth:
    """Sample queries with their best rows so far, kept up as rows are added."""

    queries: Tensor
    scores: Tensor
    rows: Tensor

    @classmethod
    def of(cls, queries: Tensor) -> "Truth":
        return cls(queries, torch.empty(len(queries), 0), torch.empty(len(queries), 0, dtype=torch.long))

    def observe(self, vectors: Tensor, first_row: int) -> None:
        best = (self.queries @ vectors.T).topk(min(WANTED_ROWS, len(vectors)))
        scores, rows = torch.cat([self.scores, best.values], 1), torch.cat([self.rows, best.indices + first_row], 1)
        self.scores, places = scores.topk(min(WANTED_ROWS, scores.shape[1]))
        self.rows = rows.gather(1, places)

    def save(self, folder: Path, name: str) -> None:
        write_bytes(folder / f"{name}.truth", save({key: value.contiguous() for key, value in vars(self).items()}))

    @classmethod
    def load(cls, folder: Path, name: str) -> "Truth":
        return cls(**load_file(folder / f"{name}.truth"))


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
    aim, best = target + (1 - target) / 4, truth.rows.numpy()
    probes = min(4, layer.most_probes)
    while True:
        found = _fetch(layer, truth.queries, Effort(probes, 1 if layer.is_exact else _FETCHES[-1]))
        recalls = {fetch: _recall(found[:, : fetch * WANTED_ROWS], best) for fetch in _FETCHES}
        if max(recalls.values()) >= aim or probes == layer.most_probes or layer.is_exact:
            break
        probes = min(max(round(probes * (1.25 if max(recalls.values()) > 0.9 else 2)), probes + 1), layer.most_probes)
    reachable = min(aim, max(recalls.values())) - 1e-3
    effort = Effort(probes, next(fetch for fetch in _FETCHES if recalls[fetch] >= reachable))
    started = time.perf_counter()
    timed = [_fetch(layer, query[None], effort) for query in truth.queries[:32]]
    latency_ms = 1000 * (time.perf_counter() - started) / len(timed)
    return Measured(effort, _recall(found[:, : effort.fetch * WANTED_ROWS], best[:, :_AT]), latency_ms)


def _fetch(layer: Layer, queries: Tensor, effort: Effort) -> Array:
    return layer.nearest(queries, WANTED_ROWS * effort.fetch, effort.probes)[1]


def _recall(found: Array, best: Array) -> float:
    return float((found[:, None] == best[:, :, None]).any(2).mean())
