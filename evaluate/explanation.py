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
from reelseek.store.feature import keys_of
from reelseek.store.segments import whole

if TYPE_CHECKING:
    import pandas


@dataclass(frozen=True)
class Attention:
    """One side's ``(items, features)`` weights, averaged over LAFF's spaces. Each row sums to 1."""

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
    """``blend`` is the head's share of the score; the rest comes from its start. It is 0 if the head learnt nothing."""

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
    return isinstance(scorer.head, TrainedHead) and isinstance(scorer.head.network.video, Laff)


def _attending(scorer: Scorer) -> TrainedHead:
    if not isinstance(scorer.head, TrainedHead) or not has_attention(scorer):
        raise ReelseekError("Only laff, laff-ml and attention-free heads weigh their features.")
    return scorer.head


@torch.no_grad()
def _weights(head: TrainedHead, side: Any, inputs: list[Any]) -> Array:
    return side.attend(moved(inputs, head.device))[1].mean(1).cpu().numpy()


def video_attention(scorer: Scorer, keys: Array, ids: Sequence[str]) -> Attention:
    head = _attending(scorer)
    batches = (head.video_inputs(scorer.features, whole(keys[part])) for part in slices(len(keys), ROWS_A_BATCH))
    weights = np.concatenate([_weights(head, head.network.video, inputs) for inputs in batches])
    return Attention(head.feature_names, list(ids), weights)


def text_attention(scorer: Scorer, texts: Sequence[str], *, keep: bool) -> Attention:
    head = _attending(scorer)
    inputs = head.reader.read(head.text_inputs, texts, keep=keep)
    batches = (take(inputs, part) for part in slices(len(texts), ROWS_A_BATCH))
    weights = np.concatenate([_weights(head, head.network.text, batch) for batch in batches])
    return Attention([each.name for each in head.text_inputs], list(texts), weights)


def attention_of_match(scorer: Scorer, video_id: str, text: str) -> tuple[dict[str, float], dict[str, float]]:
    """Each side's weights for one video and one query, or none where the head does not weigh that video."""
    keys = keys_of([video_id])
    if not has_attention(scorer) or any(
        f.find(keys)[0] < 0 and not f.identity.is_text for f in scorer.features.values()
    ):
        return {}, {}
    return video_attention(scorer, keys, [video_id]).row(0), text_attention(scorer, [text], keep=False).row(0)
