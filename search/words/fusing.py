"""The rule that makes one list of what the pictures found and what the words found.

The two sides' scores share no scale, and the right answer from the words is often one that the pictures rank last. So
each hit is worth what its side vouches for, over the square root of its place on that side.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

from reelseek.search.hits import Moment
from reelseek.search.words.finder import Match
from reelseek.search.words.terms import quoted_phrases

PICTURE_STRENGTH = 0.7
"""The best picture gives way only to words that are verbatim, or nearly."""

_WEAK_PICTURE_STRENGTH = 0.35
SURE_WORDS = 0.5
_AGREEMENT = 0.25
"""The share of its lesser worth that a hit keeps if both sides found it."""


@dataclass
class _Candidate:
    moment: Moment
    pictures: float = 0.0
    words: float = 0.0

    @property
    def worth(self) -> float:
        return max(self.pictures, self.words) + _AGREEMENT * min(self.pictures, self.words)


def fused(
    text: str, pictures: Sequence[Moment], matches: Sequence[Match], k: int, *, every: bool = False
) -> list[Moment]:
    """The ``k`` best of both lists, each given best first. With ``every``, a video may have several moments."""
    is_quoted = bool(quoted_phrases(text))
    if not (matches or is_quoted):
        return list(pictures)
    candidates = [
        _Candidate(moment, (_WEAK_PICTURE_STRENGTH if moment.weak else PICTURE_STRENGTH) / math.sqrt(place))
        for place, moment in enumerate(pictures, 1)
    ]
    by_video: dict[int, list[_Candidate]] = {}
    for candidate in candidates:
        by_video.setdefault(candidate.moment.key, []).append(candidate)

    def picture_worth(match: Match) -> float:
        return max((each.pictures for each in by_video.get(match.key, ())), default=0.0)

    for place, match in enumerate(sorted(matches, key=lambda each: (-each.strength, -picture_worth(each))), 1):
        said = Moment(match.key, match.start, match.end, 0.0, weak=match.strength < SURE_WORDS, words=match.words)
        rivals = (each for each in by_video.get(match.key, ()) if not each.words)
        same = next((each for each in rivals if not every or _overlap(each.moment, said)), None)
        if same is None:
            same = _Candidate(said)
            candidates.append(same)
        same.words = match.strength / math.sqrt(place)
        if not said.weak or same.words > same.pictures:
            same.moment = replace(said, weak=said.weak and same.moment.weak)
    kept = sorted((each for each in candidates if each.words or not is_quoted), key=lambda each: -each.worth)
    return [replace(each.moment, score=each.worth) for each in kept[:k]]


def _overlap(first: Moment, second: Moment) -> bool:
    return first.start <= second.end and second.start <= first.end
