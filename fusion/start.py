"""Where the default recipe starts: the untrained scorer, with as much of an adapter as validation prefers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from reelseek.core.arrays import Array
from reelseek.core.metrics import text_to_video_ranks
from reelseek.fusion.adapting import fit_adapter
from reelseek.fusion.captions import CaptionSet
from reelseek.search.pipeline import score_matrix
from reelseek.search.query_bank import FEWEST_QUERIES, as_bank, generic_bank
from reelseek.search.scorer import Scorer, Tuning
from reelseek.search.text_vectors import TextSides
from reelseek.search.untrained import untrained_scorer

STRENGTHS = (0.3, 0.6)
# An adapter takes away each video's level with the typical query, which is most of what the bias is for.
ADAPTED = Tuning(bias_weight=0.5, gain_weight=0.75)


@dataclass(frozen=True)
class Start:
    """``untrained_validation`` is the mean reciprocal rank without an adapter."""

    scorer: Scorer
    untrained_validation: float


def training_bank(train: CaptionSet) -> list[str]:
    bank = as_bank(train.texts)
    return bank if len(bank) >= FEWEST_QUERIES else bank + generic_bank()


def reciprocal_ranks(scorer: Scorer, queries: Array, val: CaptionSet) -> Array:
    """For each caption, through the code that search uses."""
    return 1 / text_to_video_ranks(score_matrix(scorer, [queries], val.keys), val.video_of)


def best_start(text_sides: TextSides, aligned: Sequence[str], train: CaptionSet, val: CaptionSet) -> Start:
    untrained = untrained_scorer(text_sides, aligned, bank=training_bank(train))
    adapter, candidates = fit_adapter(untrained, train), [untrained]
    for strength in STRENGTHS:
        weakened = replace(adapter, strength=np.full(1, strength, np.float32))
        # As a bank, the captions that it learnt from would count against every video like a training one.
        candidates.append(replace(untrained, tuning=ADAPTED, bank=generic_bank(), adapter=weakened))
    queries = untrained.encode(val.texts, keep=True)
    scores = [float(reciprocal_ranks(candidate, queries, val).mean()) for candidate in candidates]
    return Start(candidates[int(np.argmax(scores))], scores[0])
