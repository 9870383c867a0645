"""The way from search to a trained model. torch is imported only once a model is asked for."""

from collections.abc import Sequence

from reelseek.search.scorer import Scorer
from reelseek.search.text_vectors import TextSides


def model_scorer(text_sides: TextSides, name: str, bank: Sequence[str] | None) -> Scorer:
    from reelseek.fusion import trained_head

    return trained_head.model_scorer(text_sides, name, bank)
