"""What a search gives back."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from reelseek.store.feature import Feature
from reelseek.store.library import is_missing


@dataclass(frozen=True)
class Hit:
    """``path`` is ``None`` for vectors imported without one. Scores compare within one query only.

    Attributes:
        weak: It matches no better than something unrelated might by chance.
        missing: Its file is not at ``path`` now, or its object was not there at the last ``extract``.
        recorded: When it was filmed, in ISO 8601.
        words: What is said or shown in it that matches the query.
    """

    query: str
    rank: int
    video_id: str
    score: float
    path: str | None
    start_seconds: float
    end_seconds: float
    weak: bool = False
    missing: bool = False
    recorded: str | None = None
    words: str | None = None


class Hits(list[Hit]):
    """A list, which a notebook shows as thumbnails.

    Attributes:
        notes: Sentences that the user should read beside it.
        incomplete: Part of the index was out of reach, so better hits may exist.
    """

    incomplete = False

    def __init__(self, hits: Iterable[Hit] = (), notes: Iterable[str] = (), store: Path | None = None) -> None:
        super().__init__(hits)
        self.notes, self._store = list(notes), store

    def _repr_html_(self) -> str:
        from reelseek.search.gallery import gallery

        return gallery(self, self.notes, self._store)


@dataclass
class Moment:
    """A span of the video with this key. Its ``end`` may be infinite: the video's own."""

    key: int
    start: float
    end: float
    score: float
    weak: bool = False
    words: str | None = None


def hits_of(label: str, moments: list[Moment], features: Mapping[str, Feature]) -> list[Hit]:
    keys = np.array([moment.key for moment in moments], np.uint64)
    found = [(feature, feature.find(keys)) for feature in features.values()]
    hits = []
    for number, moment in enumerate(moments):
        entries = [feature.entry(positions[number]) for feature, positions in found if positions[number] >= 0]
        end = moment.end if moment.words else min(moment.end, max(entry.duration_seconds for entry in entries))
        video = next((entry.video for entry in entries if entry.video.path), entries[0].video)
        hit = Hit(
            query=label,
            rank=number + 1,
            video_id=video.id,
            score=moment.score,
            path=video.path or None,
            start_seconds=round(moment.start, 3),
            end_seconds=round(max(end, moment.start), 3),
            weak=moment.weak,
            missing=is_missing(found[0][0].store, video),
            recorded=video.recorded or None,
            words=moment.words,
        )
        hits.append(hit)
    return hits
