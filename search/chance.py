"""Whether a hit matches better than something unrelated would by chance.

A score alone cannot tell: some texts, gibberish above all, score fairly well with every video. So a moment's score
is set against what the built-in bank's queries score with it, and against what the query scores with typical footage.
Neither depends on the rest of the store, so in a library of nothing but cooking, "cooking" still matches well.
"""

import math
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.core.arrays import Array, unit
from reelseek.core.files import read_json
from reelseek.search.query_bank import generic_bank
from reelseek.search.scorer import Scorer
from reelseek.store import segments as cut

TYPICAL_FOOTAGE = Path(__file__).with_name("typical_footage.json")
"""The mean video vector of the encoders that have been measured."""

# Everyday things are likelier to be in a library than rare ones, so it takes less to believe them.
_EVERYDAY_WEIGHT, _LEAST_EVERYDAY = 14.0, -0.06
# The best of more videos is better by chance alone. Beyond the sizes measured, the bar stays where it is.
_BAR_AT_100, _BAR_RISE = 2.0, 0.3
_FEWEST_SEGMENTS, _MOST_SEGMENTS = 100, 1000


@dataclass(frozen=True)
class _Yardstick:
    """One feature's: the bank less its mean, that mean, and typical footage if it is known."""

    bank: Array
    typical_query: Array
    typical_footage: Array | None


class Chance:
    def __init__(self, scorer: Scorer) -> None:
        self._scorer, self._yardsticks, known = scorer, {}, read_json(TYPICAL_FOOTAGE)
        for name in scorer.shares:
            feature = scorer.features[name]
            bank = scorer.sides[name].encode(generic_bank(), keep=True).astype(np.float32)
            encoder, typical = feature.identity.encoder, bank.mean(0)
            footage = np.array(known[encoder], np.float32) if encoder in known else None
            self._yardsticks[name] = _Yardstick(bank - typical, typical, footage)

    def _standing(self, query: Array, segments: Array) -> Array:
        """How far each segment's score stands out, in standard deviations of the bank's scores with it."""
        excess, everyday, spread = np.zeros((3, len(segments)))
        for name, asked in self._scorer.parts_of(query).items():
            yardstick, share = self._yardsticks[name], self._scorer.shares[name]
            vectors = unit(cut.pooled(self._scorer.features[name], segments))
            unusual, own_spread = asked - yardstick.typical_query, share * (vectors @ yardstick.bank.T).std(1)
            excess += share * (vectors @ unusual)
            spread += own_spread
            if yardstick.typical_footage is not None:
                excess -= share * (yardstick.typical_footage @ unusual) * vectors.any(1)
                everyday += own_spread * (unit(yardstick.typical_query) @ unusual)
        spread = np.maximum(spread, 1e-9)
        return excess / spread + _EVERYDAY_WEIGHT * np.maximum(everyday / spread, _LEAST_EVERYDAY)

    def are_weak(self, query: Array, segments: Array, searched: int) -> Array:
        """A mask of ``segments``, which are the best of so many ``searched``."""
        if not self._yardsticks:
            return np.zeros(len(segments), bool)
        bar = _BAR_AT_100 + _BAR_RISE * math.log(min(max(searched, _FEWEST_SEGMENTS), _MOST_SEGMENTS) / 100)
        return self._standing(query, segments) < bar
