"""Which features a LAFF head relies on."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
import torch

from reelseek.core.arrays import Array, slices
from reelseek.core.errors import ReelseekError
from reelseek.core.plots import figure_at
from reelseek.core.tables import write_csv
from reelseek.fusion.heads.sides import Laff
from reelseek.fusion.trained_head import ROWS_A_BATCH, TrainedHead, moved, take
from reelseek.search.scorer import Scorer
from reelseek.store.segments import whole

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Attention:
    """One side's ``(items, features)`` weights, averaged over heads. Each row sums to 1."""

    features: list[str]
    items: list[str]
    weights: Array

    @property
    def mean(self) -> dict[str, float]:
        """Heaviest first."""
        pairs = zip(self.features, self.weights.mean(0).tolist(), strict=True)
        return dict(sorted(pairs, key=lambda pair: -pair[1]))

    def table(self) -> "pandas.DataFrame":
        import pandas

        return pandas.DataFrame(self.weights, self.items, self.features)

    def row(self, number: int) -> dict[str, float]:
        return dict(zip(self.features, self.weights[number].tolist(), strict=True))


@dataclass(frozen=True)
class Explanation:
    """``blend`` is the head's share of the score; the rest comes from the untrained scorer."""

    video: Attention
    text: Attention
    blend: float

    def save(self, folder: Path) -> None:
        """Write videos.csv, queries.csv and weights.png."""
        with figure_at(folder / "weights.png", 9, 3.2) as figure:
            sides = zip(
                figure.subplots(1, 2), ("video", "query"), ("videos", "queries"), (self.video, self.text), strict=True
            )
            for axes, item, items, side in sides:
                write_csv(folder / f"{items}.csv", [{item: name, **side.row(n)} for n, name in enumerate(side.items)])
                axes.boxplot(
                    side.weights, tick_labels=side.features, orientation="horizontal", showmeans=True, showfliers=False
                )
                axes.set(xlim=(0, 1), xlabel="attention weight", title=f"{len(side.items):,} {items}")


def has_attention(scorer: Scorer) -> bool:
    return scorer.head is not None and isinstance(scorer.head.head.video, Laff)


def _attending(scorer: Scorer) -> TrainedHead:
    if scorer.head is None or not has_attention(scorer):
        raise ReelseekError("Only laff, laff-ml and attention-free heads weigh their features.")
    return scorer.head


@torch.no_grad()
def _weights(head: TrainedHead, side: Any, inputs: list[Any]) -> Array:
    return side.attend(moved(inputs, head.device))[1].mean(1).cpu().numpy()


def video_attention(scorer: Scorer, keys: Array, ids: Sequence[str]) -> Attention:
    head = _attending(scorer)
    batches = (head.video_inputs(scorer.features, whole(keys[part])) for part in slices(len(keys), ROWS_A_BATCH))
    weights = np.concatenate([_weights(head, head.head.video, inputs) for inputs in batches])
    return Attention([each.name for each in head.head.config.video], list(ids), weights)


def text_attention(scorer: Scorer, texts: Sequence[str], *, keep: bool) -> Attention:
    head = _attending(scorer)
    read = scorer.reader.read(head.text_inputs, texts, keep=keep)
    batches = (take(list(read.values()), part) for part in slices(len(texts), ROWS_A_BATCH))
    return Attention(
        list(read), list(texts), np.concatenate([_weights(head, head.head.text, each) for each in batches])
    )
