"""What a search gives back."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from reelseek.store.feature import Feature


@dataclass(frozen=True)
class Hit:
    """``path`` is ``None`` for vectors imported without one. Scores compare within one query only."""

    query: str
    rank: int
    video_id: str
    score: float
    path: str | None
    start_seconds: float
    end_seconds: float

    def _repr_html_(self) -> str:
        return Hits([self])._repr_html_()


class Hits(list[Hit]):
    """A list, which a notebook shows as thumbnails."""

    def _repr_html_(self) -> str:
        from reelseek.search.gallery import gallery

        return gallery(self)


@dataclass
class Moment:
    """A span of the video with this key. Its ``end`` may be infinite: the video's own."""

    key: int
    start: float
    end: float
    score: float


def hits_of(label: str, moments: list[Moment], features: Mapping[str, Feature]) -> list[Hit]:
    keys = np.array([moment.key for moment in moments], np.uint64)
    found = [(feature, feature.find(keys)) for feature in features.values()]
    hits = []
    for number, moment in enumerate(moments):
        entries = [feature.entry(positions[number]) for feature, positions in found if positions[number] >= 0]
        end = min(moment.end, max(entry.duration_seconds for entry in entries))
        hit = Hit(
            query=label,
            rank=number + 1,
            video_id=entries[0].video.id,
            score=moment.score,
            path=next((entry.video.path for entry in entries if entry.video.path), None),
            start_seconds=round(moment.start, 3),
            end_seconds=round(max(end, moment.start), 3),
        )
        hits.append(hit)
    return hits
